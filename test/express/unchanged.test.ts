// Apart from its own headers, a guard changes nothing that an Express app sends or sees.
import { once } from 'node:events';
import { request } from 'node:http';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { setTimeout as pause } from 'node:timers/promises';
import { createGunzip, gunzipSync } from 'node:zlib';
import compression from 'compression';
import express5 from 'express';
import session from 'express-session';
import express4 from 'express4';
import { describe, expect, test } from 'vitest';
import { byStatus, lockoutGuard, rateLimitGuard } from '../../src/express/index.js';
import { memoryStore } from '../../src/index.js';
import { listen } from '../support/front-ends.js';
import { until } from '../support/processes.js';
import { createWorld, times } from '../support/world.js';

const LONG = 'text '.repeat(1000);
const manyChunks = () => Readable.from(times(600, () => LONG));

const WAYS_TO_REPLY = {
  send: (res) => res.send(LONG),
  json: (res) => res.status(201).json({ ok: true }),
  redirect: (res) => res.cookie('own', 1).redirect('/home'),
  'no content': (res) => res.status(204).end(),
  writeHead: (res) => res.writeHead(200, 'Fine', { 'Content-Type': 'text/plain', 'X-Own': ['a', 'b'] }).end(LONG),
  'write and end': (res) => res.type('text').write(LONG, () => {}) | res.end('!'),
  'write, and end later': (res) => res.type('text').write(LONG) | pause(30).then(() => res.end()),
  flushHeaders: (res) => res.type('text').flushHeaders() | res.end(LONG),
  pipe: (res) => Readable.from(['a', 'b']).pipe(res.type('text')),
  'a long pipeline': (res) => pipeline(manyChunks(), res.type('text')),
  sendFile: (res) => res.sendFile('LICENSE', { root: '.' }),
};

function guards() {
  const memory = memoryStore();
  const slow = { ...memory, write: (...args) => pause(5).then(() => memory.write(...args)), timeoutMs: 100_000 };
  const world = createWorld(() => slow);
  const outcome = byStatus({ success: [200, 201, 204, 302] });
  return {
    lockout: lockoutGuard(world.lockout({ trustDevices: true }), { resource: () => 'alice', outcome }),
    rate: rateLimitGuard([world.inFlight(), world.limiter()], { finalCost: () => 2 }),
  };
}

const get = async (port) =>
  (
    await once(
      request({ host: '127.0.0.1', port, agent: false, headers: { 'Accept-Encoding': 'gzip' } }).end(),
      'response',
    )
  )[0];

describe.each([
  [4, express4],
  [5, express5],
])('Express %i', (_, express) => {
  const middleware = (guarding) => ({
    ...guarding,
    session: session({ secret: 's', resave: false, saveUninitialized: false, genid: () => 'id' }),
    compression: compression(),
  });
  const appOf = (order, guarding) =>
    express().use(order.split(' ').flatMap((name) => middleware(guarding)[name] ?? []));

  async function replyOf(order, guarding, send) {
    let seen;
    const app = appOf(order, guarding).use((req, res) => {
      req.session.user = 'alice';
      send(res);
      seen = { headersSent: res.headersSent };
    });
    const response = await get(await listen(app));
    const { date: _, ratelimit: __, 'ratelimit-policy': ___, 'set-cookie': cookies, ...headers } = response.headers;
    const bytes = Buffer.concat(await response.toArray());
    return {
      status: `${response.statusCode} ${response.statusMessage}`,
      headers,
      cookies: cookies?.filter((cookie) => !cookie.startsWith('__Host-')),
      body: String(headers['content-encoding'] ? gunzipSync(bytes) : bytes),
      seen,
    };
  }

  describe.each([
    'lockout rate session compression',
    'rate lockout compression session',
    'session compression lockout rate',
    'compression session rate lockout',
    'compression lockout session rate',
    'lockout rate session',
    'session rate lockout',
  ])('%s', (order) => {
    test.each(Object.keys(WAYS_TO_REPLY))('%s', async (way) => {
      const unguarded = await replyOf(order, {}, WAYS_TO_REPLY[way]);
      expect(unguarded.cookies.join()).toContain('connect.sid');
      expect(await replyOf(order, guards(), WAYS_TO_REPLY[way])).toEqual(unguarded);
    });

    test.runIf(order.includes('compression'))('an event that is flushed reaches the client at once', async () => {
      const app = appOf(order, guards()).use((_, res) => res.type('text').write('hello') | res.flush());
      const [text] = await once((await get(await listen(app))).on('error', () => {}).pipe(createGunzip()), 'data');
      expect(String(text)).toBe('hello');
    });
  });

  test.each(['lockout', 'rate'])(
    'a reply that the %s guard holds has ended, as far as the app can tell',
    async (name) => {
      let hasEnded;
      const app = express().use(guards()[name], (_, res) => (hasEnded = res.send('x').writableEnded));
      await get(await listen(app));
      expect(hasEnded).toBe(true);
    },
  );

  test.each([
    ['listens for it', (res) => void res.on('close', () => {})],
    ['waits for it, and returns', (res) => once(res, 'close')],
  ])('a hang-up before the first write frees the slot of a handler that %s', async (_, handle) => {
    const inFlight = createWorld().inFlight({ limit: 1 });
    const app = express().use(rateLimitGuard(inFlight, { key: () => 'k' }));
    app.get('/', (_, res) => [handle(res), client.destroy()][0]);
    const client = request({ host: '127.0.0.1', port: await listen(app), agent: false }).end();
    await once(client, 'error');
    await until(async () => expect((await inFlight.peek('k')).remaining).toBe(1));
  });

  test('a field that is repeated inside a nested form is refused', async () => {
    const resource = (req) => [req.body.user.name].flat()[0];
    const guard = lockoutGuard(createWorld().lockout(), { resource, outcome: byStatus({ success: [200] }) });
    const port = await listen(express().use(express.urlencoded({ extended: true }), guard, (_, res) => res.end()));
    const post = (form) => fetch(`http://127.0.0.1:${port}`, { method: 'POST', body: new URLSearchParams(form) });
    expect((await post('user[name]=junk&user[name]=ann')).status).toBe(400);
    expect((await post('user[name]=ann&user[tags]=a&user[tags]=b')).status).toBe(200);
  });

  test.each([
    ['stops on close', (res, timer) => res.on('close', () => clearInterval(timer)), (response) => response.destroy()],
    ['destroys its reply', (res, timer) => pause(30).then(() => clearInterval(timer) | res.destroy()), () => {}],
  ])('a handler that writes on a timer and %s frees its slot', async (_, stop, leave) => {
    const inFlight = createWorld().inFlight({ limit: 1 });
    const guard = rateLimitGuard(inFlight, { key: () => 'k' });
    const app = express().use(guard, (_, res) =>
      stop(
        res,
        setInterval(() => res.write('x'), 5),
      ),
    );
    leave((await get(await listen(app))).on('error', () => {}));
    await until(async () => expect((await inFlight.peek('k')).remaining).toBe(1));
  });
});
