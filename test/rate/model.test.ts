import fc from 'fast-check';
import { expect, test } from 'vitest';
import { createWorld, times } from '../support/world.js';

const WINDOW_MS = 60_000;
const step = fc.record({
  pauseMs: fc.oneof(fc.constant(0), fc.nat(3000), fc.nat(20_000), fc.nat(100_000)),
  cost: fc.integer({ min: 1, max: 5 }),
  instance: fc.nat(3),
});

/** The true sliding log: how long until `cost` fits beside all that was admitted. */
function trueWaitMs(admitted, nowMs, cost, limit) {
  const fitsAt = (ms) => admitted.reduce((sum, one) => sum + (one.atMs + WINDOW_MS > ms ? one.cost : 0), cost) <= limit;
  return [nowMs, ...admitted.map(({ atMs }) => atMs + WINDOW_MS)].find((ms) => ms >= nowMs && fitsAt(ms)) - nowMs;
}

test('admits nothing that a true log would refuse, and its waits are never early and at most a slice late', async () => {
  let refusals = 0;
  const schedule = fc.array(step, { minLength: 30, maxLength: 80 });
  const property = fc.asyncProperty(fc.integer({ min: 5, max: 30 }), schedule, async (limit, steps) => {
    const world = createWorld();
    const instances = times(3, () => world.limiter({ limit }));
    const admitted = [];
    for (const { pauseMs, cost, instance } of steps) {
      world.nowMs += pauseMs;
      const take = () => (instances[instance] ?? world.limiter({ limit })).take('k', { cost });
      const { allowed, retryAfterSeconds } = await take();
      if (!allowed) {
        refusals += 1;
        const lateSeconds = retryAfterSeconds - Math.ceil(trueWaitMs(admitted, world.nowMs, cost, limit) / 1000);
        expect(lateSeconds).toBeGreaterThanOrEqual(0);
        expect(lateSeconds).toBeLessThanOrEqual(limit <= 20 ? 1 : 3);
        world.pass(retryAfterSeconds);
        expect((await take()).allowed).toBe(true);
      }
      expect(trueWaitMs(admitted, world.nowMs, cost, limit)).toBe(0);
      admitted.push({ atMs: world.nowMs, cost });
    }
  });
  await fc.assert(property, { seed: 10, numRuns: 80 });
  expect(refusals).toBeGreaterThan(300);
});
