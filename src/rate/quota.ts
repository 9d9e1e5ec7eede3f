import * as v from 'valibot';
import { DAY_MS, DURATION_REMEDY, type Duration, isDuration, mustBeDuration, toMs } from '../base/duration.js';
import { check, fields, oneOf, type Schema, wholeNumber } from '../base/validate.js';
import type { Quota } from '../counters/units/slices.js';
import type { Overrides } from '../policy/document.js';

export interface QuotaOptions {
  /** Units in one window. */
  readonly limit: number;
  /** A duration, or `'calendar-day'` or `'calendar-month'`, which turn at midnight UTC. */
  readonly window: Duration;
  /** Units that an instance takes in one write, for quotas above what one item can take. Default 1. */
  readonly lease?: number;
  /** `'shadow'` counts and reports but never refuses. Default `'enforce'`. */
  readonly mode?: 'enforce' | 'shadow';
}

export interface RateLimits extends Quota {
  readonly lease: number;
  readonly mode: 'enforce' | 'shadow';
}

const LONGEST_PERIOD_MS = { 'calendar-day': DAY_MS, 'calendar-month': 31 * DAY_MS } as const;

export type Period = keyof typeof LONGEST_PERIOD_MS;

export function isPeriod(window: unknown): window is Period {
  return typeof window === 'string' && Object.hasOwn(LONGEST_PERIOD_MS, window);
}

export const MAX_UNITS = 1e12;

const units = wholeNumber(1, MAX_UNITS);

export const quotaFields: { readonly [Name in keyof QuotaOptions]-?: Schema<QuotaOptions[Name]> } = {
  limit: units,
  window: mustBeDuration(
    (window) => isDuration(window) || isPeriod(window),
    `${DURATION_REMEDY}, or 'calendar-day' or 'calendar-month'`,
    "'calendar-month'",
  ),
  lease: v.optional(units),
  mode: v.optional(oneOf(['enforce', 'shadow'])),
};

const quotaSchema = fields(quotaFields);

export function overrideQuota(limiter: string, coded: QuotaOptions, overrides: Overrides): Required<QuotaOptions> {
  const merged = { limit: coded.limit, window: coded.window, lease: coded.lease, mode: coded.mode, ...overrides };
  const { limit, window, lease = 1, mode = 'enforce' } = check(quotaSchema, merged, 'INVALID_POLICY', [limiter]);
  return { limit, window, lease, mode };
}

export function toQuota({ limit, window, lease = 1, mode = 'enforce' }: QuotaOptions): RateLimits {
  const period = isPeriod(window) ? window : undefined;
  return { limit, lease, mode, period, windowMs: period ? LONGEST_PERIOD_MS[period] : toMs(window) };
}
