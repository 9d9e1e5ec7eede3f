import { LimiterError } from '../base/errors.js';
import { warn, warnOfUnknownOptions } from '../base/reporter.js';
import { patiently } from '../base/timeout.js';
import { check, fields, isRecord, show } from '../base/validate.js';
import { parseAddress } from '../identity/address.js';
import { type Internals, withInternals } from '../limiter/internals.js';
import { type LimiterOptions, limiterFields } from '../limiter/options.js';
import { setUp } from '../limiter/set-up.js';
import { type Charge, createCharge } from './charge.js';
import { correct, type QuotaCounter, restoreUnits } from './counting.js';
import { Leases } from './lease.js';
import {
  MAX_UNITS,
  monthWarning,
  overrideQuota,
  type Quota,
  type QuotaOptions,
  quotaFields,
  toQuota,
} from './quota.js';
import { type QuotaReport, type RateDecision, statusOf } from './status.js';

export interface RateLimiterOptions extends LimiterOptions, QuotaOptions {}

/** A string is used as it is. `{ ip }` counts by client, however the address is spelled. */
export type RateKey = string | { readonly ip: string | undefined };

export interface PlanOptions {
  /** This caller's own limit, in place of the limiter's. Changing it keeps the count. */
  readonly limit?: number;
}

export interface TakeOptions extends PlanOptions {
  /** Units that this request uses. Zero always fits. Default 1. */
  readonly cost?: number;
  /** With a string key: the caller's address, for the live policy's deny list. */
  readonly ip?: string;
}

export interface RateLimiter {
  readonly name: string;
  take(key: RateKey, options?: TakeOptions): Promise<RateDecision>;
  /** Looks at a key's quota in the store, and spends nothing. */
  peek(key: RateKey, options?: PlanOptions): Promise<QuotaReport>;
  /** Charges a cost that is known only afterwards, even past the limit. Negative units give back the newest. */
  adjust(key: RateKey, units: number, options?: PlanOptions): Promise<QuotaReport>;
  /** Forgets what a key has spent. Throws if the store did not confirm it. */
  reset(key: RateKey): Promise<void>;
}

export interface RateInternals extends Internals {
  /** As coded. */
  readonly quota: Quota;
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
  const { now, report, keys, inForce, forget, openVisit, loadPatiently, clientAt } = setUp(checked, (overrides) =>
    toQuota(overrideQuota(name, checked, overrides)),
  );
  const leases = new Leases(now);
  const warning = monthWarning(checked.window);
  if (warning) warn(report, 'MONTH_IS_MINUTES', warning);

  function counterFor(key: RateKey, plan: number | undefined): QuotaCounter {
    const { limits } = inForce();
    const quota = plan === undefined ? limits : { ...limits, limit: plan };
    const subject =
      typeof key === 'string' ? keys.subject('rate', key) : keys.subject('address', clientAt(parseAddress(key.ip)));
    // Each window has an item of its own, because slices that suit one would be dropped too early under another.
    const { id, key: itemKey } = keys.counter(subject, 'rate', quota.period ?? `${quota.windowMs}`);
    return { id, key: itemKey, quota, restore: restoreUnits(quota, now) };
  }

  function isExempt(key: RateKey): boolean {
    return typeof key !== 'string' && inForce().isAllowed(parseAddress(key.ip));
  }

  async function prepare(key: RateKey, options: TakeOptions = {}): Promise<Charge> {
    warnOfUnknownOptions(report, 'take', options, ['cost', 'limit', 'ip']);
    const { cost = 1, limit: plan, ip } = options;
    checkArguments(key, plan);
    if (!Number.isInteger(cost) || cost < 0) {
      throw new LimiterError('INVALID_COST', `cost is ${show(cost)}; give a whole number of at least 0.`);
    }
    const visit = await openVisit();
    const counter = counterFor(key, plan);
    if (cost > counter.quota.limit && counter.quota.mode === 'enforce') {
      const problem = `cost is ${cost}, which can never fit the limit of ${counter.quota.limit}`;
      throw new LimiterError('COST_EXCEEDS_LIMIT', `${problem}; split the request or raise the limit.`);
    }
    const address = parseAddress(typeof key === 'string' ? ip : key.ip);
    const denial = inForce().refusalFor(address, () => address && keys.subject('address', clientAt(address)).hash);
    return createCharge({ limiter: name, counter, cost, denial, isExempt: isExempt(key) }, visit, leases, now, report);
  }

  async function take(key: RateKey, options?: TakeOptions): Promise<RateDecision> {
    const charge = await prepare(key, options);
    const decision = await charge.apply();
    charge.close();
    return decision;
  }

  async function adjust(key: RateKey, units: number, options: PlanOptions = {}): Promise<QuotaReport> {
    warnOfUnknownOptions(report, 'peek or adjust', options, ['limit']);
    checkArguments(key, options.limit);
    if (!Number.isInteger(units) || Math.abs(units) > MAX_UNITS) {
      const remedy = `give a whole number from -${MAX_UNITS} to ${MAX_UNITS}`;
      throw new LimiterError('INVALID_COST', `units is ${show(units)}; ${remedy}.`);
    }
    const opened = await openVisit();
    // A follow-up never throws, so a busy key too is answered from memory.
    const visit = checked.onStoreError === 'deny' ? opened : opened.followUp();
    const counter = counterFor(key, options.limit);
    if (units !== 0) await leases.handBack(visit, counter);
    const item = await correct(visit, counter, units, now());
    const enforced = counter.quota.mode === 'enforce' && !visit.isWaived && !isExempt(key);
    const status = statusOf(item, counter.quota, now(), { held: leases.unitsHeld(counter), enforced });
    return { ...status, degraded: visit.degraded };
  }

  async function reset(key: RateKey): Promise<void> {
    checkArguments(key, undefined);
    await loadPatiently();
    const { id, key: itemKey } = counterFor(key, undefined);
    if (itemKey) await patiently((signal) => checked.store.remove(itemKey, signal));
    forget(id);
    leases.forget(id);
  }

  const internals: RateInternals = { report, prepare, quota: toQuota(checked) };
  return { name, take: withInternals(take, internals), peek: (key, options) => adjust(key, 0, options), adjust, reset };
}

function checkArguments(key: unknown, limit: number | undefined): void {
  if (!((typeof key === 'string' && key !== '') || (isRecord(key) && 'ip' in key))) {
    const what = key === '' ? 'empty' : `of type ${typeof key}`;
    throw new LimiterError('INVALID_KEY', `the key is ${what}; give a non-empty string, or { ip }.`);
  }
  if (limit !== undefined) check(quotaFields.limit, limit, 'INVALID_LIMIT', ['limit']);
}
