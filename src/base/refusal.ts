import { toWaitSeconds } from './duration.js';

export type Reason =
  /** Too many failures. */
  | 'locked'
  /** Other attempts or requests on the same key are in flight. */
  | 'busy'
  /** Over a rate limit. */
  | 'rate'
  /** A solved CAPTCHA would let this attempt through at once. */
  | 'challenge'
  /** The address is on the live policy's deny list, or is banned. */
  | 'denied'
  /** The store is down and `onStoreError` is `'deny'`, or the CAPTCHA provider is down. */
  | 'unavailable';

export interface Refusal {
  readonly allowed: false;
  readonly reason: Reason;
  /** The lockout rule or rate limiter that refused. */
  readonly rule: string;
  /** Whole seconds, at least 1. */
  readonly retryAfterSeconds: number;
  /** Present if the rule is by `'site'`, so that the refusal says nothing about this account or address. */
  readonly siteWide?: true;
}

/** How long an instance leaves a failing store alone, and so when it is worth asking again. */
export const OUTAGE_PAUSE_MS = 5000;

const USUAL_WAIT_MS: Partial<Record<Reason, number>> = { unavailable: OUTAGE_PAUSE_MS, denied: 60_000 };

export function refusal(reason: Reason, rule: string, waitMs: number = USUAL_WAIT_MS[reason] ?? 0): Refusal {
  return { allowed: false, reason, rule, retryAfterSeconds: toWaitSeconds(waitMs) };
}

/** Of several refusals, only the longest wait is true. */
export function longest<R extends Refusal>(refusals: readonly (R | undefined)[]): R | undefined {
  return refusals.reduce((a, b) => (b && (!a || b.retryAfterSeconds > a.retryAfterSeconds) ? b : a), undefined);
}
