// Faults of a busy process that only the real SDK shows.
import crypto from 'node:crypto';
import { syncBuiltinESMExports } from 'node:module';
import { expect, onTestFinished, test, vi } from 'vitest';
import { useDynamo } from '../support/dynamo.js';
import { ALICE, attempt, countAllowed, createWorld, fail, inParallel, inTurn } from '../support/world.js';

const dynamo = useDynamo();
const isProbe = ({ input }) => input.Key.sk.S === 'probe';

/** A warm instance that has not seen the lock, with a deadline that a probe meets on a slow machine too. */
async function instanceBesideLock() {
  const store = dynamo.store();
  const world = createWorld(() => store);
  await fail(world.lockout(), 5);
  const lockout = world.lockout();
  await attempt(lockout, 'ignored', { ...ALICE, resource: 'other' });
  store.timeoutMs = 4000;
  return { world, lockout };
}

test('attempts on a key that hangs leave the probe a socket', async () => {
  const { world, lockout } = await instanceBesideLock();
  dynamo.proxy.fault = (call) => !isProbe(call) && 'hang';
  const results = await inParallel(60, () => attempt(lockout, 'failure'));
  expect(new Set(results.map(({ reason }) => reason))).toEqual(new Set(['busy']));
  expect(world.eventsOf('degraded')).toEqual([]);
});

test('a probe is one call, with no read after it', async () => {
  const { lockout } = await instanceBesideLock();
  dynamo.proxy.fault = (call) => !(isProbe(call) && call.action === 'UpdateItem') && 'hang';
  expect(await attempt(lockout, 'failure')).toMatchObject({ reason: 'busy' });
  expect(dynamo.proxy.calls.filter(isProbe)).toHaveLength(1);
});

test('a thousand takes, each settled, are exact in a few writes', async () => {
  const limiter = createWorld(dynamo.store).limiter({ limit: 64_000, window: 'calendar-month' });
  const taken = await inParallel(1000, () => limiter.take('k', { cost: 100 }));
  await Promise.all(taken.map((one, index) => one.settle?.(index % 2 ? 10 : 150)));
  expect([countAllowed(taken), (await limiter.peek('k')).remaining]).toEqual([640, 64_000 - 320 * 160]);
  expect(dynamo.proxy.calls.filter(({ action }) => action === 'UpdateItem')).toHaveLength(3);
});

test('instances that were restored from one snapshot, with the same cached UUIDs, are told apart', async () => {
  const uuids = vi.spyOn(crypto, 'randomUUID').mockReturnValue('00000000-0000-4000-8000-000000000000');
  syncBuiltinESMExports();
  onTestFinished(() => {
    uuids.mockRestore();
    syncBuiltinESMExports();
  });
  const world = createWorld(dynamo.store);
  expect(countAllowed(await inTurn(20, () => world.limiter({ limit: 5 }).take('k')))).toBe(5);
  expect(countAllowed(await inTurn(20, () => attempt(world.lockout(), 'failure')))).toBe(5);
});
