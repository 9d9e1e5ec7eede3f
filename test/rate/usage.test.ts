import { describe, expect, test } from 'vitest';
import { memoryStore, takeAll } from '../../src/index.js';
import { createWorld, inParallel, inTurn } from '../support/world.js';

const MONTHLY = { limit: 10_000, window: 'calendar-month' };

describe('used', () => {
  test('is in every result, past the limit too', async () => {
    const limiter = createWorld().limiter(MONTHLY);
    const taken = await limiter.take('k', { cost: 1000 });
    const results = [
      taken,
      await taken.settle(12_000),
      await limiter.take('k'),
      (await takeAll([{ limiter, key: 'k' }])).quotas[0],
      await limiter.peek('k'),
      await limiter.adjust('k', -10_000),
      await limiter.adjust('k', -5000),
    ];
    expect(results.map(({ used }) => used)).toEqual([1000, 12_000, 12_000, 12_000, 12_000, 2000, 0]);
  });

  test('is known on an unlimited plan, and for a suspended caller', async () => {
    const world = createWorld();
    const takes = await inParallel(3, () => world.limiter(MONTHLY).take('k', { cost: 9000, limit: Infinity }));
    expect(takes.map(({ used }) => used).sort((a, b) => a - b)).toEqual([9000, 18_000, 27_000]);
    expect(await world.limiter(MONTHLY).take('k', { limit: 0 })).toMatchObject({ reason: 'rate', used: 27_000 });
  });

  test("does not let an outage admit a suspended caller, even under 'allow'", async () => {
    const down = { ...memoryStore(), read: () => Promise.reject(new Error('down')) };
    const limiter = createWorld(() => down).limiter({ onStoreError: 'allow' });
    expect(await limiter.take('k', { limit: 0 })).toMatchObject({ allowed: false, reason: 'rate' });
  });

  test("leaves out this instance's lease, and the takes that shared a write and came later", async () => {
    const limiter = createWorld().limiter({ lease: 10 });
    expect((await inTurn(6, () => limiter.take('k'))).map(({ used }) => used)).toEqual([1, 2, 3, 4, 5, 6]);
    const plain = createWorld().limiter();
    expect((await inParallel(4, () => plain.take('k'))).map(({ used }) => used)).toEqual([1, 2, 3, 4]);
  });
});

describe('a past resetsAt', () => {
  test.each([
    ['month', '2026-01-31T09:30Z', '2027-02-10T00:00Z', '2027-02-28T09:30Z'],
    ['month', '2026-01-31T09:30Z', '2027-02-28T09:30Z', '2027-03-31T09:30Z'],
    ['month', '2026-01-31T09:30Z', '2028-02-01T00:00Z', '2028-02-29T09:30Z'],
    ['month', '2026-12-15T00:00Z', '2026-12-15T00:00Z', '2027-01-15T00:00Z'],
    ['month', '2001-03-01T23:59Z', '2027-01-01T23:58Z', '2027-01-01T23:59Z'],
    ['day', '2026-03-01T22:00Z', '2027-01-02T21:59Z', '2027-01-02T22:00Z'],
    ['day', '2026-03-01T22:00Z', '2027-01-02T22:00Z', '2027-01-03T22:00Z'],
  ])('by the %s from %s is, at %s, %s', async (period, start, now, renewal) => {
    const limiter = createWorld().limiter({ window: `calendar-${period}`, now: () => Date.parse(now) });
    expect((await limiter.take('k', { resetsAt: new Date(start) })).resetAtMs).toBe(Date.parse(renewal));
  });

  test.each([
    ['2027-01-10T12:00Z', '2027-02-10T12:00Z'],
    ['2027-02-28T12:00Z', '2027-03-31T12:00Z'],
  ])('of %s begins the next period while a webhook is late, and that use stays until %s', async (...times) => {
    const [stale, renewed] = times.map((time) => ({ resetsAt: new Date(time) }));
    const world = Object.assign(createWorld(), { nowMs: stale.resetsAt - 3_600_000 });
    const limiter = world.limiter(MONTHLY);
    await limiter.take('k', { cost: 10_000, ...stale });
    world.pass(3660);
    expect(await limiter.take('k', { cost: 300, ...stale })).toMatchObject({ allowed: true, used: 300 });
    world.nowMs = renewed.resetsAt - 1;
    expect((await limiter.take('k', renewed)).used).toBe(301);
    world.pass(1);
    expect((await limiter.peek('k', renewed)).used).toBe(0);
  });
});
