import { createServer } from 'node:http';
import middy from '@middy/core';
import middy6 from '@middy/core';
import httpErrorHandler from '@middy/http-error-handler';
import ky from 'ky';
import middy7 from 'middy7';
import { parseList } from 'structured-headers';
import { describe, expect, onTestFinished, test } from 'vitest';
import { listen } from '../../src/app/local/loopback.js';
import { rateLimitAuthorizer } from '../../src/http/rate-limit-authorizer.js';
import { rateLimitGuard } from '../../src/middy/index.js';
import { albEvent, authorizerEvent, httpApiEvent, lambdaContext, received, restEvent } from '../support/events.js';
import { createWorld, inParallel, inTurn } from '../support/world.js';

const ok = async () => ({ statusCode: 200, body: 'ok' });
const parsed = (field) => parseList(field).map(([name, parameters]) => [name, Object.fromEntries(parameters)]);

describe.each([
  ['middy 6', middy6],
  ['middy 7', middy7],
])('%s', (_, middy) => {
  function app(limits, options, reply = ok) {
    const handler = middy(reply).use([httpErrorHandler({ logger: false }), rateLimitGuard(limits, options)]);
    const send = async (event = restEvent()) => received(await handler(event, lambdaContext()));
    const statuses = (...events) => inTurn(events.length, async (index) => (await send(events[index])).status);
    return { handler, send, statuses };
  }
  const oneOnly = () => createWorld().limiter({ limit: 1 });

  test('replies carry fields that an RFC 9651 parser reads, and a 429 has Retry-After', async () => {
    const world = createWorld();
    const name = 'a "b"\\';
    const { send } = app([world.limiter({ name, limit: 1 }), world.limiter({ name: 'daily', window: '1d' })]);
    const { headers } = await send();
    expect(parsed(headers.get('RateLimit-Policy'))).toEqual([
      [name, { q: 1, w: 60 }],
      ['daily', { q: 100, w: 86_400 }],
    ]);
    expect(parsed(headers.get('RateLimit'))).toEqual([
      [name, { a: 0, w: 61, r: 0, t: 61 }],
      ['daily', { a: 99, w: 88_480, r: 99, t: 88_480 }],
    ]);
    expect(headers.has('X-RateLimit-Limit')).toBe(false);
    const refused = await send();
    expect([refused.status, refused.headers.get('Retry-After')]).toEqual([429, '61']);
    expect(refused.body).toMatchObject({ reason: 'rate', retryAfterSeconds: 61 });
    expect(parsed(refused.headers.get('RateLimit'))).toEqual([[name, { a: 0, w: 61, r: 0, t: 61 }]]);
  });

  test('olderHeaders adds the earlier forms', async () => {
    const { headers } = await app(createWorld().limiter(), { olderHeaders: true }).send();
    expect(Object.fromEntries(headers)).toMatchObject({
      ratelimit: '"api";a=99;w=61;r=99;t=61',
      'ratelimit-remaining': '99',
      'x-ratelimit-reset': '1700000061',
    });
  });

  test("the fields also reach a thrown error, a bare JSON reply and an ALB's style", async () => {
    const throwing = () => Promise.reject(Object.assign(new Error('no'), { statusCode: 404 }));
    expect((await app(oneOnly(), {}, throwing).send()).headers.has('RateLimit')).toBe(true);
    const bare = await app(oneOnly(), {}, async () => ({ body: 'mine' })).send(httpApiEvent());
    expect([bare.status, bare.body, bare.headers.has('RateLimit')]).toEqual([200, { body: 'mine' }, true]);
    const alb = await app(oneOnly()).handler(albEvent({ multiValue: true }), lambdaContext());
    expect(alb.multiValueHeaders).toHaveProperty('RateLimit');
  });

  test('a refusal by one limiter charges none, on cold instances too', async () => {
    const world = createWorld();
    const limiters = () => [world.limiter({ name: 'daily', window: '1d' }), world.limiter({ limit: 2 })];
    expect(await inTurn(4, async () => (await app(limiters()).send()).status)).toEqual([200, 200, 429, 429]);
    expect((await limiters()[0].take({ ip: '203.0.113.7' })).remaining).toBe(97);
  });

  test("a parallel burst is told the burst limit's wait, and a spent day the day's", async () => {
    const world = createWorld();
    const limiters = () => [world.limiter({ name: 'daily', limit: 20, window: '1d' }), world.limiter({ limit: 10 })];
    const { send } = app(limiters());
    const waits = await inParallel(200, async () => (await send()).body.retryAfterSeconds);
    expect(new Set(waits)).toEqual(new Set([undefined, 61]));
    world.pass(120);
    await inTurn(10, () => send());
    expect((await app(limiters()).send()).body.retryAfterSeconds).toBeGreaterThan(3600);
  });

  test("behind the rate limit authorizer, 'user' counts by address", async () => {
    const { principalId } = await rateLimitAuthorizer(oneOnly())(authorizerEvent());
    const events = ['192.0.2.1', '192.0.2.2'].map((ip) => restEvent({ ip, authorizer: { principalId } }));
    expect(await app(oneOnly(), { key: 'user' }).statuses(...events)).toEqual([200, 200]);
  });

  const session = (role, name) => ({ identity: { userArn: `arn:aws:sts::1:assumed-role/${role}/${name}` } });
  test.each([
    ['ip', (who) => restEvent({ ip: `192.0.2.${who}` })],
    ['user', (who, ip) => restEvent({ ip, authorizer: { claims: { sub: `u${who}` } } })],
    ['user', (who, ip) => httpApiEvent({ ip, authorizer: { jwt: { claims: { sub: `u${who}` } } } })],
    ['apiKey', (who, ip) => restEvent({ ip, identity: { apiKeyId: `k${who}` } })],
    ['iamRole', (who, ip) => restEvent({ ip, ...session(`r${who}`, ip) })],
    [async (event) => event.headers.tenant, (who, ip) => restEvent({ ip, headers: { tenant: `t${who}` } })],
  ])('counts by %s', async (key, eventOf) => {
    const events = [eventOf(1, '192.0.2.1'), eventOf(1, '192.0.2.2'), eventOf(2, '192.0.2.1')];
    expect(await app(oneOnly(), { key }).statuses(...events)).toEqual([200, 429, 200]);
  });

  test('an unvalidated API key buys no quota of its own', async () => {
    const events = ['a', 'b'].map((key) => restEvent({ headers: { 'x-api-key': key } }));
    expect(await app(oneOnly(), { key: 'apiKey' }).statuses(...events)).toEqual([200, 429]);
  });

  test('each named service has its own limit, and unnamed ones the default each', async () => {
    const world = createWorld();
    const callers = { 'arn:aws:iam::1:role/jobs/billing': world.limiter({ name: 'billing', limit: 2 }) };
    const { statuses } = app({ callers, default: world.limiter({ limit: 1 }) }, { key: 'iamRole' });
    const events = ['billing', 'billing', 'billing', 'x', 'x', 'y'].map((role) => restEvent(session(role, 's')));
    expect(await statuses(...events)).toEqual([200, 200, 429, 200, 429, 200]);
  });

  test.each([
    [restEvent({ path: '/login' }), 'login'],
    [restEvent({ path: '//LOG%69N/', resource: '/{proxy+}' }), 'login'],
    [albEvent({ path: '/x/../login' }), 'login'],
    [httpApiEvent({ path: '/prod/login', stage: 'prod' }), 'login'],
    [httpApiEvent({ method: 'GET', path: '/users/7', routeKey: 'GET /users/{userId}' }), 'users'],
    [restEvent({ method: 'GET', path: '/login' }), 'rest'],
  ])('a route table sends case %# to its limit', async (event, expected) => {
    const [login, users, rest] = ['login', 'users', 'rest'].map((name) => createWorld().limiter({ name }));
    const { headers } = await app({ routes: { 'POST /login': login, 'ANY /users/{id}': users }, default: rest }).send(
      event,
    );
    expect(parsed(headers.get('RateLimit'))[0][0]).toBe(expected);
  });

  test('a cost that can never fit is a 400, not a wait', async () => {
    const { status, body } = await app(oneOnly(), { cost: () => 2 }).send();
    expect([status, body.code]).toEqual([400, 'COST_EXCEEDS_LIMIT']);
  });
});

