import * as v from 'valibot';
import { type Duration, duration, toMs } from '../base/duration.js';
import { warnOfUnknownOptions } from '../base/reporter.js';
import { check, fields, oneOf, type Schema, wholeNumber } from '../base/validate.js';
import { StoredItem } from '../counters/stored-item.js';
import { SLOTS_RULE } from '../counters/tickets/ticket.js';
import type { CounterName } from '../identity/keys.js';
import { createContext, isEnforced } from '../limiter/context.js';
import { withInternals } from '../limiter/internals.js';
import { type LimiterOptions, limiterFields } from '../limiter/options.js';
import type { Overrides } from '../policy/document.js';
import { callerOf, isExempt, type ParsedKey, parseKey, type RateKey, removeCounter, subjectOf } from './callers.js';
import { type RateInternals, type TakeOptions, takeAlone } from './pending-take.js';
import { checkLimit } from './plan.js';
import { type Cap, SlotTake, slotStatus } from './slot-take.js';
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
  const context = createContext(checked, (overrides): Cap => {
    const { limit, maxHold, mode } = overrideCap(name, checked, overrides);
    return { limit, maxHoldMs: toMs(maxHold), mode };
  });
  const { now, report, keys, inForce, startCalls } = context;
  const understands = ['limit', 'ip'] as const;

  function capFor(plan: number | undefined): Cap {
    const { limits } = inForce();
    return { ...limits, limit: plan ?? limits.limit };
  }

  function counterFor(key: ParsedKey): CounterName {
    return keys.counter(subjectOf(context, key), SLOTS_RULE, '');
  }

  async function prepare(key: RateKey, options: TakeOptions = {}): Promise<SlotTake> {
    warnOfUnknownOptions(report, 'take', options, understands);
    const parsed = parseKey(key);
    checkLimit(options.limit, MAX_SLOTS);
    const calls = await startCalls();
    const caller = callerOf(context, parsed, options.ip);
    return new SlotTake(context, { calls, counter: counterFor(parsed), cap: capFor(options.limit), ...caller });
  }

  async function peek(key: RateKey, options: TakeOptions = {}): Promise<QuotaReport> {
    warnOfUnknownOptions(report, 'peek', options, ['limit']);
    const parsed = parseKey(key);
    checkLimit(options.limit, MAX_SLOTS);
    const calls = await startCalls();
    const item = await new StoredItem(calls, counterFor(parsed)).peek();
    const cap = capFor(options.limit);
    const enforced = isEnforced(calls, cap.mode, !isExempt(context, parsed));
    return { ...slotStatus(item, cap, now(), enforced), degraded: calls.degraded };
  }

  async function reset(key: RateKey): Promise<void> {
    const parsed = parseKey(key);
    await context.loadPatiently();
    await removeCounter(context, counterFor(parsed));
  }

  const internals: RateInternals = { kind: 'rate', report, understands, prepare };
  const take: ConcurrencyLimiter['take'] = async (key, options) => takeAlone(await prepare(key, options));
  return withInternals({ name, take, peek, reset }, internals);
}
