import { longest, type Refusal } from '../base/refusal.js';
import { check } from '../base/validate.js';
import { internalsOf } from '../limiter/internals.js';
import type { RateKey } from './callers.js';
import type { ConcurrencyLimiter } from './concurrency-limiter.js';
import { limiterSchema, type PendingTake, type RateInternals, type TakeOptions } from './pending-take.js';
import type { RateLimiter } from './rate-limiter.js';
import type { QuotaStatus, RateDecision, Releasable, Settleable, SlotDecision } from './status.js';

export interface Take extends TakeOptions {
  readonly limiter: RateLimiter | ConcurrencyLimiter;
  readonly key: RateKey;
}

export interface NamedQuota extends QuotaStatus {
  readonly name: string;
}

/** One limiter's part in an admitted decision. A rate limiter's has `settle`, and a concurrency limiter's `release`. */
export interface Part extends NamedQuota, Partial<Settleable>, Partial<Releasable> {}

/** What `take` would give for each of these, if it were admitted. */
type PartsOf<Takes extends readonly Take[]> = {
  readonly [Index in keyof Takes]: Part & Abilities<Takes[Index]['limiter']>;
};

type Abilities<Limiter> = Limiter extends RateLimiter ? Settleable : Releasable;

export type JointDecision<Takes extends readonly Take[] = readonly Take[]> = {
  /** The enforced quotas. After a refusal, only those that refused. */
  readonly quotas: readonly Part[];
} & (
  | Refusal
  | {
      readonly allowed: true;
      /** One for each take, in the order given. */
      readonly parts: PartsOf<Takes>;
      /** Frees every slot that the decision took. */
      release(): Promise<void>;
    }
);

/**
 * One decision over several limiters and keys. A refusal by one charges none, and has the longest wait.
 *
 * @example
 * const { allowed } = await takeAll([
 *   { limiter: perUser, key: userId },
 *   { limiter: perTenant, key: tenantId, limit: plan.requestsPerMinute },
 * ]);
 */
export async function takeAll<const Takes extends readonly Take[]>(takes: Takes): Promise<JointDecision<Takes>> {
  const pending = await Promise.all(takes.map(prepare));
  const decisions = await (pending.every((one) => one.hasAmpleRoom()) ? takeAtOnce(pending) : takeInTurn(pending));
  const refused = longest([...decisions.values()].map((decision) => (decision.allowed ? undefined : decision)));
  if (refused) await Promise.all(pending.map((one) => one.undo()));

  // After a refusal, the limiters that would have admitted the request have nothing to report.
  const finishing = pending.map(async (one, index): Promise<Part[]> => {
    const decision = decisions.get(one);
    if (decision?.allowed !== !refused) return [];
    await one.finish(decision);
    return [{ name: takes[index]?.limiter.name ?? '', ...decision }];
  });
  const parts: readonly Part[] = (await Promise.all(finishing)).flat();
  const quotas = parts.filter(({ enforced }) => enforced);
  if (refused) {
    const { reason, rule, retryAfterSeconds } = refused;
    return { allowed: false, reason, rule, retryAfterSeconds, quotas };
  }
  async function release(): Promise<void> {
    await Promise.all(parts.map((part) => part.release?.()));
  }
  return { allowed: true, quotas, parts: parts as PartsOf<Takes>, release };
}

type Decisions = Map<PendingTake, RateDecision | SlotDecision>;

async function takeAtOnce(pending: readonly PendingTake[]): Promise<Decisions> {
  return new Map(await Promise.all(pending.map(async (one) => [one, await one.take()] as const)));
}

/** Where a refusal is likely, so that a flood that one limiter stops does not fill the others for a moment. */
async function takeInTurn(pending: readonly PendingTake[]): Promise<Decisions> {
  const decisions: Decisions = new Map();
  let isRefused = false;
  for (const one of pending.toSorted((a, b) => a.order() - b.order())) {
    // After a refusal the rest are only asked for their waits.
    const decision: RateDecision | SlotDecision = await (isRefused ? one.preview() : one.take());
    decisions.set(one, decision);
    isRefused ||= !decision.allowed;
  }
  return decisions;
}

/** Throws what `takeAll` would throw for a bad take, and spends nothing. */
export async function checkAll(takes: readonly Take[]): Promise<void> {
  await Promise.all(takes.map(prepare));
}

async function prepare({ limiter, key, ...options }: Take): Promise<PendingTake> {
  check(limiterSchema, limiter, 'INVALID_OPTIONS', ['limiter']);
  return internalsOf<RateInternals>(limiter).prepare(key, options);
}
