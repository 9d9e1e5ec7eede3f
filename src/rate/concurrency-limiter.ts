import * as v from 'valibot';
import { type Duration, duration, toMs } from '../base/duration.js';
import { warnOfUnknownOptions } from '../base/reporter.js';
import { check, fields, oneOf, type Schema, wholeNumber } from '../base/validate.js';
import { withInternals } from '../limiter/internals.js';
import { type LimiterOptions, limiterFields } from '../limiter/options.js';
import { setUp } from '../limiter/set-up.js';
import { SLOTS_RULE } from '../lockout/tickets.js';
import type { Overrides } from '../policy/document.js';
import type { Counter } from '../store/resilient/visit.js';
import { isExempt, type ParsedKey, parseKey, type RateKey, removeCounter, standingOf, subjectOf } from './callers.js';
import { checkLimit } from './plan.js';
import { decideAlone, type RateInternals, type TakeOptions } from './share.js';
import { type Cap, Slot, slotStatus } from './slot.js';
import type { QuotaReport, SlotDecision } from './status.js';

/** Every slot of a key is in one item. */
export const MAX_SLOTS = 10_000;

export interface CapOptions {
  /** Slots that one key may hold at once. */
  readonly limit: number;
  /** A slot that has not been released is free again after this long. Give more than the function's timeout. */
  readonly maxHold: Duration;
  /** `'shadow'` counts and reports but never refuses. Default `'enforce'`. */
  readonly mode?: 'enforce' | 'shadow';
}

export interface ConcurrencyLimiterOptions extends LimiterOptions, CapOptions {}

export interface ConcurrencyLimiter {
  readonly name: string;
  take(key: RateKey, options?: Pick<TakeOptions, 'limit' | 'ip'>): Promise<SlotDecision>;
  /** Looks at a key's slots in the store, and takes none. */
  peek(key: RateKey, options?: Pick<TakeOptions, 'limit'>): Promise<QuotaReport>;
  /** Frees all of a key's slots. Throws if the store did not confirm it. */
  reset(key: RateKey): Promise<void>;
}

export const capFields: { readonly [Name in keyof CapOptions]-?: Schema<CapOptions[Name]> } = {
  limit: wholeNumber(1, MAX_SLOTS),
  maxHold: duration,
  mode: v.optional(oneOf(['enforce', 'shadow'])),
};

export function overrideCap(limiter: string, coded: CapOptions, overrides: Overrides): Required<CapOptions> {
  const merged = { limit: coded.limit, maxHold: coded.maxHold, mode: coded.mode, ...overrides };
  const { limit, maxHold, mode = 'enforce' } = check(fields(capFields), merged, 'INVALID_POLICY', [limiter]);
  return { limit, maxHold, mode };
}

/**
 * Lets each key have at most `limit` pieces of work in flight, over all instances.
 *
 * @example
 * const inFlight = createConcurrencyLimiter({ name: 'exports', store, secret, limit: 3, maxHold: '30s' });
 * const slot = await inFlight.take('tenant-7');
 * if (slot.allowed) await work().finally(() => slot.release());
 */
export function createConcurrencyLimiter(options: ConcurrencyLimiterOptions): ConcurrencyLimiter {
  const checked = check(fields({ ...limiterFields, ...capFields }), options, 'INVALID_OPTIONS');
  const { name } = checked;
  const parts = setUp(checked, (overrides): Cap => {
    const { limit, maxHold, mode } = overrideCap(name, checked, overrides);
    return { limit, maxHoldMs: toMs(maxHold), mode };
  });
  const { now, report, keys, inForce, openVisit } = parts;
  const understands = ['limit', 'ip'] as const;

  function capFor(plan: number | undefined): Cap {
    const { limits } = inForce();
    return { ...limits, limit: plan ?? limits.limit };
  }

  // No `capacity`, so on a throttled table a key with any slot in use hears "busy".
  function counterFor(key: ParsedKey): Counter {
    return keys.counter(subjectOf(parts, key), SLOTS_RULE, '');
  }

  async function prepare(key: RateKey, options: TakeOptions = {}): Promise<Slot> {
    warnOfUnknownOptions(report, 'take', options, understands);
    const parsed = parseKey(key);
    checkLimit(options.limit, MAX_SLOTS);
    const visit = await openVisit();
    const request = { limiter: name, counter: counterFor(parsed), cap: capFor(options.limit), visit, nowMs: now() };
    return new Slot({ ...request, ...standingOf(parts, parsed, options.ip) }, report);
  }

  async function peek(key: RateKey, options: TakeOptions = {}): Promise<QuotaReport> {
    warnOfUnknownOptions(report, 'peek', options, ['limit']);
    const parsed = parseKey(key);
    checkLimit(options.limit, MAX_SLOTS);
    const visit = (await openVisit()).withoutRefusals();
    const item = await visit.read(counterFor(parsed));
    const cap = capFor(options.limit);
    const enforced = cap.mode === 'enforce' && !visit.isWaived && !isExempt(parts, parsed);
    return { ...slotStatus(item, cap, now(), enforced), degraded: visit.degraded };
  }

  async function reset(key: RateKey): Promise<void> {
    const parsed = parseKey(key);
    await parts.loadPatiently();
    await removeCounter(parts, checked.store, counterFor(parsed));
  }

  const internals: RateInternals = { kind: 'rate', report, understands, prepare };
  const take: ConcurrencyLimiter['take'] = async (key, options) => decideAlone(await prepare(key, options));
  return withInternals({ name, take, peek, reset }, internals);
}
