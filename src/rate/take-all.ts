import { longest, type Refusal } from '../base/refusal.js';
import { internalsOf } from '../limiter/internals.js';
import type { Charge } from './charge.js';
import type { RateInternals, RateKey, RateLimiter, TakeOptions } from './rate-limiter.js';
import type { QuotaStatus, RateDecision } from './status.js';

/** What is needed of a limiter in order to take from it. Without `adjust`, a stub or wrapper is never refunded. */
export type Takeable = Pick<RateLimiter, 'name' | 'take'> & Partial<Pick<RateLimiter, 'adjust'>>;

export interface Take extends TakeOptions {
  readonly limiter: Takeable;
  readonly key: RateKey;
}

export interface NamedQuota extends QuotaStatus {
  readonly name: string;
}

export type JointDecision = ({ readonly allowed: true } | Refusal) & {
  /** The enforced quotas. After a refusal, only those that refused. */
  readonly quotas: readonly NamedQuota[];
};

/**
 * One decision over several limiters and keys. A refusal by one charges none, and has the longest wait.
 *
 * @example
 * const { allowed } = await takeAll([
 *   { limiter: perUser, key: userId },
 *   { limiter: perTenant, key: tenantId, limit: plan.requestsPerMinute },
 * ]);
 */
export async function takeAll(takes: readonly Take[]): Promise<JointDecision> {
  const charges = await Promise.all(takes.map(chargeFor));
  const decisions = new Map<Charge, RateDecision | undefined>();
  const refundAll = (): Promise<unknown> => Promise.all(charges.map((charge) => charge.refund()));
  let refused: Refusal | undefined;
  for (const charge of charges.toSorted((a, b) => a.order() - b.order())) {
    // After a refusal the rest are only asked for their waits.
    const decision = await (refused ? charge.preview?.() : charge.apply())?.catch(async (error: unknown) => {
      await refundAll();
      throw error;
    });
    decisions.set(charge, decision);
    if (decision && !decision.allowed) refused = longest([refused, decision]);
  }
  if (refused) await refundAll();

  const quotas = charges.flatMap((charge, index) => {
    const decision = decisions.get(charge);
    if (!decision || (refused && decision.allowed)) return [];
    charge.close?.();
    return decision.enforced ? { name: takes[index]?.limiter.name ?? '', ...decision } : [];
  });
  if (!refused) return { allowed: true, quotas };
  const { reason, rule, retryAfterSeconds } = refused;
  return { allowed: false, reason, rule, retryAfterSeconds, quotas };
}

async function chargeFor({ limiter, key, ...options }: Take): Promise<Charge> {
  const ours = internalsOf<RateInternals>(limiter.take);
  if (ours) return ours.prepare(key, options);
  let decision: RateDecision | undefined;
  return {
    // Last, because its refund is the least exact.
    order: () => Number.MAX_SAFE_INTEGER,
    apply: async () => (decision = await limiter.take(key, options)),
    refund: async () => decision?.allowed && limiter.adjust?.(key, -(options.cost ?? 1)),
  };
}
