import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, test } from 'vitest';
import { MIRROR_CAPACITY, Mirror } from '../../../src/store/resilient/mirror.js';
import { ALICE, attempt, createWorld, fail } from '../../support/world.js';

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');

function heapMiB() {
  collectGarbage();
  return process.memoryUsage().heapUsed / 2 ** 20;
}

test('stays at its maximum when one more key comes', () => {
  const mirror = new Mirror();
  for (let index = 0; index <= MIRROR_CAPACITY; index++) mirror.learn(`${index}`, { tokens: ['t'] }, 0);
  expect(mirror.size).toBe(MIRROR_CAPACITY);
});

test('300,000 keys in an outage take at most 20 MiB, and do not evict a lock', async () => {
  const down = () => Promise.reject(new Error('down'));
  const before = heapMiB();
  const lockout = createWorld(() => ({ read: down, write: down })).lockout({ onEvent: () => {} });
  await fail(lockout, 5);
  for (let index = 0; index < 300_000; index++) {
    await attempt(lockout, 'failure', { ...ALICE, resource: `${index}`.padStart(100, 'x') });
  }
  expect(heapMiB() - before).toBeLessThanOrEqual(20);
  expect((await lockout.begin(ALICE)).reason).toBe('locked');
}, 600_000);
