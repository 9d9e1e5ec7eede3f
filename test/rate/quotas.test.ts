import { describe, expect, test, vi } from 'vitest';
import { LimiterError, livePolicy, memoryStore, takeAll } from '../../src/index.js';
import { POLICY_KEY } from '../../src/policy/document.js';
import { useDynamo } from '../support/dynamo.js';
import { jsonStore } from '../support/json-store.js';
import { countAllowed, createWorld, inTurn, times } from '../support/world.js';

const dynamo = useDynamo();
const remainingOf = async (limiter, key = 'k') => (await limiter.peek(key)).remaining;

describe.each([
  ['DynamoDB', () => createWorld(dynamo.store)],
  ["a store of the user's own", (store = jsonStore()) => createWorld(() => store)],
])('on %s', (_, newWorld) => {
  test('peek and a cost of 0 show the stored count, and spend nothing', async () => {
    const world = newWorld();
    const [one, other] = times(2, () => world.limiter());
    expect(await one.peek('k')).toMatchObject({ remaining: 100, limit: 100, degraded: false });
    await other.take('k', { cost: 100 });
    expect(await one.peek('k')).toMatchObject({ remaining: 0, resetSeconds: 61 });
    expect(await one.take('k', { cost: 0 })).toMatchObject({ allowed: true, remaining: 0 });
  });

  test('adjust may overdraw, and gives back the newest units and no more than were spent', async () => {
    const world = newWorld();
    await world.limiter().take('k', { cost: 40 });
    world.pass(30);
    expect(await world.limiter().adjust('k', 120)).toMatchObject({ remaining: 0, resetSeconds: 61 });
    expect(await world.limiter().take('k')).toMatchObject({ reason: 'rate', retryAfterSeconds: 61 });
    expect(await world.limiter().adjust('k', -130)).toMatchObject({ remaining: 70, resetSeconds: 31 });
    await world.limiter().adjust('k', -1000);
    expect(countAllowed(await inTurn(3, () => world.limiter().take('k', { cost: 50 })))).toBe(2);
  });

  test('reset reaches its own instance at once, and a warm one within 3 s', async () => {
    const world = newWorld();
    const [one, warm] = times(2, () => world.limiter({ limit: 1, window: '1h' }));
    for (const limiter of [one, warm]) await limiter.take('k');
    await one.reset('k');
    expect(await one.take('k', { cost: 0 })).toMatchObject({ remaining: 1 });
    world.pass(2);
    expect((await warm.take('k')).allowed).toBe(true);
  });

  test("a caller's own limit keeps the count when it changes", async () => {
    const limiter = newWorld().limiter({ limit: 5 });
    expect(await limiter.take('k', { cost: 30, limit: 500 })).toMatchObject({ limit: 500, remaining: 470 });
    expect(await limiter.take('k')).toMatchObject({ allowed: false, limit: 5 });
    expect(await limiter.peek('k', { limit: 40 })).toMatchObject({ limit: 40, remaining: 10 });
  });

  test.each([
    ['calendar-day', '2024-02-28T23:59:30Z', 86_400],
    ['calendar-month', '2024-02-29T23:59:30Z', 29 * 86_400],
    ['calendar-month', '2023-12-31T23:59:30Z', 31 * 86_400],
  ])('%s turns at midnight UTC after %s', async (window, time, windowSeconds) => {
    const world = Object.assign(newWorld(), { nowMs: Date.parse(time) });
    const take = (cost) => world.limiter({ window }).take('k', { cost });
    expect(await take(99)).toMatchObject({ remaining: 1, resetSeconds: 30, windowSeconds });
    expect(await take(2)).toMatchObject({ reason: 'rate', retryAfterSeconds: 30 });
    world.pass(30);
    expect(await take(100)).toMatchObject({ allowed: true, remaining: 0 });
  });

  test.each([1, 5])('a refusal of a joint decision charges none, with a lease of %i', async (lease) => {
    const world = newWorld();
    const user = world.limiter({ name: 'user', limit: 10, window: '1s', lease });
    const tenant = () => world.limiter({ name: 'tenant', limit: 3 });
    const decide = (id) =>
      takeAll([
        { limiter: tenant(), key: 'acme' },
        { limiter: user, key: id },
      ]);
    const decisions = await inTurn(8, () => decide('k'));
    expect(decisions[0].quotas).toMatchObject([
      { name: 'tenant', remaining: 2 },
      { name: 'user', remaining: 9 },
    ]);
    expect(decisions.at(-1)).toMatchObject({ allowed: false, rule: 'tenant', retryAfterSeconds: 61 });
    expect([countAllowed(decisions), await remainingOf(user)]).toEqual([3, 7]);
  });
});

