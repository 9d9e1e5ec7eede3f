import { LimiterError } from '../base/errors.js';
import { check, fields, isRecord, show } from '../base/validate.js';
import { inRanges, parseAddress } from '../identity/address.js';
import type { Subject } from '../identity/keyring.js';
import { type LimiterOptions, limiterFields } from '../limiter/options.js';
import { followPolicy } from '../policy/live.js';
import { Decision } from '../store/resilient/decision.js';
import { Engine } from '../store/resilient/engine.js';
import { Charge, type RateDecision } from './charge.js';
import { catchUpCounts } from './claim.js';
import { Leases } from './leases.js';
import { overrideQuota, type Quota, type QuotaOptions, quotaFields, toQuota } from './quota.js';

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
  /** @internal */
  prepare(key: RateKey, options?: TakeOptions): Promise<Charge>;
}

const optionsSchema = fields({ ...limiterFields, ...quotaFields });

export function createRateLimiter(options: RateLimiterOptions): RateLimiter {
  const { name, limit, lease = 1 } = check(optionsSchema, options, 'INVALID_OPTIONS');
  if (lease > limit) {
    throw new LimiterError('INVALID_OPTIONS', `lease is ${lease}; give at most the limit, which is ${limit}.`);
  }
  const engine = new Engine(options);
  const inForce = followPolicy(name, engine, (overrides) => toQuota(overrideQuota(name, options, overrides)));
  const leases = new Leases(engine.now);

  async function prepare(key: RateKey, { cost = 1, ip }: TakeOptions = {}): Promise<Charge> {
    checkKey(key);
    const decision = await Decision.open(engine);
    const { limits: quota, allow, deny } = inForce();
    checkCost(cost, quota);
    const byAddress = typeof key !== 'string';
    const address = parseAddress(byAddress ? key.ip : ip);
    const subject: Subject = byAddress ? { kind: 'address', id: engine.clientOf(address) } : { kind: 'rate', id: key };
    // Window numbers mean nothing under another window length, so each length has an item of its own.
    const counter = engine.counter(subject, 'rate', `${quota.windowMs}`, catchUpCounts(quota, engine.now));
    return new Charge(engine, decision, {
      name,
      quota,
      counter,
      cost,
      leases: quota.lease > 1 ? leases : undefined,
      isDenied: inRanges(address, deny),
      isExempt: byAddress && inRanges(address, allow),
    });
  }

  async function take(key: RateKey, takeOptions?: TakeOptions): Promise<RateDecision> {
    const charge = await prepare(key, takeOptions);
    const result = await charge.apply();
    charge.close();
    return result;
  }

  return { name, take, prepare };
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
