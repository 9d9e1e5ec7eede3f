import { describe, expect, test } from 'vitest';
import { takeAll } from '../../src/index.js';
import { useDynamo } from '../support/dynamo.js';
import { jsonStore } from '../support/json-store.js';
import { ALICE, countAllowed, createWorld, inParallel, inTurn } from '../support/world.js';

const dynamo = useDynamo();
const DAY_SECONDS = 86_400;
const MONTHLY = { limit: 10_000, window: 'calendar-month' };

describe.each([
  ['DynamoDB', () => createWorld(dynamo.store)],
  ["a store of the user's own", (store = jsonStore()) => createWorld(() => store)],
])('on %s', (_, newWorld) => {
  const remainingIn = async (world, options, plan) => (await world.limiter(options).peek('k', plan)).remaining;

  describe('settle', () => {
    test.each([
      [8000, 3200, 6800],
      [8000, 0, 10_000],
      [100, 9000, 1000],
      [0, 500, 9500],
    ])('an estimate of %i that is settled at %i leaves %i, once', async (cost, final, remaining) => {
      const world = newWorld();
      const { settle } = await world.limiter(MONTHLY).take('k', { cost });
      await expect(settle(-1)).rejects.toThrow(/^INVALID_COST: cost is -1/);
      expect([await settle(final), await settle(1)]).toMatchObject(Array(2).fill({ remaining, degraded: false }));
      expect(await remainingIn(world, MONTHLY)).toBe(remaining);
    });

    test.each([100, 9000])("December's take, settled at %i, leaves January alone", async (final) => {
      const world = newWorld();
      world.nowMs = Date.UTC(2025, 11, 31, 23, 59, 59);
      const december = await world.limiter(MONTHLY).take('k', { cost: 8000 });
      world.pass(2);
      await world.limiter(MONTHLY).take('k', { cost: 5000 });
      await december.settle(final);
      expect(await remainingIn(world, MONTHLY)).toBe(5000);
    });

    test('a refund comes off its own slice of a sliding window', async () => {
      const world = newWorld();
      const first = await world.limiter().take('k', { cost: 50 });
      world.pass(55);
      await world.limiter().take('k', { cost: 50 });
      await first.settle(0);
      world.pass(10);
      expect(await remainingIn(world)).toBe(50);
    });

    test.each([1, 16])('after a reset it gives back nothing of %i later takes', async (count) => {
      const limiter = newWorld().limiter();
      const last = await limiter.take('k', { cost: 30 });
      await limiter.reset('k');
      await inTurn(count, () => limiter.take('k', { cost: 2 }));
      expect((await last.settle(0)).remaining).toBe(100 - 2 * count);
    });

    test('a crowd of takes and settlements comes to the exact sum', async () => {
      const world = newWorld();
      await inParallel(60, async (index) => {
        const taken = await world.limiter(MONTHLY).take('k', { cost: 100 });
        await taken.settle(index % 2 ? 10 : 150);
      });
      expect(await remainingIn(world, MONTHLY)).toBe(10_000 - 30 * 160);
    });

    test('works under a lease', async () => {
      const world = newWorld();
      const limiter = world.limiter({ ...MONTHLY, lease: 100 });
      await inTurn(40, async () => {
        await (await limiter.take('k', { cost: 10 })).settle(4);
        world.pass(1);
      });
      expect((await limiter.peek('k')).remaining).toBe(10_000 - 160);
    });

    test('each part of a takeAll is settled apart, in shadow mode too', async () => {
      const world = newWorld();
      const limiters = [world.limiter({ name: 'a' }), world.limiter({ name: 'b', mode: 'shadow' })];
      const { parts } = await takeAll(limiters.map((limiter) => ({ limiter, key: 'k', cost: 50 })));
      expect([await parts[0].settle(1), await parts[1].settle(2)]).toMatchObject([
        { remaining: 99 },
        { remaining: 98 },
      ]);
    });
  });

  describe('plans', () => {
    test("a period of the caller's own outlasts the calendar's, and then starts afresh", async () => {
      const world = newWorld();
      const take = (resetsAt) => world.limiter({ window: 'calendar-day' }).take('k', { cost: 60, resetsAt });
      const weekEnd = world.nowMs + 7 * DAY_SECONDS * 1000;
      await take(weekEnd);
      world.pass(6 * DAY_SECONDS);
      expect(await take(new Date(weekEnd))).toMatchObject({ retryAfterSeconds: DAY_SECONDS, resetAtMs: weekEnd });
      world.pass(DAY_SECONDS);
      expect(await take(weekEnd + 7 * DAY_SECONDS * 1000)).toMatchObject({ allowed: true, remaining: 40 });
    });

    test.each([5, 15])('units count until their own end when the date moves from day 10 to day %i', async (day) => {
      const world = newWorld();
      const startMs = world.nowMs;
      const until = (end) => ({ resetsAt: startMs + end * DAY_SECONDS * 1000 });
      await world.limiter(MONTHLY).take('k', { cost: 4000, ...until(10) });
      expect(await remainingIn(world, MONTHLY, until(day))).toBe(6000);
      expect(await remainingIn(world, MONTHLY)).toBe(6000);
      world.pass(10 * DAY_SECONDS);
      expect(await remainingIn(world, MONTHLY, until(35))).toBe(10_000);
    });

    test('a negative adjustment reaches units that were taken under a later date', async () => {
      const world = newWorld();
      const until = (day) => ({ resetsAt: world.nowMs + day * DAY_SECONDS * 1000 });
      const limiter = world.limiter(MONTHLY);
      await limiter.take('k', { cost: 8000, ...until(40) });
      expect((await limiter.adjust('k', -3000, until(10))).remaining).toBe(5000);
      expect((await limiter.adjust('k', -1000)).remaining).toBe(6000);
    });

    test("a caller's own period counts when it ends with the calendar's next one", async () => {
      const world = newWorld();
      world.nowMs = Date.UTC(2025, 11, 20);
      await world.limiter(MONTHLY).take('k', { cost: 4000, resetsAt: Date.UTC(2026, 1, 1) });
      expect(await remainingIn(world, MONTHLY)).toBe(6000);
    });

    test('0 refuses everything, and Infinity counts but refuses nothing', async () => {
      const world = newWorld();
      const limiter = world.limiter();
      for (const cost of [0, 1, 500]) {
        expect(await limiter.take('k', { limit: 0, cost })).toMatchObject({ reason: 'rate', limit: 0, remaining: 0 });
      }
      expect(countAllowed(await inTurn(3, () => limiter.take('k', { limit: Infinity, cost: 500 })))).toBe(3);
      expect(await remainingIn(world, {}, { limit: 2000 })).toBe(500);
    });
  });

  describe('a concurrency limiter', () => {
    test('gives three slots to twenty instances, and a release is seen at once', async () => {
      const world = newWorld();
      const refused = world.inFlight();
      const slots = await inParallel(20, () => world.inFlight().take('k'));
      expect(countAllowed(slots)).toBe(3);
      expect(await refused.take('k')).toMatchObject({ reason: 'busy', rule: 'work', retryAfterSeconds: 1 });
      const { release } = slots.find(({ allowed }) => allowed);
      await release();
      expect((await refused.take('k')).allowed).toBe(true);
      await release();
      expect((await refused.take('k')).allowed).toBe(false);
    });

    test("frees a crashed holder's slot after maxHold, and its late release frees no other", async () => {
      const world = newWorld();
      const take = () => world.inFlight({ limit: 1 }).take('k');
      const crashed = await take();
      world.pass(29);
      expect((await take()).allowed).toBe(false);
      world.pass(1);
      expect((await take()).allowed).toBe(true);
      await crashed.release();
      expect((await take()).allowed).toBe(false);
    });

    test('in takeAll, a refusal by either kind takes nothing from the other', async () => {
      const world = newWorld();
      const [inFlight, limiter] = [world.inFlight({ limit: 1 }), world.limiter({ limit: 1 })];
      const both = () => takeAll([inFlight, limiter].map((one) => ({ limiter: one, key: 'k' })));
      const held = await inFlight.take('k');
      expect([(await both()).reason, (await limiter.peek('k')).remaining]).toEqual(['busy', 1]);
      await held.release();
      await (await both()).release();
      const cold = takeAll([inFlight, world.limiter({ limit: 1 })].map((one) => ({ limiter: one, key: 'k' })));
      expect([(await cold).reason, (await inFlight.peek('k')).remaining]).toEqual(['rate', 1]);
    });

    test('is left alone by an unlock of a lockout with its name, as a rate limiter is', async () => {
      const world = newWorld();
      const limiters = [world.inFlight({ name: 'login' }), world.limiter({ name: 'login' })];
      await takeAll(limiters.map((limiter) => ({ limiter, key: { ip: ALICE.ip } })));
      await world.lockout().unlock({ ip: ALICE.ip });
      expect(await inTurn(2, async (index) => (await limiters[index].peek({ ip: ALICE.ip })).remaining)).toEqual([
        2, 99,
      ]);
    });
  });
});

