// What only the Hono front end has. The shared cases are in test/http.
import { Hono } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import { setCookie } from 'hono/cookie';
import { Hono as OldestHono } from 'hono-oldest';
import { expect, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { byStatus, lockoutGuard, rateLimitGuard } from '../../src/hono/index.js';
import { ALICE, createWorld, inTurn } from '../support/world.js';

const address = () => ALICE.ip;
const outcome = byStatus({ success: [200] });
const resource = async (c) => (await c.req.json()).username;
const post = (app, body = '{"username":"alice"}') => app.request('/', { method: 'POST', body });

test('bodyLimit after the guards gets the body, and changes nothing for them', async () => {
  const world = createWorld();
  const limiter = world.limiter();
  const guard = lockoutGuard(world.lockout(), { resource, outcome, address });
  const limit = () => rateLimitGuard(limiter, { address });
  const app = new Hono().post('/', limit(), guard, bodyLimit({ maxSize: 50 }), limit(), async (c) =>
    c.json({ ...(await c.req.json()), ...(await guard.settle(c, 'failure')) }, 401),
  );
  expect(await (await post(app)).json()).toEqual({ username: 'alice', attemptsRemaining: 4 });
  expect((await limiter.peek({ ip: ALICE.ip })).remaining).toBe(99);
  expect((await post(app, JSON.stringify({ username: 'a'.repeat(60) }))).status).toBe(413);
});

test('the body can be read before the guard, and raw after it', async () => {
  const guard = lockoutGuard(createWorld().lockout(), { resource, outcome, address });
  const before = new Hono().post(
    '/',
    (c, next) => c.req.json().then(next),
    guard,
    (c) => c.text('in'),
  );
  const after = new Hono().post('/', guard, async (c) => c.text(await c.req.raw.text()));
  expect([await (await post(before)).text(), await (await post(after)).text()]).toEqual(['in', '{"username":"alice"}']);
});

test("a refusal keeps outer middleware's headers and cookies", async () => {
  const app = new Hono().use((c, next) => {
    c.header('X-Own', '1');
    setCookie(c, 'seen', '1');
    return next();
  });
  app.use(rateLimitGuard(createWorld().limiter({ limit: 1 }), { address })).post('/', (c) => c.text(''));
  const [, { status, headers }] = await inTurn(2, () => post(app));
  expect([status, headers.get('X-Own'), headers.getSetCookie()]).toEqual([429, '1', ['seen=1; Path=/']]);
  expect(headers.get('Content-Type')).toBe('application/problem+json');
});

test('a handler that gives no response has not succeeded', async () => {
  const guard = lockoutGuard(createWorld().lockout(), { resource, outcome, address });
  const app = new Hono().onError((_, c) => c.text('', 500)).post('/', guard, () => {});
  expect((await inTurn(6, () => post(app))).map(({ status }) => status).slice(4)).toEqual([500, 429]);
});

test('a multipart form that repeats the name is refused', async () => {
  const first = async (c) => (await c.req.formData()).get('username');
  const guard = lockoutGuard(createWorld().lockout(), { resource: first, outcome, address });
  const form = new FormData();
  for (const name of ['junk', 'ann']) form.append('username', name);
  expect((await post(new Hono().post('/', guard), form)).status).toBe(400);
});

const inSubApp = (App) => (guarded) => new App().route('/api', new App().route('/v1', guarded(new App())));

test('the range of Hono begins at the version that is tested', () => {
  expect(manifest.devDependencies['hono-oldest']).toBe(`npm:hono@${manifest.peerDependencies.hono.slice(1)}`);
});

test.each([
  ['a base path', (guarded) => guarded(new Hono().basePath('/api/:version'))],
  ['a sub-app', inSubApp(Hono)],
  ['a sub-app of the oldest Hono that is supported', inSubApp(OldestHono)],
])('a route is found under %s', async (_, build) => {
  const guard = lockoutGuard(createWorld().lockout(), { route: 'POST /login', resource: () => 'a', outcome, address });
  const app = build((inner) => inner.use(guard).post('/login', (c) => c.text('', 401)));
  const replies = await inTurn(6, () => app.request('/api/v1/login', { method: 'POST' }));
  expect(replies.at(-1).status).toBe(429);
});

test('a request that meets the same guards twice counts once', async () => {
  const world = createWorld();
  const limiter = world.limiter();
  const guards = [
    rateLimitGuard([limiter, world.inFlight({ limit: 1 })], { address }),
    lockoutGuard(world.lockout(), { resource, outcome, address }),
  ];
  const app = new Hono().use('/', ...guards).post('/*', ...guards, (c) => c.text('', 401));
  const replies = await inTurn(5, () => post(app));
  expect(replies.map(({ status }) => status)).toEqual([401, 401, 401, 401, 401]);
  expect((await limiter.peek({ ip: ALICE.ip })).remaining).toBe(95);
});

test('a field that is only a part of the resource may not have two values either', async () => {
  const inShop = async (c) => `shop:${(await c.req.formData()).get('email')}`;
  const app = new Hono().post('/', lockoutGuard(createWorld().lockout(), { resource: inShop, outcome, address }));
  expect((await post(app, new URLSearchParams('email=junk&email=ann'))).status).toBe(400);
});

test('JSON that holds something like repeated fields is neither refused nor a way round the check', async () => {
  const name = async (c) => `${c.req.query('shop')}:${(await c.req.json().catch(() => ({}))).user}`;
  const guard = lockoutGuard(createWorld().lockout(), { resource: name, outcome, address });
  const app = new Hono().post('/', guard, (c) => c.text(''));
  const init = { method: 'POST', body: JSON.stringify({ user: 'ann', next: '/?q=1&tag=a&tag=b' }) };
  expect((await app.request('/?shop=acme', init)).status).toBe(200);
  expect((await app.request('/?shop=junk&shop=acme', init)).status).toBe(400);
});

test('a guard counts once where one app hands the request to another', async () => {
  const guard = rateLimitGuard(createWorld().inFlight({ limit: 1 }), { address });
  const inner = new Hono().use(guard).get('/', (c) => c.text(''));
  const outer = new Hono().use(guard).get('/', (c) => inner.fetch(c.req.raw, c.env));
  expect((await outer.request('/')).status).toBe(200);
});
