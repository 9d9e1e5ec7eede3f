import { longest, type Refusal } from '../base/refusal.js';
import { internalsOf } from '../limiter/internals.js';
import type { Charge } from './charge.js';
import type { RateInternals, RateKey, RateLimiter, TakeOptions } from './rate-limiter.js';
import type { QuotaStatus, RateDecision } from './status.js';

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
  const charges = await Promise.all(limiters.map((limiter) => chargeFor(limiter, key, options)));
  const decisions = new Map<Charge, RateDecision | undefined>();
  let refusal: Refusal | undefined;
  for (const charge of charges.toSorted((a, b) => a.order - b.order)) {
    // After a refusal the rest are only asked for their waits, as the longest is the true one.
    const decision = await (refusal ? charge.preview() : charge.apply());
    decisions.set(charge, decision);
    if (decision && !decision.allowed) refusal = longest([refusal, decision]);
  }
  if (refusal) await Promise.all(charges.map((charge) => charge.refund()));

  const quotas = charges.flatMap((charge, index) => {
    const decision = decisions.get(charge);
    if (!decision || (refusal && decision.allowed)) return [];
    charge.close();
    return decision.enforced ? { name: limiters[index]?.name ?? '', ...decision } : [];
  });
  return { refusal, quotas };
}

async function chargeFor(limiter: RateLimiter, key: RateKey, options: TakeOptions): Promise<Charge> {
  const ours = internalsOf<RateInternals>(limiter.take);
  if (ours) return ours.prepare(key, options);
  // A stub or a wrapper cannot be refunded, so it is asked last.
  const nothing = async (): Promise<undefined> => undefined;
  const apply = (): Promise<RateDecision> => limiter.take(key, options);
  return { order: Number.MAX_SAFE_INTEGER, apply, preview: nothing, refund: nothing, close() {} };
}
