import { describe, expect, test, vi } from 'vitest';
import { accountsTable, accountsTableDefinition } from '../../src/app/api/accounts.js';
import { checkAgainst } from '../../src/app/api/credentials.js';
import { loginHandler } from '../../src/app/api/login.js';
import { meHandler } from '../../src/app/api/me.js';
import { hashPassword, verifyPassword } from '../../src/app/api/passwords.js';
import { toSettings } from '../../src/app/api/settings.js';
import { createTable } from '../../src/app/local/aws.js';
import { parseSecret } from '../../src/identity/secret-text.js';
import { useDynamo } from '../support/dynamo.js';
import { lambdaContext, received, restEvent } from '../support/events.js';
import { cheapenScrypt } from '../support/mocks.js';
import { addressNumber, createWorld, inTurn, SECRET } from '../support/world.js';

const dynamo = useDynamo();
const WRONG = { username: 'alice', password: 'wrong' };
const RIGHT = { username: 'alice', password: 'right' };
const byPassword = async (_, password) => ({ right: 'valid', wrong: 'invalid' })[password] ?? password;

function api({ check = byPassword, settings, verifier, accounts, keyring = async () => parseSecret(SECRET) } = {}) {
  const world = createWorld();
  const logger = { addContext: () => {}, error: vi.fn() };
  const limiterOptions = world.options();
  const runtime = { settings: toSettings(settings), logger, now: limiterOptions.now, keyring, limiterOptions };
  const checkCredentials = vi.fn(check);
  const [loginRoute, meRoute] = [loginHandler(runtime, checkCredentials, verifier), meHandler(runtime, accounts)];
  const login = async (body, more) => received(await loginRoute(restEvent({ body, ...more }), lambdaContext()));
  const me = async (token, more) => {
    const event = restEvent({
      method: 'GET',
      path: '/me',
      headers: token && { authorization: `Bearer ${token}` },
      ...more,
    });
    return received(await meRoute(event, lambdaContext()));
  };
  return { world, logger, checkCredentials, login, me };
}

describe('POST /login', () => {
  test('the fifth wrong password is a 401 with the lock, and the sixth attempt a 429', async () => {
    const { login } = api();
    const replies = await inTurn(6, () => login(WRONG));
    expect(replies.map(({ status, body }) => [status, body.attemptsRemaining, body.retryAfterSeconds])).toEqual([
      [401, 4, undefined],
      [401, 3, undefined],
      [401, 2, undefined],
      [401, 1, undefined],
      [401, 0, 300],
      [429, undefined, 300],
    ]);
    expect(Object.fromEntries(replies[0].headers)).toMatchObject({
      'www-authenticate': 'Bearer realm="login"',
      'cache-control': 'no-store',
      'content-type': 'application/problem+json',
    });
  });

  test('an unknown user and a known one get the same hashing work, replies and lock', async () => {
    const scrypt = cheapenScrypt();
    const alice = { username: 'alice', passwordHash: await hashPassword('right'), disabled: false };
    async function observe(username) {
      const { login } = api({ check: checkAgainst({ find: async (name) => (name === 'alice' ? alice : undefined) }) });
      scrypt.mockClear();
      const replies = await inTurn(6, () => login({ ...WRONG, username }));
      const work = scrypt.mock.calls.map(([, salt, length, cost]) => ({ salt: salt.length, length, ...cost }));
      return { work, replies: replies.map((reply) => ({ ...reply, headers: [...reply.headers] })) };
    }
    const known = await observe('alice');
    expect(await observe('nobody')).toEqual(known);
    expect(known.work).toMatchObject(Array(5).fill({ N: 2 ** 15, r: 8, p: 3 }));
  });

  test.each([
    ['disabled', 403],
    ['unavailable', 503],
  ])('a check that says %s is a %i, and no failure', async (password, status) => {
    const { login } = api();
    expect(await inTurn(7, async () => (await login({ ...WRONG, password })).status)).toEqual(Array(7).fill(status));
  });

  test('a check that throws is a 503 that still counts', async () => {
    const { login, logger } = api({ check: () => Promise.reject(new Error('NotAuthorized')) });
    expect(await inTurn(6, async () => (await login(WRONG)).status)).toEqual([503, 503, 503, 503, 503, 429]);
    expect(logger.error).toHaveBeenCalledTimes(5);
  });

  test('without the secret no password is tested', async () => {
    const { login, checkCredentials } = api({ keyring: () => Promise.reject(new Error('down')) });
    expect((await login(RIGHT)).status).toBe(503);
    expect(checkCredentials).not.toHaveBeenCalled();
  });

  test.each([
    ['an array as the name', { ...WRONG, username: [] }, /username must be a string/],
    ['an object as the name', { ...WRONG, username: {} }, /username must be a string/],
    ['a blank name', { ...WRONG, username: ' ' }, /name is blank/],
    ['null', 'null', /Send a JSON object/],
    ['no body', undefined, /Send a JSON object/],
    ['broken JSON', '{"password": "hunter2', /Send a JSON object/],
    ['a long name', { ...WRONG, username: 'x'.repeat(321) }, /1 to 320 characters/],
    ['a long password', { ...WRONG, password: 'hunter2'.padEnd(1025) }, /1 to 1024 characters/],
    ['a body over 16 kB', { ...WRONG, padding: 'x'.repeat(16_384) }, /at most 16 kB/],
  ])('%s is a 400 before any check', async (_, body, detail) => {
    const { login, checkCredentials } = api();
    const reply = await login(body);
    expect(reply).toMatchObject({ status: 400, body: { detail: expect.stringMatching(detail) } });
    expect(JSON.stringify(reply.body)).not.toContain('hunter2');
    expect(checkCredentials).not.toHaveBeenCalled();
  });

  test("a foreign page's form cannot spend a visitor's attempts", async () => {
    expect((await api().login(WRONG, { headers: { 'Content-Type': 'text/plain' } })).status).toBe(400);
  });

  test('the longest name and password are accepted, and the check gets the normalised name', async () => {
    const { login, checkCredentials } = api({ check: async () => 'valid' });
    expect((await login({ username: 'X'.repeat(320), password: '🔑'.repeat(1024) })).status).toBe(200);
    expect(checkCredentials.mock.calls[0][0]).toBe('x'.repeat(320));
  });

  test('200 usernames from one address are refused by the address rule before any check', async () => {
    const { world, login, checkCredentials } = api();
    const replies = await inTurn(200, (index) => {
      world.pass(1);
      return login({ ...WRONG, username: `user${index}` });
    });
    expect(checkCredentials).toHaveBeenCalledTimes(100);
    expect(replies.at(-1).body.reason).toBe('locked');
  });

  test('an address gets 120 requests a minute, malformed ones included', async () => {
    const { login } = api();
    const replies = await inTurn(121, () => login('{'));
    expect(replies.slice(-2).map(({ status }) => status)).toEqual([400, 429]);
  });

  test('a locked client from the allowed origin can read Retry-After', async () => {
    const { login } = api({ settings: { corsOrigin: 'https://app.example.com' } });
    const { headers } = (await inTurn(6, () => login(WRONG, { headers: { Origin: 'https://app.example.com' } }))).at(
      -1,
    );
    expect(headers.get('Access-Control-Allow-Origin')).toBe('https://app.example.com');
    expect(headers.get('Access-Control-Expose-Headers')).toContain('Retry-After');
  });

  test('with a CAPTCHA configured, a botnet is challenged and the owner solves it', async () => {
    const captcha = { provider: 'turnstile', siteKey: 'k', secretArn: 'arn:aws:secretsmanager:r:1:secret:c-abcdef' };
    const { login } = api({ settings: { captcha }, verifier: async (answer) => answer === 'good' });
    await inTurn(100, (index) => login({ ...WRONG, password: `guess ${index}` }, { ip: addressNumber(index) }));
    expect(await login(RIGHT)).toMatchObject({ status: 429, body: { reason: 'challenge' } });
    expect((await login({ ...RIGHT, captcha: 'good' })).status).toBe(200);
  });
});

