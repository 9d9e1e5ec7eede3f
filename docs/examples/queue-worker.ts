// Keeps any number of queue workers to a vendor's ten calls a second. A refused worker waits for room.
import type { SQSEvent } from 'aws-lambda';
import { createRateLimiter, type LimiterOptions } from 'lambda-limiter';

export function pacedWorker(
  options: Omit<LimiterOptions, 'name'>,
  callVendor: (job: string) => Promise<unknown>,
): (event: SQSEvent) => Promise<void> {
  // In an outage each instance would allow the whole rate by itself, so wait for the table instead.
  const vendor = createRateLimiter({ ...options, name: 'vendor', limit: 10, window: '1s', onStoreError: 'deny' });
  const { now = Date.now } = options;

  async function waitForTurn(): Promise<void> {
    for (let taken = await vendor.take('all'); !taken.allowed; taken = await vendor.take('all')) {
      // `resetAtMs` is exact, where `retryAfterSeconds` is rounded up. The jitter spreads out those who wait together.
      const waitMs = taken.reason === 'rate' ? taken.resetAtMs - now() : taken.retryAfterSeconds * 1000;
      await new Promise((resolve) => setTimeout(resolve, waitMs + Math.random() * 50));
    }
  }

  return async ({ Records }) => {
    for (const { body } of Records) {
      await waitForTurn();
      await callVendor(body);
    }
  };
}
