import { longest, type Refusal } from '../refusal.js';
import type { Charge, QuotaStatus, RateDecision, RateKey, RateLimiter, TakeOptions } from './rate-limiter.js';

export interface JointDecision {
  readonly refusal: Refusal | undefined;
  /** The quotas that a client should pace itself by. */
  readonly quotas: readonly (QuotaStatus & { readonly name: string })[];
}

interface Part {
  readonly name: string;
  readonly charge: Charge;
  readonly decision: RateDecision;
}

/** Charges every limiter, or none. */
export async function takeAll(
  limiters: readonly RateLimiter[],
  key: RateKey,
  options: TakeOptions,
): Promise<JointDecision> {
  const prepared = await Promise.all(
    limiters.map(async (limiter) => ({ name: limiter.name, charge: await limiter.prepare(key, options) })),
  );
  const applyWhere = (isKnownRefusal: boolean): Promise<Part[]> =>
    Promise.all(
      prepared
        .filter(({ charge }) => charge.isKnownRefusal === isKnownRefusal)
        .map(async (part) => ({ ...part, decision: await part.charge.apply() })),
    );

  // Known refusals go first, so that a flood against one limit costs the others no writes.
  const parts = await applyWhere(true);
  if (parts.every(({ decision }) => decision.allowed)) parts.push(...(await applyWhere(false)));

  const refusal = longest(parts.flatMap(({ decision }) => (decision.allowed ? [] : decision)));
  if (refusal) await Promise.all(parts.map(({ charge }) => charge.refund()));
  const deciding = parts.filter(({ decision }) => !(refusal && decision.allowed));
  for (const { charge } of deciding) charge.close();
  return {
    refusal,
    quotas: deciding.flatMap(({ name, decision }) => (decision.enforced ? { name, ...decision } : [])),
  };
}
