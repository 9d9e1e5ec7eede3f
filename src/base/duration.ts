import { must, type Schema } from './validate.js';

/** A number and its unit, such as `'30s'`, `'5m'`, `'1h'` or `'1d'`. */
export type Duration = string;

export const HOUR_MS = 3_600_000;
export const DAY_MS = 24 * HOUR_MS;

const UNITS: readonly (readonly [RegExp, number])[] = [
  [/^(ms|millis(econds?)?)$/, 1],
  [/^(s|secs?|seconds?)$/, 1000],
  [/^(m|mins?|minutes?)$/, 60_000],
  [/^(h|hrs?|hours?)$/, HOUR_MS],
  [/^(d|days?)$/, DAY_MS],
];

/** NaN for anything that is not a duration. Case is ignored: `5M` is minutes, as no unit here is a month. */
export function toMs(duration: Duration): number {
  const [, amount, unit = ''] = /^(\d+(?:\.\d+)?)\s*([a-z]+)$/.exec(duration.trim().toLowerCase()) ?? [];
  return Math.round(Number(amount) * (UNITS.find(([spelling]) => spelling.test(unit))?.[1] ?? Number.NaN));
}

export function isDuration(value: unknown): value is Duration {
  return typeof value === 'string' && toMs(value) > 0 && toMs(value) <= 366 * DAY_MS;
}

export const DURATION_REMEDY = "give a duration with its unit, such as '5m', above zero and at most '366d'";

export const duration: Schema<Duration> = must(isDuration, DURATION_REMEDY);

/** Whole seconds, rounded up, at least 1: the form that Retry-After takes. */
export function toWaitSeconds(ms: number): number {
  return Math.max(1, Math.ceil(ms / 1000));
}

/** Whether `thenMs` is less than `spanMs` away, in either direction, because a clock can be set back. */
export function isWithin(spanMs: number, thenMs: number | undefined, nowMs: number): boolean {
  return thenMs !== undefined && Math.abs(nowMs - thenMs) < spanMs;
}
