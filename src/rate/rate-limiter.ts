import { LruMap } from 'toad-cache';
import { LimiterError } from '../base/errors.js';
import { warn, warnOfUnknownOptions } from '../base/reporter.js';
import { check, fields, must, wholeNumber } from '../base/validate.js';
import type { CounterName } from '../identity/keys.js';
import { withInternals } from '../limiter/internals.js';
import { type LimiterOptions, limiterFields } from '../limiter/options.js';
import { setUp } from '../limiter/set-up.js';
import { isExempt, type ParsedKey, parseKey, type RateKey, removeCounter, standingOf, subjectOf } from './callers.js';
import { Charge } from './charge.js';
import { QuotaCounter } from './counting.js';
import { Lease } from './lease.js';
import { checkLimit, checkResetsAt, underPlan } from './plan.js';
import {
  isPeriod,
  MAX_UNITS,
  monthWarning,
  overrideQuota,
  type Quota,
  type QuotaOptions,
  quotaFields,
  toQuota,
} from './quota.js';
import { decideAlone, type PlanOptions, type RateInternals, type TakeOptions } from './share.js';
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
  const parts = setUp(checked, (overrides) => toQuota(overrideQuota(name, checked, overrides)));
  const { now, report, keys, inForce, openVisit } = parts;
  const isCalendar = isPeriod(checked.window);
  const leases = new LruMap<Lease>(MAX_LEASES);
  const warning = monthWarning(checked.window);
  if (warning) warn(report, 'MONTH_IS_MINUTES', warning);

  function nameOf(key: ParsedKey, { period, windowMs }: Quota): CounterName {
    // Each window has an item of its own, because slices that suit one would be dropped too early under another.
    return keys.counter(subjectOf(parts, key), 'rate', period ?? `${windowMs}`);
  }

  /** `mayRefuse` is false for a call that has no way to refuse. */
  async function open(key: ParsedKey, plan: PlanOptions, mayRefuse: boolean): Promise<QuotaCounter> {
    checkLimit(plan.limit, MAX_UNITS);
    const endsAtMs = checkResetsAt(plan.resetsAt, isCalendar, now());
    const visit = await openVisit();
    const quota = underPlan(inForce().limits, plan.limit, endsAtMs);
    // A call that began within the caller's period belongs to it, even if that ends meanwhile.
    const clock = (): number => Math.min(now(), (quota.endsAtMs ?? Number.POSITIVE_INFINITY) - 1);
    return new QuotaCounter({ ...nameOf(key, quota), quota }, mayRefuse ? visit : visit.withoutRefusals(), clock);
  }

  async function prepare(key: RateKey, options: TakeOptions = {}): Promise<Charge> {
    warnOfUnknownOptions(report, 'take', options, ['cost', 'limit', 'resetsAt', 'ip']);
    const { cost = 1 } = options;
    const parsed = parseKey(key);
    check(costSchema, cost, 'INVALID_COST', ['cost']);
    const counter = await open(parsed, options, options.limit !== Number.POSITIVE_INFINITY);
    const { id, quota } = counter.counter;
    checkFit(cost, quota);
    const standing = standingOf(parts, parsed, options.ip);
    const lease = quota.lease > 1 ? (leases.get(id) ?? new Lease()) : undefined;
    // A request that spends nothing must not push a paid lease out of memory.
    if (lease && standing.isCounted && cost > 0) leases.set(id, lease);
    const reopen = async (): Promise<QuotaCounter> =>
      new QuotaCounter(counter.counter, (await openVisit()).followUp(), now);
    return new Charge({ limiter: name, counter, reopen, lease, cost, ...standing }, report);
  }

  async function adjust(key: RateKey, units: number, options: PlanOptions = {}): Promise<QuotaReport> {
    warnOfUnknownOptions(report, 'peek or adjust', options, ['limit', 'resetsAt']);
    const parsed = parseKey(key);
    check(unitsSchema, units, 'INVALID_COST', ['units']);
    const counter = await open(parsed, options, false);
    const { visit, quota } = counter;
    const lease = leases.get(counter.counter.id);
    if (units !== 0) await lease?.handBack(counter);
    const item = await counter.adjust(units);
    const enforced = quota.mode === 'enforce' && !visit.isWaived && !isExempt(parts, parsed);
    return { ...statusOf(item, quota, counter.now(), enforced, lease?.unitsAt(now())), degraded: visit.degraded };
  }

  async function reset(key: RateKey): Promise<void> {
    const parsed = parseKey(key);
    await parts.loadPatiently();
    const counter = nameOf(parsed, inForce().limits);
    await removeCounter(parts, checked.store, counter);
    leases.delete(counter.id);
  }

  const internals: RateInternals = {
    kind: 'rate',
    report,
    understands: isCalendar ? ['cost', 'limit', 'resetsAt', 'ip'] : ['cost', 'limit', 'ip'],
    quota: () => inForce().limits,
    prepare,
  };
  const take: RateLimiter['take'] = async (key, options) => decideAlone(await prepare(key, options));
  const limiter: RateLimiter = { name, take, peek: (key, options) => adjust(key, 0, options), adjust, reset };
  return withInternals(limiter, internals);
}

/** A suspended caller is refused like any other, and shadow mode refuses nobody. */
function checkFit(cost: number, { limit, mode }: Quota): void {
  const most = Math.min(limit, MAX_UNITS);
  if (cost <= most || limit === 0 || mode !== 'enforce') return;
  const problem = `cost is ${cost}, which can never fit the limit of ${most}`;
  throw new LimiterError('COST_EXCEEDS_LIMIT', `${problem}; split the request or raise the limit.`);
}
