// What `takeAll` and the guards need of a rate limiter and of a concurrency limiter alike.
import type { Schema } from '../base/validate.js';
import { type Internals, madeBy } from '../limiter/internals.js';
import type { RateKey } from './callers.js';
import type { RateLimits } from './quota.js';
import type { RateDecision, SlotDecision } from './status.js';

export interface PlanOptions {
  /** This caller's own limit. Changing it keeps the count. 0 refuses everything, and `Infinity` nothing. */
  readonly limit?: number;
  /**
   * With a calendar window: when this caller's own period ends, as a Date or in epoch milliseconds. A past time rolls
   * forward by whole days or months, so a subscription's start will do.
   */
  readonly resetsAt?: Date | number;
}

export interface TakeOptions extends PlanOptions {
  /** Units that this request uses, or an estimate to settle later. Zero always fits. Default 1. */
  readonly cost?: number;
  /** With a string key: the caller's address, for the live policy's deny list. */
  readonly ip?: string;
}

/** A take that has been checked, and has not yet asked the store. */
export interface PendingTake<Decision = RateDecision | SlotDecision> {
  /** Several takes are made lowest first. */
  order(): number;
  /** Whether a refusal is unlikely, by what this instance last saw. */
  hasAmpleRoom(): boolean;
  take(): Promise<Decision>;
  /** Finds out whether `take` would refuse, and takes nothing. */
  preview(): Promise<Decision>;
  /** Gives back what `take` took, because another limiter refused. */
  undo(): Promise<void>;
  /** Reports the decision, once it is final. */
  finish(decision: Decision): Promise<void>;
}

export interface RateInternals extends Internals {
  /** The options of a take that mean something to this limiter. */
  readonly understands: readonly (keyof TakeOptions)[];
  /** Under the live policy as it was last read. A concurrency limiter has none. */
  quota?(): RateLimits;
  prepare(key: RateKey, options?: TakeOptions): Promise<PendingTake>;
}

export const limiterSchema: Schema<object> = madeBy('createConcurrencyLimiter() or createRateLimiter', 'rate');

export async function takeAlone<Decision>(pending: PendingTake<Decision>): Promise<Decision> {
  const decision = await pending.take();
  await pending.finish(decision);
  return decision;
}
