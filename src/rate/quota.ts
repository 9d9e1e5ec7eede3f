import * as v from 'valibot';
import { type Duration, duration, toMs } from '../base/duration.js';
import { check, fields, oneOf, type Schema, wholeNumber } from '../base/validate.js';
import type { Overrides } from '../policy/document.js';

export interface QuotaOptions {
  /** Units in one window. */
  readonly limit: number;
  readonly window: Duration;
  /** Units that an instance takes in one write, for quotas above what one item can take. Default 1. */
  readonly lease?: number;
  /** `'shadow'` counts and reports but never refuses. Default `'enforce'`. */
  readonly mode?: 'enforce' | 'shadow';
}

export interface Quota {
  readonly limit: number;
  readonly windowMs: number;
  readonly lease: number;
  readonly mode: 'enforce' | 'shadow';
}

const units = wholeNumber(1, 1e12);

export const quotaFields: { readonly [Name in keyof QuotaOptions]-?: Schema<QuotaOptions[Name]> } = {
  limit: units,
  window: duration,
  lease: v.optional(units),
  mode: v.optional(oneOf(['enforce', 'shadow'])),
};

export function overrideQuota(limiter: string, coded: QuotaOptions, overrides: Overrides): Required<QuotaOptions> {
  const merged = { limit: coded.limit, window: coded.window, lease: coded.lease, mode: coded.mode, ...overrides };
  const {
    limit,
    window,
    lease = 1,
    mode = 'enforce',
  } = check(fields(quotaFields), merged, 'INVALID_POLICY', [limiter]);
  return { limit, window, lease, mode };
}

export function toQuota({ window, ...rest }: Required<QuotaOptions>): Quota {
  return { ...rest, windowMs: toMs(window) };
}
