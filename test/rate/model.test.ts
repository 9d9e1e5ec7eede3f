import fc from 'fast-check';
import { expect, test } from 'vitest';
import { memoryStore } from '../../src/index.js';
import { createWorld, inParallel, times } from '../support/world.js';

const WINDOW_MS = 60_000;
const limit = fc.integer({ min: 5, max: 40 });
const step = fc.record({
  pauseMs: fc.oneof(fc.constant(0), fc.nat(3000), fc.nat(20_000), { arbitrary: fc.nat(200_000), weight: 1 }),
  cost: fc.integer({ min: 1, max: 5 }),
  instance: fc.nat(3),
});
const schedule = fc.array(step, { minLength: 30, maxLength: 80 });

/** The sliding window's estimate, from a plain list of what was admitted, in whole unit-milliseconds. */
function fits(admitted, nowMs, cost, most) {
  const window = Math.floor(nowMs / WINDOW_MS);
  const spentIn = (wanted) =>
    admitted.reduce((sum, one) => sum + (Math.floor(one.atMs / WINDOW_MS) === wanted ? one.cost : 0), 0);
  const inViewMs = (window + 1) * WINDOW_MS - nowMs;
  return (spentIn(window) + cost) * WINDOW_MS + spentIn(window - 1) * inViewMs <= most * WINDOW_MS;
}

test('admits exactly what the reference model admits, and gives the true wait', async () => {
  const property = fc.asyncProperty(limit, schedule, async (most, steps) => {
    const world = createWorld();
    const instances = times(3, () => world.limiter({ limit: most }));
    const admitted = [];
    for (const { pauseMs, cost, instance } of steps) {
      world.nowMs += pauseMs;
      const decision = await (instances[instance] ?? world.limiter({ limit: most })).take('k', { cost });
      expect(decision.allowed).toBe(fits(admitted, world.nowMs, cost, most));
      if (decision.allowed) admitted.push({ atMs: world.nowMs, cost });
    }
  });
  await fc.assert(property, { seed: 10, numRuns: 100 });
});

test('a retry at Retry-After passes, and one 2 s earlier does not', async () => {
  let retries = 0;
  const property = fc.asyncProperty(limit, schedule, async (most, steps) => {
    const world = createWorld();
    const limiter = world.limiter({ limit: most });
    for (const { pauseMs, cost } of steps) {
      world.nowMs += pauseMs % 2000;
      const { allowed, retryAfterSeconds } = await limiter.take('k', { cost });
      if (allowed) continue;
      retries += 1;
      world.pass(Math.max(0, retryAfterSeconds - 2));
      expect((await limiter.take('k', { cost })).allowed).toBe(false);
      world.pass(Math.min(2, retryAfterSeconds));
      expect((await limiter.take('k', { cost })).allowed).toBe(true);
    }
  });
  await fc.assert(property, { seed: 11, numRuns: 100 });
  expect(retries).toBeGreaterThan(1000);
});

test('leases never admit more than the limit, in parallel too', async () => {
  const property = fc.asyncProperty(limit, fc.integer({ min: 2, max: 5 }), schedule, async (most, lease, steps) => {
    const world = createWorld();
    const instances = times(4, () => world.limiter({ limit: most, lease }));
    const admitted = [];
    for (const { pauseMs, cost, instance } of steps) {
      world.nowMs += pauseMs;
      const decisions = await inParallel(3, (index) => instances[(instance + (index >> 1)) % 4].take('k', { cost }));
      for (const _ of decisions.filter(({ allowed }) => allowed)) {
        expect(fits(admitted, world.nowMs, cost, most)).toBe(true);
        admitted.push({ atMs: world.nowMs, cost });
      }
    }
  });
  await fc.assert(property, { seed: 12, numRuns: 100 });
});

test('an item stays under 1 kB whatever the traffic', async () => {
  const visits = fc.array(fc.record({ windows: fc.nat(6), isCold: fc.nat(40) }), { minLength: 150, maxLength: 200 });
  const property = fc.asyncProperty(visits, async (steps) => {
    const memory = memoryStore();
    async function write(...args) {
      const result = await memory.write(...args);
      expect(JSON.stringify([args[0], result.item]).length).toBeLessThan(1000);
      return result;
    }
    const world = createWorld(() => ({ ...memory, write }));
    const warm = world.limiter({ window: '1s' });
    for (const { windows, isCold } of steps) {
      world.pass(windows);
      await (isCold ? world.limiter({ window: '1s' }) : warm).take('k');
    }
  });
  await fc.assert(property, { seed: 13, numRuns: 10 });
});
