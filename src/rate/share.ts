// What `takeAll` and the guards need of a rate limiter and of a concurrency limiter alike.
import type { Schema } from '../base/validate.js';
import { type Internals, madeBy } from '../limiter/internals.js';
import type { RateKey } from './callers.js';
import type { Quota } from './quota.js';
import type { RateDecision, SlotDecision } from './status.js';

export interface PlanOptions {
  /** This caller's own limit. Changing it keeps the count. 0 refuses everything, and `Infinity` nothing. */
  readonly limit?: number;
  /** With a calendar window: the end of this caller's own period, as a Date or in epoch milliseconds. */
  readonly resetsAt?: Date | number;
}

export interface TakeOptions extends PlanOptions {
  /** Units that this request uses, or an estimate to settle later. Zero always fits. Default 1. */
  readonly cost?: number;
  /** With a string key: the caller's address, for the live policy's deny list. */
  readonly ip?: string;
}

/** One limiter's share in a decision that several may make together. */
export interface Share<Decision = RateDecision | SlotDecision> {
  /** Shares are applied lowest first. */
  order(): number;
  apply(): Promise<Decision>;
  /** Finds out whether it would refuse, and takes nothing. */
  preview(): Promise<Decision>;
  /** Undoes `apply`, because another limiter refused. */
  withdraw(): Promise<void>;
  /** Reports the decision, once it is final. */
  close(decision: Decision): Promise<void>;
}

export interface RateInternals extends Internals {
  /** The options of a take that mean something to this limiter. */
  readonly understands: readonly (keyof TakeOptions)[];
  /** Under the live policy as it was last read. A concurrency limiter has none. */
  quota?(): Quota;
  prepare(key: RateKey, options?: TakeOptions): Promise<Share>;
}

export const limiterSchema: Schema<object> = madeBy('createConcurrencyLimiter() or createRateLimiter', 'rate');

export async function decideAlone<Decision>(share: Share<Decision>): Promise<Decision> {
  const decision = await share.apply();
  await share.close(decision);
  return decision;
}