test('ky waits as told, and its one retry succeeds', async () => {
  const world = createWorld();
  const limiter = world.limiter({ limit: 2, window: '500ms' });
  const handler = middy6(ok).use(rateLimitGuard(limiter));
  const answered = [];
  const server = await listen(
    createServer(async (_, response) => {
      const { statusCode, headers, body } = await handler(restEvent(), lambdaContext());
      world.pass(Number(headers['Retry-After'] ?? 0));
      answered.push(statusCode);
      response.writeHead(statusCode, headers).end(body);
    }),
  );
  onTestFinished(server.close);
  await limiter.take({ ip: '203.0.113.7' }, { cost: 2 });
  expect(await ky(server.url, { retry: 1, timeout: false }).text()).toBe('ok');
  expect(answered).toEqual([429, 200]);
});

test('the authorizer allows within the limit, then denies with the exact wait', async () => {
  const authorize = rateLimitAuthorizer(createWorld().limiter({ limit: 1 }));
  const [allowed, denied] = await inTurn(2, () => authorize(authorizerEvent({ path: `/${'x'.repeat(2000)}` })));
  expect(allowed.policyDocument.Statement).toEqual([
    { Action: 'execute-api:Invoke', Effect: 'Allow', Resource: 'arn:aws:execute-api:us-east-1:1:api/prod/*' },
  ]);
  expect([denied.policyDocument.Statement[0].Effect, denied.context.retryAfterSeconds]).toEqual(['Deny', 61]);
});

test.each([
  [() => [undefined], /limits is missing; give a result of createRateLimiter/],
  [(limiter) => [{ routes: { '/login': limiter }, default: limiter }], /give a method and a path/],
  [() => [{ routes: {} }], /limits\.default is missing/],
  [(limiter) => [[limiter, limiter]], /two limiters named 'api'/],
  [(limiter) => [limiter, { key: 'session' }], /key is 'session'; use one of 'ip', 'user'/],
])('construction refuses case %#', (argumentsOf, message) => {
  expect(() => rateLimitGuard(...argumentsOf(createWorld().limiter()))).toThrow(message);
});

test("a slot is freed at middy's early time-out", async () => {
  const inFlight = createWorld().inFlight({ limit: 1 });
  const handler = middy(() => new Promise(() => {})).use(rateLimitGuard(inFlight, { key: () => 'k' }));
  await expect(handler(restEvent(), lambdaContext(20))).rejects.toThrow(/abort/i);
  expect((await inFlight.peek('k')).remaining).toBe(1);
});
