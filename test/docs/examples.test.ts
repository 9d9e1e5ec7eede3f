import { AdminInitiateAuthCommand, CognitoIdentityProviderClient } from '@aws-sdk/client-cognito-identity-provider';
import { memoryAdapter } from 'better-auth/adapters/memory';
import { createAuthMiddleware } from 'better-auth/api';
import { twoFactor, username } from 'better-auth/plugins';
import { describe, expect, test } from 'vitest';
import { authWithLimits } from '../../docs/examples/better-auth.js';
import { cognitoLogin } from '../../docs/examples/cognito-login.js';
import { passportSite } from '../../docs/examples/express-passport.js';
import { site } from '../../docs/examples/form-in-a-router.js';
import { forwardedFor } from '../../docs/examples/forwarded-header.js';
import { honoHandler } from '../../docs/examples/hono.js';
import { codeChecker } from '../../docs/examples/one-time-code.js';
import { parsedLogin } from '../../docs/examples/powertools-parser.js';
import { linkHandler } from '../../docs/examples/protected-link.js';
import { pacedWorker } from '../../docs/examples/queue-worker.js';
import { accountRoutes } from '../../docs/examples/unlock-by-mail.js';
import { parseAddress } from '../../src/identity/address.js';
import { simulate } from '../simulation/time.js';
import { lambdaContext, received, restEvent } from '../support/events.js';
import { mockService } from '../support/mocks.js';
import { ALICE, addressNumber, attempt, createWorld, inParallel, inTurn, START_MS, times } from '../support/world.js';

describe('a one-time code', () => {
  test('locks after 3 wrong guesses, a resend and 2 more', async () => {
    let current = '111111';
    const check = codeChecker(createWorld().options(), async (_, code) => code === current);
    expect(await check('alice', current)).toBe(true);
    await inTurn(3, () => check('alice', '000000'));
    current = '222222';
    await inTurn(2, () => check('alice', '000000'));
    expect(await check('alice', current)).toMatchObject({ reason: 'locked', retryAfterSeconds: 900 });
  });

  test('refuses the sixth guess from six addresses', async () => {
    const world = createWorld();
    const elsewhere = world.lockout({ name: 'one-time-code', rules: { owner: { by: 'resource', mode: 'enforce' } } });
    await inTurn(5, (index) => attempt(elsewhere, 'failure', { resource: 'alice', ip: addressNumber(index) }));
    expect(await codeChecker(world.options(), async () => true)('alice', '000000')).toMatchObject({ reason: 'locked' });
  });
});

test('a protected link keeps ids apart by case', async () => {
  const handler = linkHandler(createWorld().options(), async (id, password) => password === 'open' && `/${id}`);
  const open = async (id, body) =>
    (await handler({ ...restEvent({ body }), pathParameters: { id } }, lambdaContext())).statusCode;
  await inTurn(5, () => open('FOO', 'wrong'));
  expect([await open('FOO', 'open'), await open('foo', 'open')]).toEqual([429, 303]);
});

test("a Cognito login counts wrong passwords, and not the provider's outages or its own lock", async () => {
  const cognito = mockService(CognitoIdentityProviderClient);
  const handler = cognitoLogin(createWorld().options(), new CognitoIdentityProviderClient({}), {});
  const body = { username: 'alice', password: 'any' };
  const statuses = (count) =>
    inTurn(count, async () => (await handler(restEvent({ body }), lambdaContext())).statusCode);

  cognito.on(AdminInitiateAuthCommand).rejects({ name: 'TooManyRequestsException' });
  expect(await statuses(6)).toEqual(Array(6).fill(503));
  cognito
    .on(AdminInitiateAuthCommand)
    .rejects({ name: 'NotAuthorizedException', message: 'Password attempts exceeded' });
  expect(await statuses(6)).toEqual(Array(6).fill(429));
  cognito.on(AdminInitiateAuthCommand).resolves({ AuthenticationResult: { IdToken: 't' } });
  expect(await statuses(1)).toEqual([200]);
  cognito.on(AdminInitiateAuthCommand).rejects({ name: 'NotAuthorizedException' });
  expect(await statuses(6)).toEqual([401, 401, 401, 401, 401, 429]);
  expect(cognito.calls()).toHaveLength(18);
});

const isRight = async (_, password) => password === 'right';
const caller = (handler) => async (request) => received(await handler(restEvent(request), lambdaContext()));
const statusesOf = (replies) => replies.map(({ status }) => status);