test('a joint decision refuses a copy of a limiter, whose own methods it would bypass, and charges none', async () => {
  const real = createWorld().limiter();
  const copy = { ...real, take: (...args) => real.take(...args) };
  const deciding = takeAll([real, copy].map((limiter) => ({ limiter, key: 'k' })));
  await expect(deciding).rejects.toThrow(/or createRateLimiter\(\) itself/);
  expect(await remainingOf(real)).toBe(100);
});

test.each([
  ['a reset', (other) => other.reset('k'), undefined, 100],
  ['an overdraft', (other) => other.adjust('k', 500), undefined, 0],
  ['a lower limit', () => {}, 5, 0],
])("%s reaches a warm instance's lease for a month within 3 s", async (_, change, limit, admitted) => {
  const world = createWorld();
  const [warm, other] = times(2, () => world.limiter({ lease: 50, window: 'calendar-month' }));
  await inTurn(34, () => warm.take('k'));
  await change(other);
  world.pass(3);
  expect(countAllowed(await inTurn(150, () => warm.take('k', { limit })))).toBe(admitted);
});

test('a lease outlasts 10,000 other keys that spend nothing, and still knows its count', async () => {
  const limiter = createWorld().limiter({ limit: 1000, lease: 10, onEvent() {} });
  for (const cost of [900, 1]) await limiter.take('k', { cost });
  await inTurn(10_001, (index) => limiter.take(`other-${index}`, { cost: 0 }));
  expect(await limiter.take('k')).toMatchObject({ remaining: 98 });
  expect(await limiter.take('k', { cost: 98 })).toMatchObject({ allowed: true });
});

test("a long lease is checked by a read, and after a reset hands back nobody else's units", async () => {
  const world = createWorld();
  const [warm, other] = times(2, () => world.limiter({ lease: 50, window: 'calendar-month' }));
  await inTurn(34, () => warm.take('k'));
  await other.reset('k');
  await other.take('k', { cost: 40 });
  world.pass(3);
  expect(await warm.take('k')).toMatchObject({ remaining: 59 });
});

test('a refund that comes after its lease was renewed goes to the store', async () => {
  const world = createWorld();
  const leased = world.limiter({ lease: 10 });
  const table = memoryStore();
  async function write(...args) {
    world.pass(3);
    await leased.take('k');
    return table.write(...args);
  }
  const spent = { name: 'spent', limit: 7, window: '1h' };
  await world.limiter({ ...spent, store: table }).take('k');
  const slow = world.limiter({
    ...spent,
    store: { ...table, write: vi.fn(table.write).mockImplementationOnce(write) },
  });
  await takeAll([leased, slow].map((limiter) => ({ limiter, key: 'k', cost: 7 })));
  expect([await remainingOf(leased), await remainingOf(world.limiter())]).toEqual([99, 93]);
});

test('a joint refusal lists only the quotas that refused, and has the longest wait', async () => {
  const world = createWorld();
  const limiters = Object.entries({ '1s': 9, '1m': 1, '1h': 1, '1d': 9 }).map(([window, limit]) =>
    world.limiter({ name: window, window, limit }),
  );
  const [, refused] = await inTurn(2, () => takeAll(limiters.map((limiter) => ({ limiter, key: 'k' }))));
  expect(refused).toMatchObject({ rule: '1h', retryAfterSeconds: 3601, quotas: [{ name: '1m' }, { name: '1h' }] });
});

test("a calendar day's units count until midnight", async () => {
  const world = createWorld();
  world.nowMs = Date.UTC(2030, 0, 1, 1);
  await world.limiter({ window: 'calendar-day' }).take('k', { cost: 100 });
  world.pass(22 * 3600);
  expect(await world.limiter({ window: 'calendar-day' }).take('k')).toMatchObject({ retryAfterSeconds: 3600 });
});