test.each([
  [() => 0, MONTHLY, /in 1970/],
  [(nowMs) => new Date(nowMs / 1000), MONTHLY, /looks like seconds/],
  [(nowMs) => nowMs / 1000 + 60, MONTHLY, /looks like seconds/],
  [(nowMs) => nowMs * 1000, MONTHLY, /over 400 days/],
  [() => '2030-01-01', MONTHLY, /'2030-01-01'; give a valid Date/],
  [() => new Date('never'), MONTHLY, /give a valid Date/],
  [(nowMs) => nowMs + 1000, {}, /the window slides/],
])('the resetsAt %s is refused', async (resetsAt, options, message) => {
  const world = createWorld();
  await expect(world.limiter(options).take('k', { resetsAt: resetsAt(world.nowMs) })).rejects.toThrow(message);
});

test('a resetsAt that keeps moving is warned of', async () => {
  const world = createWorld();
  const limiter = world.limiter(MONTHLY);
  await inTurn(25, (index) => limiter.take('k', { resetsAt: world.nowMs + 60_000 + index }));
  expect(world.eventsOf('misconfigured')).toMatchObject([{ code: 'RESETS_AT_MOVES' }]);
});

test('a concurrency limiter follows plans and shadow mode', async () => {
  const world = createWorld();
  const admitted = async (limiter, limit) => countAllowed(await inTurn(5, () => limiter.take(`${limit}`, { limit })));
  expect(await inTurn(3, (index) => admitted(world.inFlight(), [0, 4, Infinity][index]))).toEqual([0, 4, 5]);
  expect([await admitted(world.inFlight({ mode: 'shadow' })), world.eventsOf('would-refuse').length]).toEqual([5, 2]);
});

