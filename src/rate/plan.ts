// A caller's own limit and period, in place of the limiter's.
import { DAY_MS } from '../base/duration.js';
import { LimiterError } from '../base/errors.js';
import { check, must, show } from '../base/validate.js';
import type { PlanOptions } from './pending-take.js';
import type { Period, RateLimits } from './quota.js';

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
  // Rolled forward, a date in 1970 would quietly give the caller the wrong day.
  const isIn1970 = endMs < nowMs / 100;
  if (isIn1970) return ', which is in 1970 and looks like seconds; give epoch milliseconds, or a Date';
  if (endMs > nowMs + LONGEST_OWN_PERIOD_MS) return ', which is over 400 days away; give epoch milliseconds';
  return undefined;
}

export function underPlan(
  quota: RateLimits,
  limit: PlanOptions['limit'],
  resetsAtMs: number | undefined,
  nowMs: number,
): RateLimits {
  // The live policy may have made the window a sliding one.
  const endsAtMs = quota.period && resetsAtMs ? nextRenewal(resetsAtMs, quota.period, nowMs) : undefined;
  return limit === undefined && !endsAtMs ? quota : { ...quota, limit: limit ?? quota.limit, endsAtMs };
}

/** The first time after `nowMs` that is a whole number of periods after `anchorMs`, which may itself be that time. */
function nextRenewal(anchorMs: number, period: Period, nowMs: number): number {
  if (anchorMs > nowMs) return anchorMs;
  if (period === 'calendar-day') return anchorMs + (Math.floor((nowMs - anchorMs) / DAY_MS) + 1) * DAY_MS;
  const inThisMonth = renewalIn(anchorMs, new Date(nowMs), 0);
  return inThisMonth > nowMs ? inThisMonth : renewalIn(anchorMs, new Date(nowMs), 1);
}

/** The anchor's day and time in a later month. In a month that is too short for that day, its last day. */
function renewalIn(anchorMs: number, today: Date, monthsAhead: number): number {
  const [year, month] = [today.getUTCFullYear(), today.getUTCMonth() + monthsAhead];
  const lastDay = new Date(Date.UTC(year, month + 1, 0)).getUTCDate();
  return Date.UTC(year, month, Math.min(new Date(anchorMs).getUTCDate(), lastDay)) + (anchorMs % DAY_MS);
}
