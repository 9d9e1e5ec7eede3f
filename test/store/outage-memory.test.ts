import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, test } from 'vitest';
import { applyChange } from '../../src/index.js';
import { ALICE, countAllowed, createWorld, fail, inTurn, START_MS, times } from '../support/world.js';

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');

function heapMiB() {
  collectGarbage();
  return process.memoryUsage().heapUsed / 2 ** 20;
}

const down = () => Promise.reject(new Error('down'));
const named = (index) => ({ ...ALICE, resource: `${index}`.padStart(100, 'x') });
const lockoutInOutage = (rules) => createWorld(() => ({ read: down, write: down })).lockout({ rules, onEvent() {} });

// The mirror is filled past its capacity: beyond it, more keys take no more memory.
test('in an outage, 10,000 locks and a spray of names take at most 20 MiB, and the spray evicts no lock', async () => {
  const before = heapMiB();
  const lockout = lockoutInOutage();
  for (let index = 0; index < 35_000; index++) await fail(lockout, index < 10_000 ? 5 : 1, named(index));
  expect(heapMiB() - before).toBeLessThanOrEqual(20);
  expect(await lockout.begin(named(0))).toMatchObject({ reason: 'locked' });
});

test('so do counters of 99 failures each', async () => {
  const tokens = (index) => times(99, (count) => `${START_MS.toString(36)}.${index}-${count}-abcdef`);
  let index = 0;
  const write = async (_, change) => ({ applied: true, item: applyChange({ tokens: tokens(index).slice(1) }, change) });
  const before = heapMiB();
  const rules = { account: { by: 'resource', maxFailures: 100, mode: 'enforce' } };
  const lockout = createWorld(() => ({ write })).lockout({ rules, onEvent() {} });
  for (; index < 7000; index++) await lockout.begin(named(index));
  expect(heapMiB() - before).toBeLessThanOrEqual(20);
  expect(await lockout.begin(ALICE)).toMatchObject({ allowed: true });
});

test('a spray of junk names between guesses does not make an instance forget four failures', async () => {
  const lockout = lockoutInOutage();
  const guesses = await inTurn(5, async (round) => {
    const allowed = countAllowed(await fail(lockout, 4));
    for (let index = 0; index < 10_000; index++) await fail(lockout, 1, named(round * 10_000 + index));
    return allowed;
  });
  expect(guesses).toEqual([4, 1, 0, 0, 0]);
});