test("queue workers on many instances keep to a vendor's calls a second, and lose no job", () =>
  simulate(1, async (time) => {
    const calledAtMs = [];
    const options = { ...createWorld().options(), now: () => START_MS + time.nowMs };
    const send = async () => calledAtMs.push(time.nowMs);
    await inParallel(8, () => pacedWorker(options, send)({ Records: times(10, () => ({ body: '' })) }));
    const inOneSecond = calledAtMs.map((startMs) => calledAtMs.filter((ms) => ms >= startMs && ms < startMs + 1000));
    expect([calledAtMs.length, Math.max(...inOneSecond.map(({ length }) => length))]).toEqual([80, 10]);
    expect(time.nowMs).toBeLessThan(9000);
  }));

test('a Hono login locks, and its preflights are not counted', async () => {
  const call = caller(honoHandler(createWorld().options(), isRight));
  const replies = await inTurn(6, () => call({ body: { username: 'alice', password: 'wrong' } }));
  expect(statusesOf(replies)).toEqual([401, 401, 401, 401, 401, 429]);
  expect(replies[5].headers.get('RateLimit')).toContain('a=94');
  expect((await call({ method: 'OPTIONS' })).headers.has('RateLimit')).toBe(false);
});

test("a form's lock is a redirect, and the router's other pages are not guarded", async () => {
  const call = caller(site(createWorld().options(), isRight));
  const submit = async (password) =>
    (await call({ body: `username=alice&password=${password}` })).headers.get('Location');
  expect(await inTurn(6, () => submit('right'))).toEqual(Array(6).fill('/account'));
  expect((await inTurn(6, () => submit('wrong'))).slice(4)).toEqual(['/login?wrong', '/login?wait=300']);
  expect((await call({ path: '/about' })).status).toBe(200);
  const respelled = await call({ path: '/LOGIN/', body: 'username=alice&password=right' });
  expect(respelled.headers.get('Location')).toBe('/login?wait=300');
});

test('Express with passport-local tells the two redirects apart', async () => {
  const call = caller(passportSite(createWorld().options(), isRight));
  const headers = { 'Content-Type': 'application/x-www-form-urlencoded' };
  const submit = async (password) =>
    (await call({ headers, body: `username=alice&password=${password}` })).headers.get('Location');
  expect(await inTurn(6, () => submit('right'))).toEqual(Array(6).fill('/account'));
  expect((await inTurn(6, () => submit('wrong'))).slice(4)).toEqual(['/login?wrong', '/login?wait=300']);
});

describe('Better Auth', () => {
  const headers = { 'Content-Type': 'application/json', 'x-client-address': ALICE.ip };

  async function start(yours) {
    const world = createWorld();
    const auth = authWithLimits(world.options(), {
      ...yours,
      database: memoryAdapter({ user: [], session: [], account: [], verification: [] }),
      secret: 'k3J9x-Qw7Lm2Zp5Vt8Rb1Ny4Hc6Fd0Gs',
      baseURL: 'http://localhost',
      logger: { disabled: true },
      telemetry: { enabled: false },
    });
    await auth.api.signUpEmail({
      body: { name: 'Alice', username: 'alice', email: ALICE.resource, password: 'right-password' },
    });
    const bodyWith = (password) => ({ email: ALICE.resource, password });
    const init = (password) => ({ method: 'POST', headers, body: JSON.stringify(bodyWith(password)) });
    return {
      world,
      auth,
      overHttp: (password) => auth.handler(new Request('http://localhost/api/auth/sign-in/email', init(password))),
      fromCode: (password) =>
        auth.api.signInEmail({ body: bodyWith(password), headers }).then(
          () => ({ status: 200 }),
          (error) => ({ status: error.statusCode }),
        ),
    };
  }

  test('has one lockout for both ways to sign in', async () => {
    const { world, overHttp, fromCode } = await start();
    expect(statusesOf(await inTurn(6, () => fromCode('right-password')))).toEqual(Array(6).fill(200));
    const wrong = await inTurn(5, (index) => (index % 2 ? overHttp : fromCode)(`wrong-password-${index}`));
    const [locked, lockedToo] = [await overHttp('right-password'), await fromCode('right-password')];
    expect(statusesOf([...wrong, locked, lockedToo])).toEqual([401, 401, 401, 401, 401, 429, 429]);
    expect([locked.headers.get('Retry-After'), world.eventsOf('unknown-address')]).toEqual(['300', []]);
  });

  test('guards sign-in by username', async () => {
    const { auth } = await start({ plugins: [username(), twoFactor()] });
    const signIn = (password) =>
      auth.api.signInUsername({ body: { username: 'alice', password }, headers }).then(
        () => 200,
        (error) => error.statusCode,
      );
    expect(await inTurn(6, () => signIn('right-password'))).toEqual(Array(6).fill(200));
    expect(await inTurn(6, (index) => signIn(`wrong-password-${index}`))).toEqual([401, 401, 401, 401, 401, 429]);
  });

  test("keeps the app's own options and hooks, and a right password without a verified email is no failure", async () => {
    const paths = [];
    const note = createAuthMiddleware(async ({ path }) => void paths.push(path));
    const { auth, fromCode } = await start({
      emailAndPassword: { enabled: true, requireEmailVerification: true, minPasswordLength: 14 },
      hooks: { before: note, after: note },
    });
    expect(statusesOf(await inTurn(6, () => fromCode('right-password')))).toEqual(Array(6).fill(403));
    expect(paths.filter((path) => path === '/sign-in/email')).toHaveLength(12);
    const body = { name: 'Bob', email: 'bob@example.com', password: 'only-twelve!' };
    await expect(auth.api.signUpEmail({ body })).rejects.toThrow(/short/i);
  });

  test('keeps its own rate limits in the table', async () => {
    const { world, overHttp } = await start();
    expect(statusesOf(await inTurn(4, () => overHttp('right-password')))).toEqual([200, 200, 200, 429]);
    expect(world.eventsOf('refused')).toMatchObject([{ reason: 'rate' }]);
  });
});

