import { createConcurrencyLimiter, createLockout, createRateLimiter, memoryStore } from '../../src/index.js';

export const SECRET = 'a-test-secret-of-at-least-32-characters';
export const START_MS = 1_700_000_000_000;
export const ALICE = { resource: 'alice@example.org', ip: '203.0.113.7' };

/** Instances that share a clock, an event log and a table. `newStore` gives each its connection to that table. */
export function createWorld(newStore) {
  const memory = memoryStore();
  const world = {
    nowMs: START_MS,
    events: [],
    store: newStore ?? (() => memory),
    pass(seconds) {
      world.nowMs += seconds * 1000;
    },
    eventsOf: (type) => world.events.filter((event) => event.type === type),
    options: () => ({
      store: world.store(),
      secret: SECRET,
      now: () => world.nowMs,
      onEvent: (event) => world.events.push(event),
    }),
    lockout: (options) => createLockout({ name: 'login', ...world.options(), ...options }),
    limiter: (options) => createRateLimiter({ name: 'api', limit: 100, window: '1m', ...world.options(), ...options }),
    inFlight: (options) =>
      createConcurrencyLimiter({ name: 'work', limit: 3, maxHold: '30s', ...world.options(), ...options }),
  };
  return world;
}

/** One whole attempt: the refusal, or the settlement with `allowed: true`. */
export async function attempt(lockout, outcome, request = ALICE) {
  const begun = await lockout.begin(request);
  return begun.allowed ? { allowed: true, ...(await begun.settle(outcome)) } : begun;
}

export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

export const inParallel = (count, run) => Promise.all(times(count, run));

export async function inTurn(count, run) {
  const results = [];
  for (let index = 0; index < count; index++) results.push(await run(index));
  return results;
}

export const fail = (lockout, count, request) => inTurn(count, () => attempt(lockout, 'failure', request));

export const countAllowed = (results) => results.filter(({ allowed }) => allowed).length;

/** A different client for each number. */
export const addressNumber = (index) => `198.18.${index >> 8}.${index & 255}`;