test("an outage's units are still owed after a busy key turns them away", async () => {
  const table = memoryStore();
  const errors = [new LimiterError('ACCESS_DENIED', 'down'), ...times(4, () => new LimiterError('STORE_BUSY', 'hot'))];
  const write = (...args) => (errors.length > 0 ? Promise.reject(errors.shift()) : table.write(...args));
  const limiter = createWorld(() => ({ ...table, write })).limiter();
  const decisions = await inTurn(3, () => limiter.take('k', { cost: 10 }));
  expect(decisions).toMatchObject([{ allowed: true }, { reason: 'busy' }, { remaining: 80 }]);
});

test('costs settled afterwards keep the item small under a small limit', async () => {
  const world = createWorld(dynamo.store);
  await inTurn(60, () =>
    world
      .limiter({ limit: 10, window: '1d' })
      .adjust('k', 5)
      .then(() => world.pass(10)),
  );
  expect(JSON.stringify(await dynamo.items()).length).toBeLessThan(1000);
});

describe('in an outage', () => {
  async function down(onStoreError) {
    const world = createWorld(dynamo.store);
    const limiter = world.limiter({ onStoreError });
    await limiter.take('k', { cost: 10 });
    dynamo.proxy.fault = 'accessDenied';
    return { world, limiter };
  }

  test('peek and adjust answer from memory and say so, and the adjustment arrives later', async () => {
    const { world, limiter } = await down('fallback');
    expect(await limiter.peek('k')).toMatchObject({ remaining: 90, degraded: true, enforced: true });
    expect(await limiter.adjust('k', 5)).toMatchObject({ remaining: 85, degraded: true });
    dynamo.proxy.fault = undefined;
    world.pass(6);
    expect(await limiter.peek('k')).toMatchObject({ remaining: 85, degraded: false });
  });

  test("'allow' says that nothing is enforced, 'deny' throws, and a cost of 0 passes", async () => {
    const { world, limiter } = await down('deny');
    expect(await world.limiter({ onStoreError: 'allow' }).peek('k')).toMatchObject({ degraded: true, enforced: false });
    await expect(limiter.peek('k')).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' });
    await expect(limiter.adjust('k', 1)).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' });
    expect((await limiter.take('k', { cost: 0 })).allowed).toBe(true);
  });

  test('reset throws', async () => {
    await expect((await down('allow')).limiter.reset('k')).rejects.toMatchObject({ code: 'ACCESS_DENIED' });
  });
});

test.each([
  [(limiter) => limiter.adjust('k', 1.5), /^INVALID_COST: units is 1.5; give a whole number/],
  [(limiter) => limiter.adjust('k', '5'), /units is '5'/],
  [(limiter) => limiter.adjust('k', Number.NaN), /units is NaN/],
  [(limiter) => limiter.take('k', { limit: -1 }), /^INVALID_LIMIT: limit is -1; give a whole number from 0/],
  [(limiter) => limiter.peek('k', { limit: null }), /limit is null/],
  [(limiter) => limiter.reset(''), /^INVALID_KEY/],
])('bad number %# is a clear error, and changes nothing', async (call, message) => {
  await expect(call(createWorld(dynamo.store).limiter())).rejects.toThrow(message);
  expect(dynamo.proxy.calls).toEqual([]);
});

test('a shadow limiter passes a cost above its limit, and reports it', async () => {
  const world = createWorld();
  expect((await world.limiter({ mode: 'shadow' }).take('k', { cost: 101 })).allowed).toBe(true);
  expect(world.eventsOf('would-refuse')).toHaveLength(1);
});

test('a capital M is refused with both meanings, and a stored policy that has one still opens', async () => {
  const world = createWorld();
  expect(() => world.limiter({ window: '1M' })).toThrow(/'1M'; .*'1m' for a minute, or 'calendar-month' for a month/);
  expect(() => world.inFlight({ maxHold: '3 M' })).toThrow(/minutes or months/);
  await world.store().write(POLICY_KEY, { kind: 'publish', policy: '{"api":{"window":"3M"}}', version: 1 });
  expect((await world.limiter({ policy: livePolicy() }).take('k')).windowSeconds).toBe(180);
});

test('an unknown option is warned of once', async () => {
  const world = createWorld();
  const limiter = world.limiter();
  await inTurn(2, () => limiter.take('k', { costs: 5 }));
  expect(world.eventsOf('misconfigured')).toMatchObject([
    { code: 'UNKNOWN_OPTION', message: expect.stringContaining("'costs'") },
  ]);
});
