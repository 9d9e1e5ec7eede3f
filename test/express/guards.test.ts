// What only the Express front end has. The shared cases are in test/http.
import { once } from 'node:events';
import { request } from 'node:http';
import { createRequire } from 'node:module';
import { Readable, Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { setImmediate as nextTurn, setTimeout as pause } from 'node:timers/promises';
import express5 from 'express';
import express4 from 'express4';
import * as built from 'lambda-limiter/express';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { byStatus, lockoutGuard, rateLimitGuard } from '../../src/express/index.js';
import { memoryStore } from '../../src/index.js';
import { albEvent, httpApiEvent, restEvent } from '../support/events.js';
import { ADAPTERS, listen, sendTo } from '../support/front-ends.js';
import { until } from '../support/processes.js';
import { createWorld, inTurn } from '../support/world.js';

const ok = (_, res) => res.end();
const forged = (index) => ({
  'x-forwarded-for': `198.51.100.${index}`,
  'x-amzn-request-context': JSON.stringify({ http: { sourceIp: `198.51.100.${index}` } }),
});
const statusesOf = (replies) => replies.map(({ status }) => status);
const codesIn = (world) => world.eventsOf('misconfigured').map(({ code }) => code);

/** Other tests have wrapped the layers of the copies that they share. */
function unwrappedCopyOf(name) {
  const require = createRequire(import.meta.url);
  for (const file of Object.keys(require.cache))
    if (/node_modules.(express4?|router)[\\/]/.test(file)) delete require.cache[file];
  return require(name);
}

describe.each([
  [4, express4],
  [5, express5],
])('Express %i', (_, express) => {
  describe.each(Object.entries(ADAPTERS))('under %s', (_, adapt) => {
    test('a body parser after the guard still parses, and an unknown route is a 404', async () => {
      const app = express().use(rateLimitGuard(createWorld().limiter()));
      const send = adapt(app.post('/login', express.json(), (req, res) => res.json(req.body)));
      expect((await send(restEvent({ body: { a: 1 } }))).body).toEqual({ a: 1 });
      expect((await send(restEvent({ body: { a: 1 }, path: '/none' }))).status).toBe(404);
    });

    test('a bad argument to res.end reaches the error handler', async () => {
      const app = express().use(rateLimitGuard(createWorld().limiter()), (_, res) => res.end({}));
      const send = adapt(app.use((error, _req, res, _next) => res.status(500).json(error.code)));
      expect(await send(restEvent())).toMatchObject({ status: 500, body: 'ERR_INVALID_ARG_TYPE' });
    });

    test.each([restEvent, httpApiEvent, albEvent])('counts the true client of %o', async (toEvent) => {
      const world = createWorld();
      const app = express().set('trust proxy', true);
      const send = adapt(app.use(rateLimitGuard(world.limiter({ limit: 1 })), ok));
      const from = (ip, index) => send(toEvent({ ip, headers: forged(index) }));
      const replies = [await from('192.0.2.1', 1), await from('192.0.2.1', 2), await from('192.0.2.2', 2)];
      expect([statusesOf(replies), codesIn(world)]).toEqual([[200, 429, 200], []]);
    });
  });

  test.each([
    [false, [200, 429], ['SHARED_ADDRESS']],
    [1, [200, 200], []],
    ['loopback', [200, 200], []],
    [true, [200, 429], ['FORGEABLE_ADDRESS']],
    [() => true, [200, 429], ['FORGEABLE_ADDRESS']],
  ])("a plain server with 'trust proxy' set to %o", async (trust, statuses, codes) => {
    const world = createWorld();
    const app = express().set('trust proxy', trust);
    const port = await listen(app.use(rateLimitGuard(world.limiter({ limit: 1 })), ok));
    const replies = await inTurn(2, (index) => sendTo(port, { headers: forged(index) }));
    expect([statusesOf(replies), codesIn(world)]).toEqual([statuses, codes]);
  });

  async function login(handler, options) {
    const lockout = createWorld().lockout({ trustDevices: true });
    const guard = lockoutGuard(lockout, { resource: () => 'alice', outcome: byStatus({ success: [200] }), ...options });
    const port = await listen(express().set('env', 'test').post('/', guard, handler));
    const failures = async () => (await lockout.inspect({ resource: 'alice' })).counters[0]?.failures ?? 0;
    return { port, failures, lockout };
  }

  test.each([
    ['writeHead', (res) => res.writeHead(200, { 'Set-Cookie': ['a=1', 'b=2'] }).end('xy')],
    ['a list of headers', (res) => res.writeHead(200, 'Fine', ['Set-Cookie', 'a=1', 'Set-Cookie', 'b=2']).end('xy')],
    ['a stream', (res) => Readable.from(['x', 'y']).pipe(res.cookie('a', 1).cookie('b', 2))],
    ['two replies', (res) => res.cookie('a', 1).cookie('b', 2).end('xy').status(500).end('z')],
  ])('a reply by %s is settled first, and has every cookie', async (_, send) => {
    const { port, failures } = await login((_, res) => send(res));
    const { status, body, headers } = await sendTo(port, {});
    const names = headers.getSetCookie().map((cookie) => cookie.split('=')[0]);
    expect([status, body, names, await failures()]).toEqual([200, 'xy', ['a', 'b', '__Host-login-device'], 0]);
  });

  test('a handler that replies twice gets nothing of its second reply into the first', async () => {
    const { port } = await login((_, res) =>
      res.status(401).send('no').status(200).cookie('session', 1).json('welcome'),
    );
    const { status, body, headers } = await sendTo(port, {});
    expect([status, body, headers.getSetCookie()]).toEqual([401, 'no', []]);
  });

  test('an error is a failure where there is no error handler too', async () => {
    const outcome = byStatus({ success: [200], ignored: [500] });
    const { port, failures } = await login((_req, _res, next) => next(new Error('wrong')), { outcome });
    expect([(await sendTo(port, {})).status, await failures()]).toEqual([500, 1]);
  });

  test('a client that hangs up has still guessed', async () => {
    const onLocked = vi.fn();
    let client;
    const { port } = await login(() => client.destroy(), { onLocked, outcome: () => 'ignored' });
    await inTurn(5, () => {
      client = request({ host: '127.0.0.1', port, method: 'POST' }).end();
      return once(client, 'error');
    });
    await until(() => expect(onLocked).toHaveBeenCalledOnce());
  });

  test('a handler that destroys its reply has not succeeded', async () => {
    const { port, failures } = await login((_, res) => res.destroy());
    await expect(sendTo(port, {})).rejects.toThrow();
    expect(await failures()).toBe(1);
  });

  test.each([
    ['a route', (guard, fail, other) => [guard, other.Router().post('/', fail)]],
    ['a middleware', (guard, fail, other) => [guard, other.Router().use(fail)]],
    ['a router that also holds the guard', (guard, fail, other) => [other.Router().use(guard, fail)]],
    ['a mounted app', (guard, fail, other) => [guard, other().post('/', fail)]],
  ])('an error in %s from the other Express is a failure, though its handler answers 200', async (_, build) => {
    const lockout = createWorld().lockout();
    const guard = lockoutGuard(lockout, { resource: () => 'alice', outcome: byStatus({ success: [200] }) });
    const fail = [(_req, _res, next) => next(new Error('wrong')), (_error, _req, res, _next) => res.send('Try again')];
    const port = await listen(
      express().use(build(guard, fail, unwrappedCopyOf(express === express4 ? 'express' : 'express4'))),
    );
    expect(statusesOf(await inTurn(6, () => sendTo(port, {})))).toEqual([200, 200, 200, 200, 200, 429]);
  });

  test("behind another bridge on Lambda, the Web Adapter's header is not believed", async () => {
    for (const name of ['FUNCTION_NAME', 'RUNTIME_API', 'EXEC_WRAPPER']) vi.stubEnv(`AWS_LAMBDA_${name}`, 'other');
    onTestFinished(() => vi.unstubAllEnvs());
    const port = await listen(express().use(rateLimitGuard(createWorld().limiter({ limit: 1 })), ok));
    expect(statusesOf(await inTurn(2, (index) => sendTo(port, { headers: forged(index) })))).toEqual([200, 429]);
  });

  test.each([
    ['through req.res', (_, req) => void req.res.status(429).send('mine')],
    ['as a Response', () => new Response('mine', { status: 429 })],
  ])('onRefused can answer %s, and gets Retry-After', async (_, onRefused) => {
    const { port } = await login((_, res) => res.sendStatus(401), { onRefused });
    const { body, headers } = (await inTurn(6, () => sendTo(port, {}))).at(-1);
    expect([body, headers.get('Retry-After')]).toEqual(['mine', '300']);
  });

  test('a slot is held while a reply streams, and after a hang-up until the handler replies', async () => {
    const inFlight = createWorld().inFlight({ limit: 1 });
    const free = async () => (await inFlight.peek('k')).remaining;
    const replies = [];
    const port = await listen(
      express().use(rateLimitGuard(inFlight, { key: () => 'k' }), (_, res) => replies.push(res)),
    );

    const streamed = sendTo(port, {});
    await until(() => replies[0].write('x'));
    expect(await free()).toBe(0);
    replies[0].end('y');
    expect([(await streamed).body, await free()]).toEqual(['xy', 1]);

    const client = request({ host: '127.0.0.1', port })
      .on('error', () => {})
      .end();
    await until(() => expect(replies).toHaveLength(2));
    await Promise.all([once(replies[1], 'close'), client.destroy()]);
    expect(await free()).toBe(0);
    replies[1].end();
    await until(async () => expect(await free()).toBe(1));

    const late = request({ host: '127.0.0.1', port })
      .on('error', () => {})
      .end();
    await until(() => expect(replies).toHaveLength(3));
    await Promise.all([once(replies[2], 'close'), late.destroy()]);
    new Readable({ read() {} }).pipe(replies[2]);
    await until(async () => expect(await free()).toBe(1));
  });

  describe('a reply that is cut short', () => {
    /** The estimate is 40 of 100, and a call that ends in an error is free. */
    async function metered(handler) {
      const world = createWorld();
      const [inFlight, tokens] = [world.inFlight({ limit: 1 }), world.limiter()];
      const metering = { limiter: tokens, cost: () => 40, finalCost: ({ error }) => (error ? 0 : undefined) };
      const guard = rateLimitGuard([inFlight, metering], { key: () => 'k' });
      const port = await listen(express().set('env', 'test').use(guard, handler));
      const client = request({ host: '127.0.0.1', port }).on('error', () => {});
      await once(client.end(), 'response');
      return { client, left: async () => [(await inFlight.peek('k')).remaining, (await tokens.peek('k')).remaining] };
    }

    async function* chunks(count = Number.POSITIVE_INFINITY) {
      for (let sent = 0; sent < count; sent++) yield await nextTurn('x');
      throw new Error('The model failed.');
    }

    async function throwAfterHangUp(res) {
      res.write('x');
      await once(res, 'close');
      throw new Error('The call was aborted.');
    }

    test.each([
      ['the handler', (_, res, next) => res.write('x', () => next(new Error('The model failed.')))],
      ['a stream', (_, res) => pipeline(Readable.from(chunks(5)), res).catch(() => {})],
    ])('by an error in %s frees its slot, and is settled', async (_, handler) => {
      const { left } = await metered(handler);
      await until(async () => expect(await left()).toEqual([1, 100]));
    });

    test.each([
      ['a generator', (res) => pipeline(chunks(), res)],
      ['a web stream', (res) => ReadableStream.from(chunks()).pipeTo(Writable.toWeb(res))],
      ['a handler that then throws', throwAfterHangUp],
    ])('by a hang-up under %s frees its slot, and keeps the estimate', async (_, feed) => {
      const passOn = vi.fn((next, error) => next(error));
      const { client, left } = await metered((_, res, next) => feed(res).catch((error) => passOn(next, error)));
      client.destroy();
      await until(() => expect(passOn).toHaveBeenCalled());
      await until(async () => expect(await left()).toEqual([1, 60]));
    });
  });

  // An app may hold two copies of the package, and only the first that runs wraps Express's layers.
  test.each([
    ['one copy', { lockoutGuard, rateLimitGuard }],
    ['another copy', built],
  ])('a reply that an error follows still leaves, under %s of the package', async (_, copy) => {
    const memory = memoryStore();
    const slow = { ...memory, write: (...args) => pause(20).then(() => memory.write(...args)), timeoutMs: 100_000 };
    const world = createWorld(() => slow);
    const guards = [
      copy.rateLimitGuard(world.inFlight()),
      copy.lockoutGuard(world.lockout(), { resource: () => 'alice', outcome: byStatus({ success: [200] }) }),
    ];
    const handler = (_, res) => {
      res.json('in');
      throw new Error('The audit log failed.');
    };
    const port = await listen(express().set('env', 'test').use(guards, handler));
    expect(await sendTo(port, {})).toMatchObject({ status: 200, body: 'in' });
  });

  test('a request that meets the same guard in two mounts counts once', async () => {
    const world = createWorld();
    const limiter = world.limiter();
    const guard = rateLimitGuard([limiter, world.inFlight({ limit: 1 })], { key: () => 'k' });
    const port = await listen(express().use(guard, express.Router()).use(guard, ok));
    expect([(await sendTo(port, {})).status, (await limiter.peek('k')).remaining]).toEqual([200, 99]);
  });

  test("a route is found from the app's root, and from the router that holds the guard", async () => {
    const world = createWorld();
    const routes = { 'POST /api/a': world.limiter({ name: 'a' }), 'POST /b': world.limiter({ name: 'b' }) };
    const port = await listen(express().use('/api', rateLimitGuard({ routes, default: [] }), ok));
    const replies = await inTurn(3, (index) => sendTo(port, { path: ['/api/a', '/api/b', 'http://x/api/a'][index] }));
    expect(replies.map(({ headers }) => headers.get('RateLimit')[1])).toEqual(['a', 'b', 'a']);
  });
});