describe('GET /me', () => {
  test('knows a token until it expires, and no forged one', async () => {
    const { world, login, me } = api();
    const { token, expiresIn } = (await login({ ...RIGHT, username: ' ALICE' })).body;
    expect((await me(token)).body).toEqual({ username: 'alice' });
    const unsigned = `${Buffer.from('{"alg":"none"}').toString('base64url')}.${token.split('.')[1]}.`;
    for (const bad of [undefined, 'junk', unsigned]) expect((await me(bad)).status).toBe(401);
    world.pass(expiresIn);
    expect((await me(token)).headers.get('WWW-Authenticate')).toContain('invalid_token');
  });

  test.each([
    ['is disabled', (accounts) => accounts.disable('alice')],
    ['is disabled and enabled again', (accounts) => accounts.disable('alice').then(() => accounts.enable('alice'))],
    ['is removed', (accounts) => accounts.remove('alice')],
    ['gets a password again, even the same', (accounts) => accounts.add('alice', 'right', { replace: true })],
  ])('ends at once when the account %s', async (_, change) => {
    cheapenScrypt();
    await createTable(dynamo.client, accountsTableDefinition(`accounts-${dynamo.tableName}`));
    const accounts = accountsTable(`accounts-${dynamo.tableName}`, dynamo.client);
    await accounts.add('alice', 'right');
    const { login, me } = api({ check: checkAgainst(accounts), accounts });
    const { token } = (await login(RIGHT)).body;
    expect((await me(token)).status).toBe(200);
    await change(accounts);
    expect((await me(token)).status).toBe(401);
  });

  test('is limited by user, at any address', async () => {
    const { login, me } = api();
    const [alice, bob] = await inTurn(2, (index) => login({ ...RIGHT, username: ['alice', 'bob'][index] }));
    const replies = await inTurn(121, (index) => me(alice.body.token, { ip: addressNumber(index) }));
    expect(replies.slice(-2).map(({ status }) => status)).toEqual([200, 429]);
    expect((await me(bob.body.token, { ip: addressNumber(1) })).status).toBe(200);
  });
});

test('passwords are salted, carry their parameters, and ignore how an accent is encoded', async () => {
  const [one, other] = await inTurn(2, () => hashPassword('caf\u00e9'));
  expect(one).toMatch(/^\$scrypt\$ln=15,r=8,p=3\$/);
  expect(one).not.toBe(other);
  expect([await verifyPassword('cafe\u0301', one), await verifyPassword('cafe', one)]).toEqual([true, false]);
});
