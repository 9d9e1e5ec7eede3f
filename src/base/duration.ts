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

/** NaN for anything that is not a duration. Case is ignored. */
export function toMs(duration: Duration): number {
  const [, amount, unit = ''] = /^(\d+(?:\.\d+)?)\s*([a-z]+)$/.exec(duration.trim().toLowerCase()) ?? [];
  return Math.round(Number(amount) * (UNITS.find(([spelling]) => spelling.test(unit))?.[1] ?? Number.NaN));
}

/** Other tools take `'1M'` for a month. */
export function isAmbiguous(value: unknown): boolean {
  return typeof value === 'string' && /^\s*[\d.]+\s*M\s*$/.test(value);
}

export function isDuration(value: unknown): value is Duration {
  return typeof value === 'string' && !isAmbiguous(value) && toMs(value) > 0 && toMs(value) <= 366 * DAY_MS;
}

export const DURATION_REMEDY = "give a duration with its unit, such as '5m', above zero and at most '366d'";

/** For any option that takes a duration or a list of them. `month` is how that option spells a month. */
export function mustBeDuration<T>(test: (value: unknown) => boolean, remedy: string, month = "'30d'"): Schema<T> {
  const bothMeanings = `a capital M could mean minutes or months, so write '1m' for a minute, or ${month} for a month`;
  return must(test, (value) => ([value].flat().some(isAmbiguous) ? bothMeanings : remedy));
}

export const duration: Schema<Duration> = mustBeDuration(isDuration, DURATION_REMEDY);

/** For `JSON.parse` of what an earlier release stored, in which a capital M meant minutes. */
export function reviveMinutes(_: string, value: unknown): unknown {
  return isAmbiguous(value) ? String(value).toLowerCase() : value;
}

/** Whole seconds, rounded up, at least 1: the form that Retry-After takes. */
export function toWaitSeconds(ms: number): number {
  return Math.max(1, Math.ceil(ms / 1000));
}

/** Whether `thenMs` is less than `spanMs` away, in either direction, because a clock can be set back. */
export function isWithin(spanMs: number, thenMs: number | undefined, nowMs: number): boolean {
  return thenMs !== undefined && Math.abs(nowMs - thenMs) < spanMs;
}
