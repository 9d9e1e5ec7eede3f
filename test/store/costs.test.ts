// What the common jobs ask of the store. The benchmark has the same beside the peer.
import { expect, test } from 'vitest';
import { memoryStore, recommendedRules, takeAll } from '../../src/index.js';
import { ALICE, attempt, countAllowed, createWorld, fail, inParallel, inTurn } from '../support/world.js';

/** Calls that start in one turn of the event loop are one round trip. */
function countingWorld() {
  const memory = memoryStore();
  let counts = { read: 0, write: 0, trips: 0 };
  let trip;
  const counted =
    (kind) =>
    async (...args) => {
      counts[kind] += 1;
      if (!trip) counts.trips += 1;
      trip ??= new Promise(setImmediate).then(() => (trip = undefined));
      await trip;
      return memory[kind](...args);
    };
  const world = createWorld(() => ({ ...memory, read: counted('read'), write: counted('write') }));
  async function costOf(work) {
    counts = { read: 0, write: 0, trips: 0 };
    await work();
    return counts;
  }
  return Object.assign(world, { costOf });
}

test('a locked client costs one read a refusal, and an unlock still arrives', async () => {
  const world = countingWorld();
  const options = { rules: recommendedRules({ account: 'enforce' }), trustAddresses: true };
  const lockout = world.lockout(options);
  await attempt(lockout, 'success');
  await fail(lockout, 5);
  const later = () => world.pass(3) ?? lockout.begin(ALICE);
  await later();
  expect(await world.costOf(() => inTurn(10, later))).toEqual({ read: 10, write: 0, trips: 10 });
  await world.lockout(options).unlock({ resource: ALICE.resource });
  expect((await later()).allowed).toBe(true);
});

const threeLimits = (world, first) =>
  [first, 1000, 10_000].map((limit, index) => ({
    limiter: world.limiter({ name: `l${index}`, limit, window: ['1m', '1h', '1d'][index] }),
    key: 'k',
  }));

test('takeAll is one round trip with ample room, and asks in turn when a refusal is likely', async () => {
  const world = countingWorld();
  const takes = threeLimits(world, 20);
  const costs = await inTurn(21, () => world.costOf(() => takeAll(takes)));
  expect([0, 1, 10, 19].map((index) => costs[index].trips)).toEqual([3, 1, 1, 3]);
  expect(costs[20].write).toBe(0);
});

test('a burst in one process does not fill the longer quota, though it had ample room', async () => {
  const world = countingWorld();
  const takes = threeLimits(world, 20);
  await takeAll(takes);
  const decisions = await inParallel(2000, () => takeAll(takes));
  expect([countAllowed(decisions), (await takes[1].limiter.peek('k')).used]).toEqual([19, 20]);
  expect(new Set(decisions.map(({ rule }) => rule))).toEqual(new Set([undefined, 'l0']));
});
