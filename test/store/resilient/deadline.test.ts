import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { livePolicy, memoryStore } from '../../../src/index.js';
import { ALICE, attempt, countAllowed, createWorld, fail, inParallel } from '../../support/world.js';

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

const never = () => new Promise(() => {});

function slowWorld() {
  const memory = memoryStore();
  const store = {
    ...memory,
    latenciesMs: [],
    async write(...args) {
      const latencyMs = store.latenciesMs.shift();
      if (latencyMs) await new Promise((resolve) => setTimeout(resolve, latencyMs));
      return memory.write(...args);
    },
  };
  return { store, world: createWorld(() => store) };
}

/** On the fake clock. */
async function msTaken(promise) {
  const startedAt = performance.now();
  const ended = promise.then(() => performance.now() - startedAt);
  await vi.runAllTimersAsync();
  return ended;
}

test('one deadline of 500 ms covers all the calls of a decision, and its settlement waits no more', async () => {
  const { store, world } = slowWorld();
  const lockout = world.lockout({ rules: { a: { by: 'resource+ip' }, b: { by: 'ip' }, c: { by: 'resource' } } });
  await attempt(lockout, 'success');
  store.latenciesMs = Array(9).fill(200);
  expect(await msTaken(attempt(lockout, 'success'))).toBe(500);
  expect(world.eventsOf('degraded')[0].message).toMatch(/^TIMEOUT: the store did not answer within 500 ms/);
});

test("an instance's first decision has longer, so a cold start is no outage", async () => {
  const { store, world } = slowWorld();
  store.latenciesMs = [1900];
  expect(await msTaken(world.lockout().begin(ALICE))).toBe(1900);
  expect(world.eventsOf('degraded')).toEqual([]);
});

test('the deadline covers fetching the secret', async () => {
  const lockout = createWorld().lockout({ secret: never });
  expect(await msTaken(lockout.begin(ALICE))).toBe(2000);
  expect(await msTaken(lockout.begin(ALICE))).toBe(500);
  expect(await msTaken(lockout.begin(ALICE))).toBe(0);
});

test('a deadline that ends after a lost race is busy, not an outage', async () => {
  const { store, world } = slowWorld();
  await fail(world.lockout(), 5);
  world.pass(301);
  store.latenciesMs = [10, 9000];
  const begun = world.lockout().begin(ALICE);
  await msTaken(begun);
  expect((await begun).reason).toBe('busy');
});

test('a burst that queues for one key past the deadline is busy, not an outage', async () => {
  const { store, world } = slowWorld();
  const limiter = world.limiter({ limit: 3 });
  store.latenciesMs = [10, 20, 30, 9000, 9000, 9000];
  const decisions = inParallel(6, () => limiter.take('k'));
  await msTaken(decisions);
  expect((await decisions).map(({ reason }) => reason)).toEqual([...Array(3), 'busy', 'busy', 'busy']);
  expect(world.eventsOf('degraded')).toEqual([]);
});

test("time spent queuing for a lease is not the store's", async () => {
  const { store, world } = slowWorld();
  const instances = [1, 2].map(() => world.limiter({ limit: 1000, lease: 10 }));
  store.latenciesMs = Array(200).fill(100);
  const decisions = inParallel(2000, (index) => instances[index % 2].take('k'));
  await msTaken(decisions);
  expect(countAllowed(await decisions)).toBe(1000);
  expect(world.eventsOf('degraded')).toEqual([]);
});

test('a queue for a lease waits for a hung store twice at most', async () => {
  const limiter = createWorld(() => ({ read: never, write: never })).limiter({ lease: 2, policy: livePolicy() });
  expect(await msTaken(inParallel(50, () => limiter.take('k')))).toBe(2500);
});

test('a policy read that hangs leaves time for the count', async () => {
  const { store, world } = slowWorld();
  await fail(world.lockout(), 5);
  store.read = never;
  const begun = world.lockout({ policy: livePolicy() }).begin(ALICE);
  await msTaken(begun);
  expect((await begun).reason).toBe('locked');
});
