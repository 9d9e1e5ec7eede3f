import { LruMap } from 'toad-cache';
import { LimiterError } from '../base/errors.js';
import { warnOfUnknownOptions } from '../base/reporter.js';
import { check, fields, must, wholeNumber } from '../base/validate.js';
import type { Quota } from '../counters/units/slices.js';
import { createSharedWrites, UnitCounter } from '../counters/units/unit-counter.js';
import type { CounterName } from '../identity/keys.js';
import { createContext, isEnforced } from '../limiter/context.js';
import { withInternals } from '../limiter/internals.js';
import { type LimiterOptions, limiterFields } from '../limiter/options.js';
import { callerOf, isExempt, type ParsedKey, parseKey, type RateKey, removeCounter, subjectOf } from './callers.js';
import { Lease } from './lease.js';
import { type PlanOptions, type RateInternals, type TakeOptions, takeAlone } from './pending-take.js';
import { checkLimit, checkResetsAt, underPlan } from './plan.js';
import {
  isPeriod,
  MAX_UNITS,
  overrideQuota,
  type QuotaOptions,
  quotaFields,
  type RateLimits,
  toQuota,
} from './quota.js';
import { RateTake } from './rate-take.js';
import { type QuotaReport, type RateDecision, statusOf } from './status.js';

const MAX_LEASES = 10_000;

export interface RateLimiterOptions extends LimiterOptions, QuotaOptions {}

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
  const context = createContext(checked, (overrides) => toQuota(overrideQuota(name, checked, overrides)));
  const { now, report, keys, inForce } = context;
  const isCalendar = isPeriod(checked.window);
  const sharedWrites = createSharedWrites();
  const leases = new LruMap<Lease>(MAX_LEASES);

  function nameOf(key: ParsedKey, { period, windowMs }: Quota): CounterName {
    // Each window has an item of its own, because slices that suit one would be dropped too early under another.
    return keys.counter(subjectOf(context, key), 'rate', period ?? `${windowMs}`);
  }

  async function open(key: ParsedKey, plan: PlanOptions): Promise<{ counter: UnitCounter; limits: RateLimits }> {
    checkLimit(plan.limit, MAX_UNITS);
    const nowMs = now();
    const resetsAtMs = checkResetsAt(plan.resetsAt, isCalendar, nowMs);
    const calls = await context.startCalls();
    const limits = underPlan(inForce().limits, plan.limit, resetsAtMs, nowMs);
    return { counter: new UnitCounter(calls, nameOf(key, limits), limits, sharedWrites), limits };
  }

  function leaseFor({ id }: CounterName, size: number, isSpending: boolean): Lease | undefined {
    if (size === 1) return undefined;
    const lease = leases.get(id) ?? new Lease();
    lease.size = size;
    // A request that spends nothing must not push a paid lease out of memory.
    if (isSpending) leases.set(id, lease);
    return lease;
  }

  async function prepare(key: RateKey, options: TakeOptions = {}): Promise<RateTake> {
    warnOfUnknownOptions(report, 'take', options, ['cost', 'limit', 'resetsAt', 'ip']);
    const { cost = 1 } = options;
    const parsed = parseKey(key);
    check(costSchema, cost, 'INVALID_COST', ['cost']);
    const { counter, limits } = await open(parsed, options);
    checkFit(cost, limits);
    const caller = callerOf(context, parsed, options.ip);
    const lease = leaseFor(counter.name, limits.lease, caller.isCounted && cost > 0);
    return new RateTake(context, { counter, mode: limits.mode, lease, cost, ...caller });
  }

  async function adjust(key: RateKey, units: number, options: PlanOptions = {}): Promise<QuotaReport> {
    warnOfUnknownOptions(report, 'peek or adjust', options, ['limit', 'resetsAt']);
    const parsed = parseKey(key);
    check(unitsSchema, units, 'INVALID_COST', ['units']);
    const { counter, limits } = await open(parsed, options);
    const lease = leases.get(counter.name.id);
    if (lease && units !== 0) await lease.handBack(counter);
    const item = await (units === 0 ? counter.peek() : counter.adjust(units));
    const enforced = isEnforced(counter.calls, limits.mode, !isExempt(context, parsed));
    const status = statusOf(item, limits, counter.now(), { enforced, notYetUsed: lease?.unitsAt(now()) });
    return { ...status, degraded: counter.calls.degraded };
  }

  async function reset(key: RateKey): Promise<void> {
    const parsed = parseKey(key);
    await context.loadPatiently();
    const counter = nameOf(parsed, inForce().limits);
    await removeCounter(context, counter);
    leases.delete(counter.id);
  }

  const internals: RateInternals = {
    kind: 'rate',
    report,
    understands: isCalendar ? ['cost', 'limit', 'resetsAt', 'ip'] : ['cost', 'limit', 'ip'],
    quota: () => inForce().limits,
    prepare,
  };
  const take: RateLimiter['take'] = async (key, options) => takeAlone(await prepare(key, options));
  const limiter: RateLimiter = { name, take, peek: (key, options) => adjust(key, 0, options), adjust, reset };
  return withInternals(limiter, internals);
}

/** A suspended caller is refused like any other, and shadow mode refuses nobody. */
function checkFit(cost: number, { limit, mode }: RateLimits): void {
  const most = Math.min(limit, MAX_UNITS);
  if (cost <= most || limit === 0 || mode !== 'enforce') return;
  const problem = `cost is ${cost}, which can never fit the limit of ${most}`;
  throw new LimiterError('COST_EXCEEDS_LIMIT', `${problem}; split the request or raise the limit.`);
}
