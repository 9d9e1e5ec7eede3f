import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, test } from 'vitest';
import { ALICE, createWorld, fail } from '../support/world.js';

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');

function heapMiB() {
  collectGarbage();
  return process.memoryUsage().heapUsed / 2 ** 20;
}

// Both tiers of the mirror are filled past their capacity: beyond it, more keys take no more memory.
test('in an outage, 10,000 locks and a spray of names take at most 20 MiB, and the spray evicts no lock', async () => {
  const down = () => Promise.reject(new Error('down'));
  const named = (index) => ({ ...ALICE, resource: `${index}`.padStart(100, 'x') });
  const before = heapMiB();
  const lockout = createWorld(() => ({ read: down, write: down })).lockout({ onEvent: () => {} });
  for (let index = 0; index < 25_000; index++) await fail(lockout, index <= 10_000 ? 5 : 1, named(index));
  expect(heapMiB() - before).toBeLessThanOrEqual(20);
  expect([await lockout.begin(named(0)), await lockout.begin(named(1))]).toMatchObject([
    { allowed: true },
    { reason: 'locked' },
  ]);
});
