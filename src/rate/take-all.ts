import { longest, type Refusal } from '../base/refusal.js';
import type { Charge, QuotaStatus, RateDecision } from './charge.js';
import type { RateKey, RateLimiter, TakeOptions } from './rate-limiter.js';

export interface JointDecision {
  readonly refusal: Refusal | undefined;
  /** The quotas that a client should pace itself by. */
  readonly quotas: readonly (QuotaStatus & { readonly name: string })[];
}

/** Charges every limiter, or none. */
export async function takeAll(
  limiters: readonly RateLimiter[],
  key: RateKey,
  options: TakeOptions,
): Promise<JointDecision> {
  const charges = await Promise.all(limiters.map((limiter) => limiter.prepare(key, options)));
  const decisions = new Map<Charge, RateDecision>();
  let refusal: Refusal | undefined;
  for (const charge of charges.toSorted(likeliestToRefuse)) {
    // After a refusal the rest are only asked for their waits, as the longest is the true one.
    const decision = await (refusal ? charge.preview() : charge.apply());
    decisions.set(charge, decision);
    if (!decision.allowed) refusal = longest([refusal ?? decision, decision]);
  }
  if (refusal) await Promise.all(charges.map((charge) => charge.refund()));

  const quotas = charges.flatMap((charge) => {
    const decision = decisions.get(charge);
    if (!decision || (refusal && decision.allowed)) return [];
    charge.close();
    return decision.enforced ? { name: charge.terms.name, ...decision } : [];
  });
  return { refusal, quotas };
}

// A burst that is doomed anyway must not fill a daily quota, even for the moment until its refund.
function likeliestToRefuse(a: Charge, b: Charge): number {
  return Number(b.isKnownRefusal) - Number(a.isKnownRefusal) || a.terms.quota.windowMs - b.terms.quota.windowMs;
}
