import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, test } from 'vitest';
import { ALICE, attempt, createWorld, fail } from '../support/world.js';

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');

function heapMiB() {
  collectGarbage();
  return process.memoryUsage().heapUsed / 2 ** 20;
}

// Three times the mirror's capacity: beyond it, more keys take no more memory.
test('30,000 keys in an outage take at most 20 MiB, and do not evict a lock', async () => {
  const down = () => Promise.reject(new Error('down'));
  const before = heapMiB();
  const lockout = createWorld(() => ({ read: down, write: down })).lockout({ onEvent: () => {} });
  await fail(lockout, 5);
  for (let index = 0; index < 30_000; index++) {
    await attempt(lockout, 'failure', { ...ALICE, resource: `${index}`.padStart(100, 'x') });
  }
  expect(heapMiB() - before).toBeLessThanOrEqual(20);
  expect((await lockout.begin(ALICE)).reason).toBe('locked');
});
