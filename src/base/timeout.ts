import { LimiterError } from './errors.js';

/** `party` is who was being waited for, such as 'the store'. */
export function timedOut(party: string, ms: number): LimiterError {
  const remedy = 'check its health and the network path to it';
  return new LimiterError('TIMEOUT', `${party} did not answer within ${ms} ms; ${remedy}.`);
}

/** Aborts `work` when time is up, and rejects even if `work` ignores the signal. */
export function withTimeout<T>(party: string, ms: number, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const controller = new AbortController();
  let timer: NodeJS.Timeout;
  return new Promise<T>((resolve, reject) => {
    timer = setTimeout(() => {
      reject(timedOut(party, ms));
      controller.abort();
    }, ms);
    work(controller.signal).then(resolve, reject);
  }).finally(() => clearTimeout(timer));
}

/** For an operator's calls to the store, which can take longer than a decision may. */
export function patiently<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  return withTimeout('the store', 10_000, work);
}