describe('while the store is down', () => {
  function breakable() {
    const store = jsonStore();
    const state = { isDown: false };
    const failing =
      (call) =>
      (...args) =>
        state.isDown ? Promise.reject(new Error('down')) : call(...args);
    return { state, world: createWorld(() => ({ ...store, read: failing(store.read), write: failing(store.write) })) };
  }

  test.each([3200, 9000])('settle(%i) says so, never throws, and is stored later', async (final) => {
    const { state, world } = breakable();
    const limiter = world.limiter({ ...MONTHLY, onStoreError: 'deny' });
    const taken = await limiter.take('k', { cost: 8000 });
    state.isDown = true;
    expect((await taken.settle(final)).degraded).toBe(true);
    state.isDown = false;
    world.pass(6);
    expect((await limiter.peek('k')).remaining).toBe(10_000 - final);
  });

  test.each([
    ['fallback', 3],
    ['allow', 5],
    ['deny', 0],
  ])('onStoreError %s gives %i of five slots, and takes them back', async (onStoreError, count) => {
    const { state, world } = breakable();
    const inFlight = world.inFlight({ onStoreError });
    state.isDown = true;
    await inTurn(2, async () => {
      const slots = await inTurn(5, () => inFlight.take('k'));
      expect(countAllowed(slots)).toBe(count);
      await Promise.all(slots.map((slot) => slot.release?.()));
    });
  });
});
