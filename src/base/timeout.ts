import { LimiterError } from './errors.js';

/** Whether `work` ends, well or badly, within `ms`. */
export function endsWithin(ms: number, work: Promise<unknown>): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = setTimeout(() => resolve(false), Math.max(0, ms));
    const end = (): void => {
      clearTimeout(timer);
      resolve(true);
    };
    work.then(end, end);
  });
}

/** `party` is who was being waited for, such as 'the store'. */
export function timedOut(party: string, ms: number): LimiterError {
  const remedy = 'check its health and the network path to it';
  return new LimiterError('TIMEOUT', `${party} did not answer within ${ms} ms; ${remedy}.`);
}

/** Aborts `work` when time is up, and rejects even if `work` ignores the signal. */
export async function withTimeout<T>(party: string, ms: number, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const controller = new AbortController();
  const reply = work(controller.signal);
  if (await endsWithin(ms, reply)) return reply;
  controller.abort();
  throw timedOut(party, ms);
}

/** For calls to the store that no decision waits for, such as an operator's. */
export function patiently<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  return withTimeout('the store', 10_000, work);
}

/** Pauses for between half of `ms` and all of it, so that those who wait together do not come back together. */
export function pauseUpTo(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms * (0.5 + Math.random() / 2)));
}

/** Runs `work` again after each pause, for as long as it fails with an error that `isRetryable`. */
export async function retrying<T>(
  pausesMs: readonly number[],
  isRetryable: (error: unknown) => boolean,
  work: () => Promise<T>,
): Promise<T> {
  for (const pauseMs of pausesMs) {
    try {
      return await work();
    } catch (error) {
      if (!isRetryable(error)) throw error;
    }
    if (pauseMs > 0) await pauseUpTo(pauseMs);
  }
  return work();
}
