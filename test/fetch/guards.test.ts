// What only the fetch front end has. The shared cases are in test/http.
import { Hono } from 'hono';
import { expect, test, vi } from 'vitest';
import { byStatus, lockoutGuard, rateLimitGuard } from '../../src/fetch/index.js';
import { createWorld, inParallel, inTurn } from '../support/world.js';

const FROM = { ip: '203.0.113.7' };
const post = () => new Request('http://app/login', { method: 'POST', body: '{"username":"alice"}' });
const resource = async (request) => (await request.json()).username;

test("outcome can read the response's body, and the client still gets it", async () => {
  const outcome = async ({ response }) => ((await response.json()).ok ? 'success' : 'failure');
  const guard = lockoutGuard(createWorld().lockout(), { resource, outcome });
  const bodies = await inTurn(6, async () => (await guard(post(), () => Response.json({ ok: false }), FROM)).json());
  expect(bodies.slice(4)).toMatchObject([{ ok: false }, { reason: 'locked' }]);
});

test.each([
  [new Error('no'), 5],
  [Object.assign(new Error('down'), { status: 503 }), 0],
])('a handler that throws %s five times leaves %i failures, and the error goes on', async (error, failures) => {
  const lockout = createWorld().lockout();
  const guard = lockoutGuard(lockout, { resource, outcome: byStatus({ success: [200], ignored: [503] }) });
  await inTurn(5, () => expect(guard(post(), () => Promise.reject(error), FROM)).rejects.toBe(error));
  expect((await lockout.inspect({ resource: 'alice' })).counters[0]?.failures ?? 0).toBe(failures);
});

test('a response with immutable headers gets the limits, and a Request that is served again is charged again', async () => {
  const guard = rateLimitGuard(createWorld().limiter({ limit: 4 }));
  const request = new Request('http://app/');
  const serve = () => guard(request, () => Response.redirect('http://app/next'), FROM);
  const replies = [...(await inParallel(3, serve)), ...(await inTurn(2, serve))];
  expect(replies.map(({ status }) => status)).toEqual([302, 302, 302, 302, 429]);
  expect(replies[3].headers.get('RateLimit')).toContain('r=0');
});

test('with only an ip, no forwarded entry is taken for the peer', async () => {
  const guard = rateLimitGuard(createWorld().limiter({ limit: 1 }), { address: { trustedHops: 1 } });
  const forged = (index) =>
    new Request('http://app/', { headers: { 'X-Forwarded-For': `1.2.3.${index}, 10.0.0.5, 192.0.2.1` } });
  const replies = await inTurn(2, (index) => guard(forged(index), () => new Response(), { ip: '10.0.0.5' }));
  expect(replies.map(({ status }) => status)).toEqual([200, 429]);
});

test('a body that was read before the guard is reported with the remedy', async () => {
  const [world, request] = [createWorld(), post()];
  await request.text();
  await lockoutGuard(world.lockout(), { resource, outcome: () => 'failure' })(request, () => new Response(), FROM);
  expect(world.eventsOf('callback-failed')[0].message).toMatch(/put the guard before whatever reads the body/);
});

test('a guard that reads no body copies none', async () => {
  const request = post();
  const clone = vi.spyOn(request, 'clone');
  const guard = rateLimitGuard(createWorld().limiter(), { key: ({ headers }) => headers.get('X-Tenant') });
  const response = await guard(request, async () => new Response(await request.text()), FROM);
  expect([await response.text(), clone.mock.calls]).toEqual(['{"username":"alice"}', []]);
});

test('inside Hono, the guards lock and list their limits', async () => {
  const world = createWorld();
  const guards = [
    rateLimitGuard(world.limiter()),
    lockoutGuard(world.lockout(), { resource, outcome: byStatus({ success: [200] }) }),
  ];
  const app = new Hono();
  for (const guard of guards) {
    app.use(async (c, next) => {
      c.res = await guard(c.req.raw, () => next().then(() => c.res), FROM);
    });
  }
  app.post('/login', async (c) => c.json(await c.req.json(), 401));
  const replies = await inTurn(6, () => app.request(post()));
  expect(replies.slice(4).map(({ status, headers }) => [status, headers.has('RateLimit')])).toEqual([
    [401, true],
    [429, true],
  ]);
});
