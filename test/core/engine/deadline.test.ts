import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { memoryStore } from '../../../src/index.js';
import { ALICE, attempt, createWorld, fail } from '../../support/world.js';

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
