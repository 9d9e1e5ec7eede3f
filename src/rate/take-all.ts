import { longest, type Refusal } from '../base/refusal.js';
import { check } from '../base/validate.js';
import { internalsOf } from '../limiter/internals.js';
import type { Charge } from './charge.js';
import {
  type RateInternals,
  type RateKey,
  type RateLimiter,
  rateLimiterSchema,
  type TakeOptions,
} from './rate-limiter.js';
import type { QuotaStatus, RateDecision } from './status.js';

export interface Take extends TakeOptions {
  readonly limiter: RateLimiter;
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
  const parts = await Promise.all(takes.map(prepare));
  let refused: Refusal | undefined;
  for (const part of parts.toSorted((a, b) => a.charge.order() - b.charge.order())) {
    // After a refusal the rest are only asked for their waits.
    part.decision = await (refused ? part.charge.preview() : part.charge.apply());
    if (!part.decision.allowed) refused = longest([refused, part.decision]);
  }
  if (refused) await Promise.all(parts.map(({ charge }) => charge.withdraw()));

  const isAllowed = !refused;
  const deciding = parts.flatMap(({ name, charge, decision }) =>
    decision?.allowed === isAllowed ? { name, charge, decision } : [],
  );
  await Promise.all(deciding.map(({ charge, decision }) => charge.close(decision)));
  const quotas = deciding.flatMap(({ name, decision }) => (decision.enforced ? { name, ...decision } : []));
  if (!refused) return { allowed: true, quotas };
  const { reason, rule, retryAfterSeconds } = refused;
  return { allowed: false, reason, rule, retryAfterSeconds, quotas };
}

/** One limiter's part in the joint decision. */
interface Part {
  readonly name: string;
  readonly charge: Charge;
  decision?: RateDecision;
}

async function prepare({ limiter, key, ...options }: Take): Promise<Part> {
  check(rateLimiterSchema, limiter, 'INVALID_OPTIONS', ['limiter']);
  return { name: limiter.name, charge: await internalsOf<RateInternals>(limiter).prepare(key, options) };
}
