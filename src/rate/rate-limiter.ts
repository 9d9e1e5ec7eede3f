import { LimiterError } from '../base/errors.js';
import { check, fields, isRecord, show } from '../base/validate.js';
import { parseAddress } from '../identity/address.js';
import { type Internals, withInternals } from '../limiter/internals.js';
import { type LimiterOptions, limiterFields } from '../limiter/options.js';
import { setUp } from '../limiter/set-up.js';
import { type Charge, createCharge } from './charge.js';
import { Leases } from './leases.js';
import { overrideQuota, type Quota, type QuotaOptions, quotaFields, toQuota } from './quota.js';
import { restoreUnits } from './spend.js';
import type { RateDecision } from './status.js';

export interface RateLimiterOptions extends LimiterOptions, QuotaOptions {}

/** A string is used as it is. `{ ip }` counts by client, however the address is spelled. */
export type RateKey = string | { readonly ip: string | undefined };

export interface TakeOptions {
  /** Units that this request uses. Default 1. */
  readonly cost?: number;
  /** With a string key: the caller's address, for the live policy's deny list. */
  readonly ip?: string;
}

export interface RateLimiter {
  readonly name: string;
  take(key: RateKey, options?: TakeOptions): Promise<RateDecision>;
}

export interface RateInternals extends Internals {
  prepare(key: RateKey, options?: TakeOptions): Promise<Charge>;
}

const optionsSchema = fields({ ...limiterFields, ...quotaFields });

/**
 * Admits at most `limit` units for each key in any span of `window`.
 *
 * @example
 * const limiter = createRateLimiter({ name: 'api', store, secret, limit: 100, window: '1m' });
 * const { allowed, remaining } = await limiter.take('tenant-7');
 */
export function createRateLimiter(options: RateLimiterOptions): RateLimiter {
  const checked = check(optionsSchema, options, 'INVALID_OPTIONS');
  const { name, limit, lease = 1 } = checked;
  if (lease > limit) {
    throw new LimiterError('INVALID_OPTIONS', `lease is ${lease}; give at most the limit, which is ${limit}.`);
  }
  const { now, report, keys, inForce, openVisit, clientAt } = setUp(checked, (overrides) =>
    toQuota(overrideQuota(name, checked, overrides)),
  );
  const leases = new Leases(now);

  async function prepare(key: RateKey, { cost = 1, ip }: TakeOptions = {}): Promise<Charge> {
    checkKey(key);
    const visit = await openVisit();
    const { limits: quota, isAllowed, refusalFor } = inForce();
    checkCost(cost, quota);
    const byAddress = typeof key !== 'string';
    const address = parseAddress(byAddress ? key.ip : ip);
    const subject = byAddress ? keys.subject('address', clientAt(address)) : keys.subject('rate', key);
    // Each window has an item of its own, because slices that suit one would be dropped too early under another.
    const counter = { ...keys.counter(subject, 'rate', `${quota.windowMs}`), quota, restore: restoreUnits(quota, now) };
    const request = {
      limiter: name,
      counter,
      cost,
      denial: refusalFor(address),
      isExempt: byAddress && isAllowed(address),
    };
    return createCharge(request, visit, leases, now, report);
  }

  async function take(key: RateKey, takeOptions?: TakeOptions): Promise<RateDecision> {
    const charge = await prepare(key, takeOptions);
    const decision = await charge.apply();
    charge.close();
    return decision;
  }

  return { name, take: withInternals(take, { report, prepare } satisfies RateInternals) };
}

function checkKey(key: unknown): void {
  if ((typeof key === 'string' && key !== '') || (isRecord(key) && 'ip' in key)) return;
  const what = key === '' ? 'empty' : `of type ${typeof key}`;
  throw new LimiterError('INVALID_KEY', `the key is ${what}; give a non-empty string, or { ip }.`);
}

function checkCost(cost: number, { limit }: Quota): void {
  if (!Number.isInteger(cost) || cost < 1) {
    throw new LimiterError('INVALID_COST', `cost is ${show(cost)}; give a whole number of at least 1.`);
  }
  if (cost > limit) {
    throw new LimiterError(
      'COST_EXCEEDS_LIMIT',
      `cost is ${cost}, which can never fit the limit of ${limit}; split the request or raise the limit.`,
    );
  }
}
