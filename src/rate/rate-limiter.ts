import { LruMap } from 'toad-cache';
import { LimiterError } from '../base/errors.js';
import { warn, warnOfUnknownOptions } from '../base/reporter.js';
import { patiently } from '../base/timeout.js';
import { check, fields, isRecord, must, type Schema, wholeNumber } from '../base/validate.js';
import { type Address, parseAddress } from '../identity/address.js';
import type { CounterName } from '../identity/keys.js';
import { type Internals, madeBy, withInternals } from '../limiter/internals.js';
import { type LimiterOptions, limiterFields } from '../limiter/options.js';
import { setUp } from '../limiter/set-up.js';
import type { Visit } from '../store/resilient/visit.js';
import { Charge } from './charge.js';
import { QuotaCounter } from './counting.js';
import { Lease } from './lease.js';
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

const MAX_LEASES = 10_000;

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
  /** Under the live policy as it was last read. */
  quota(): Quota;
  prepare(key: RateKey, options?: TakeOptions): Promise<Charge>;
}

/** A key whose address has been read. */
type ParsedKey = string | { readonly address: Address | undefined };

export const rateLimiterSchema: Schema<RateLimiter> = madeBy('createRateLimiter', 'rate');

const optionsSchema = fields({ ...limiterFields, ...quotaFields });
const costSchema = must((cost) => Number.isInteger(cost) && Number(cost) >= 0, 'give a whole number of at least 0');
const unitsSchema = wholeNumber(-MAX_UNITS, MAX_UNITS);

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
  const parts = setUp(checked, (overrides) => toQuota(overrideQuota(name, checked, overrides)));
  const { now, report, keys, inForce, openVisit, clientAt } = parts;
  const leases = new LruMap<Lease>(MAX_LEASES);
  const warning = monthWarning(checked.window);
  if (warning) warn(report, 'MONTH_IS_MINUTES', warning);

  function nameOf(parsed: ParsedKey, { period, windowMs }: Quota): CounterName {
    const subject =
      typeof parsed === 'string' ? keys.subject('rate', parsed) : keys.subject('address', clientAt(parsed.address));
    // Each window has an item of its own, because slices that suit one would be dropped too early under another.
    return keys.counter(subject, 'rate', period ?? `${windowMs}`);
  }

  function counterFor(parsed: ParsedKey, plan: number | undefined, visit: Visit): QuotaCounter {
    const { limits } = inForce();
    const quota = plan ? { ...limits, limit: plan } : limits;
    return new QuotaCounter({ ...nameOf(parsed, limits), quota }, visit, now);
  }

  function isExempt(parsed: ParsedKey): boolean {
    return typeof parsed !== 'string' && inForce().isAllowed(parsed.address);
  }

  async function prepare(key: RateKey, options: TakeOptions = {}): Promise<Charge> {
    warnOfUnknownOptions(report, 'take', options, ['cost', 'limit', 'ip']);
    const { cost = 1, limit: plan, ip } = options;
    const parsed = parseKey(key);
    checkPlan(plan);
    check(costSchema, cost, 'INVALID_COST', ['cost']);
    const counter = counterFor(parsed, plan, await openVisit());
    const { id, quota } = counter.counter;
    if (cost > quota.limit && quota.mode === 'enforce') {
      const problem = `cost is ${cost}, which can never fit the limit of ${quota.limit}`;
      throw new LimiterError('COST_EXCEEDS_LIMIT', `${problem}; split the request or raise the limit.`);
    }
    const address = typeof parsed === 'string' ? parseAddress(ip) : parsed.address;
    const denial = inForce().refusalFor(address, () => address && keys.subject('address', clientAt(address)).hash);
    const lease = quota.lease > 1 ? (leases.get(id) ?? new Lease()) : undefined;
    const isCounted = !denial && !isExempt(parsed);
    // A request that spends nothing must not push a paid lease out of memory.
    if (lease && isCounted && cost > 0) leases.set(id, lease);
    return new Charge({ limiter: name, counter, lease, cost, denial, isCounted }, report);
  }

  async function take(key: RateKey, options?: TakeOptions): Promise<RateDecision> {
    const charge = await prepare(key, options);
    const decision = await charge.apply();
    await charge.close(decision);
    return decision;
  }

  async function adjust(key: RateKey, units: number, options: PlanOptions = {}): Promise<QuotaReport> {
    warnOfUnknownOptions(report, 'peek or adjust', options, ['limit']);
    const parsed = parseKey(key);
    checkPlan(options.limit);
    check(unitsSchema, units, 'INVALID_COST', ['units']);
    const visit = (await openVisit()).withoutRefusals();
    const counter = counterFor(parsed, options.limit, visit);
    const { id, quota } = counter.counter;
    if (units !== 0) await leases.get(id)?.handBack(counter);
    const item = await counter.adjust(units);
    const enforced = quota.mode === 'enforce' && !visit.isWaived && !isExempt(parsed);
    return { ...statusOf(item, quota, now(), enforced, leases.get(id)?.unitsAt(now())), degraded: visit.degraded };
  }

  async function reset(key: RateKey): Promise<void> {
    const parsed = parseKey(key);
    await parts.loadPatiently();
    const { id, key: locate } = nameOf(parsed, inForce().limits);
    const itemKey = locate();
    if (itemKey) await patiently((signal) => checked.store.remove(itemKey, signal));
    parts.forget(id);
    leases.delete(id);
  }

  const internals: RateInternals = { kind: 'rate', report, prepare, quota: () => inForce().limits };
  const limiter: RateLimiter = { name, take, peek: (key, options) => adjust(key, 0, options), adjust, reset };
  return withInternals(limiter, internals);
}

function parseKey(key: unknown): ParsedKey {
  if (typeof key === 'string' && key !== '') return key;
  if (isRecord(key) && 'ip' in key) return { address: parseAddress(key.ip) };
  const what = key === '' ? 'empty' : `of type ${typeof key}`;
  throw new LimiterError('INVALID_KEY', `the key is ${what}; give a non-empty string, or { ip }.`);
}

function checkPlan(limit: number | undefined): void {
  if (limit !== undefined) check(quotaFields.limit, limit, 'INVALID_LIMIT', ['limit']);
}
