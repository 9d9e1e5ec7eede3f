// A caller's own limit and period, in place of the limiter's.
import { DAY_MS } from '../base/duration.js';
import { LimiterError } from '../base/errors.js';
import { check, must, show } from '../base/validate.js';
import type { PlanOptions } from './pending-take.js';
import type { RateLimits } from './quota.js';

/** A year, with room to spare. */
export const LONGEST_OWN_PERIOD_MS: number = 400 * DAY_MS;

const SLIDING_WINDOW = ", but the window slides; give the limiter window: 'calendar-month' or 'calendar-day'";

export function checkLimit(limit: unknown, most: number): void {
  if (limit === undefined) return;
  const isLimit = (value: unknown): boolean =>
    value === Number.POSITIVE_INFINITY || (Number.isInteger(value) && Number(value) >= 0 && Number(value) <= most);
  check(must(isLimit, `give a whole number from 0 to ${most}, or Infinity`), limit, 'INVALID_LIMIT', ['limit']);
}

/** `isCalendar` is about the window in the code. Returns epoch milliseconds. */
export function checkResetsAt(resetsAt: unknown, isCalendar: boolean, nowMs: number): number | undefined {
  if (resetsAt === undefined) return undefined;
  const endMs = resetsAt instanceof Date ? resetsAt.getTime() : resetsAt;
  const fault = isCalendar ? faultIn(endMs, nowMs) : SLIDING_WINDOW;
  if (!fault) return Math.ceil(Number(endMs));
  const given = show(Number(resetsAt) || resetsAt);
  throw new LimiterError('INVALID_RESETS_AT', `resetsAt is ${given}${fault}.`, ['resetsAt']);
}

/** The rest of a sentence that begins with the value. */
function faultIn(endMs: unknown, nowMs: number): string | undefined {
  if (typeof endMs !== 'number' || Number.isNaN(endMs)) return '; give a valid Date, or epoch milliseconds';
  const looksLikeSeconds = endMs > 0 && endMs < nowMs / 100;
  if (looksLikeSeconds) return ', which looks like seconds; give epoch milliseconds, or a Date';
  if (endMs <= nowMs) return ", which is in the past; give the end of the caller's current period";
  if (endMs > nowMs + LONGEST_OWN_PERIOD_MS) return ', which is over 400 days away; give epoch milliseconds';
  return undefined;
}

export function underPlan(quota: RateLimits, limit: PlanOptions['limit'], endsAtMs: number | undefined): RateLimits {
  // The live policy may have made the window a sliding one.
  return { ...quota, limit: limit ?? quota.limit, endsAtMs: quota.period && endsAtMs };
}
