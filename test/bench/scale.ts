import { createLockout } from 'lambda-limiter';
import { attempt, SECRET } from '../support/world.js';

function heapMiB() {
  globalThis.gc();
  return process.memoryUsage().heapUsed / 2 ** 20;
}

/** The store answers at once and keeps nothing, so all the time and memory are the limiter's own. */
async function guessAt(keys) {
  const store = { write: async (_, { token }) => ({ applied: true, item: { tokens: [token] } }) };
  const before = heapMiB();
  const lockout = createLockout({ name: 'login', store, secret: SECRET });
  const guess = (index) => attempt(lockout, 'failure', { resource: `user${index}`, ip: '203.0.113.7' });
  const startedAt = performance.now();
  for (let index = 0; index < keys; index++) await guess(index);
  const microseconds = ((performance.now() - startedAt) * 1000) / keys;
  const heap = heapMiB() - before;
  // Keeps the limiter alive until its heap has been weighed.
  await guess(0);
  return { microseconds, heap };
}

export async function compareScales() {
  await guessAt(5000);
  const runs = [await guessAt(300_000), await guessAt(30_000)];
  return [
    { label: "The limiter's own time for a decision: µs", values: runs.map(({ microseconds }) => microseconds) },
    { label: 'Heap kept: MiB', values: runs.map(({ heap }) => heap) },
  ];
}
