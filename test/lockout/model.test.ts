import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ALICE, createWorld, times } from '../support/world.js';

const rule = fc.record({
  maxFailures: fc.integer({ min: 1, max: 4 }),
  window: fc.integer({ min: 20, max: 200 }),
  lockFor: fc.integer({ min: 20, max: 200 }),
});
const outcome = fc.constantFrom('failure', 'failure', 'failure', 'success', 'ignored');
const pause = fc.oneof(fc.constant(0), fc.nat(5), fc.nat(60), fc.nat(220));
const schedule = (step) => fc.array(step, { minLength: 20, maxLength: 60 });

function instancesOf(world, { maxFailures, window, lockFor }) {
  const rules = { pair: { by: 'resource+ip', maxFailures, window: `${window}s`, lockFor: `${lockFor}s` } };
  return times(3, () => world.lockout({ rules }));
}

/** The rule in plain words: a list of failure times and the end of a lock. */
function referenceModel({ maxFailures, window, lockFor }) {
  let failures = [];
  let lockedUntil = 0;
  return (now, result) => {
    if (now < lockedUntil) return { allowed: false, reason: 'locked', retryAfterSeconds: lockedUntil - now };
    failures = result === 'success' ? [] : failures.filter((time) => time > now - window);
    if (result === 'failure') failures.push(now);
    if (failures.length < maxFailures) return { allowed: true, attemptsRemaining: maxFailures - failures.length };
    failures = [];
    lockedUntil = now + lockFor;
    return { allowed: true, attemptsRemaining: 0, retryAfterSeconds: lockFor, rule: 'pair' };
  };
}

test('attempts one after another get exactly the answers of the reference model', async () => {
  const step = fc.record({ pause, outcome, instance: fc.nat(2) });
  const property = fc.asyncProperty(rule, schedule(step), async (options, steps) => {
    const world = createWorld();
    const instances = instancesOf(world, options);
    const model = referenceModel(options);
    for (const step of steps) {
      world.pass(step.pause);
      const { settle, rule: _, ...begun } = await instances[step.instance].begin(ALICE);
      expect({ ...begun, ...(await settle?.(step.outcome)) }).toEqual(model(world.nowMs / 1000, step.outcome));
    }
  });
  await fc.assert(property, { seed: 2, numRuns: 100 });
});