test("behind Powertools' parser, each client has its own count, and a bad body is no failure", async () => {
  const handler = parsedLogin(createWorld().options(), async ({ password }) => ({
    statusCode: password === 'right' ? 200 : 401,
  }));
  const call = async (body, ip) => (await handler(fullRestEvent({ body, ip }), lambdaContext())).statusCode;
  await inTurn(6, () => expect(call({ username: 'alice' })).rejects.toThrow(/parse/));
  expect(await inTurn(6, () => call({ username: 'alice', password: 'wrong' }))).toEqual([401, 401, 401, 401, 401, 429]);
  expect(await call({ username: 'alice', password: 'right' }, '192.0.2.1')).toBe(200);
});

/** With every field that the parser's schema demands. */
function fullRestEvent(options) {
  const event = restEvent(options);
  const strings = ['accountId', 'apiId', 'protocol', 'requestTime', 'path', 'resourcePath'].map((name) => [name, 'x']);
  const requestContext = {
    ...event.requestContext,
    ...Object.fromEntries(strings),
    httpMethod: 'POST',
    requestTimeEpoch: 0,
  };
  return { ...event, requestContext, queryStringParameters: null, multiValueQueryStringParameters: null };
}

test.each([
  ['for="[2001:db8::1]:4711"', '2001:db8::1'],
  ['for=1.2.3.4, by=proxy; For=203.0.113.7;proto=https', '203.0.113.7'],
  ['for=1.2.3.4, for=_hidden', undefined],
])('Forwarded: %s is the client %s', (Forwarded, client) => {
  expect(parseAddress(forwardedFor(restEvent({ headers: { Forwarded } })))?.text).toBe(client);
});

test('a botnet is stopped, the owner gets in by a mailed link, and a password reset voids that link', async () => {
  const mails = [];
  const routes = accountRoutes(createWorld().options(), {
    signIn: async (request) => new Response(null, { status: (await request.json()).password === 'right' ? 200 : 401 }),
    mailLink: async (_, device) => mails.push(device),
    deviceFor: async (code) => mails[code],
  });
  const post = (password, cookie = '', username = 'alice') =>
    new Request('http://app', {
      method: 'POST',
      headers: { cookie },
      body: JSON.stringify({ username, password }),
    });
  const botnet = () => inTurn(120, (index) => routes.login(post('wrong', '', 'ａlice'), addressNumber(index % 24)));
  expect(statusesOf(await botnet()).filter((status) => status === 401)).toHaveLength(100);
  const [cookie] = (await routes.openLink(post(), 0)).headers.get('Set-Cookie').split(';');
  const owner = async (sent) => (await routes.login(post('right', sent), '192.0.2.1')).status;
  expect([mails.length, await owner(), await owner(cookie)]).toEqual([1, 429, 200]);
  await routes.afterPasswordReset('alice');
  await botnet();
  expect([await owner(cookie), (await routes.openLink(post(), 0)).status]).toEqual([429, 400]);
  expect((await routes.login(post('wrong', '', ' '), '192.0.2.1')).status).toBe(400);
});
