// The deployment's own limiters, built from its catalog so that the CLI reads what its functions wrote.
import { mailKey } from '../../app/api/mail-quota.js';
import { normalizeResource } from '../../identity/resource.js';
import {
  type ConcurrencyLimiter,
  createConcurrencyLimiter,
  createLockout,
  createRateLimiter,
  type LimiterOptions,
  type Lockout,
  livePolicy,
  type RateLimiter,
} from '../../index.js';
import { chooseLimiter, isCap, isLockout, isQuota } from './catalog.js';
import type { Deployment } from './deployment.js';

export type QuotaLimiter = RateLimiter | ConcurrencyLimiter;

export async function lockoutOf(
  { catalog, store, secret }: Deployment,
  name: string | undefined,
  warnings: string[] = [],
): Promise<Lockout> {
  const { hasCaptcha: _, ...options } = chooseLimiter(catalog, name, 'lockout', isLockout);
  return createLockout({
    ...options,
    store,
    secret: await secret(),
    policy: livePolicy(),
    onEvent: (event) => event.type === 'policy-failed' && warnings.push(event.message),
  });
}

export async function limiterOf(
  { catalog, store, secret }: Deployment,
  name: string | undefined,
  onTrouble: (message: string) => void = () => {},
): Promise<QuotaLimiter> {
  const coded = chooseLimiter(catalog, name, 'rate limiter', isQuota);
  const options: LimiterOptions = {
    name: coded.name,
    store,
    secret: await secret(),
    policy: livePolicy(),
    onEvent: (event) => 'message' in event && onTrouble(event.message),
  };
  return isCap(coded)
    ? createConcurrencyLimiter({ ...coded, ...options })
    : createRateLimiter({ ...coded, ...options });
}

/** The key under which the stack counts this account's unlock mails just now. */
export async function mailKeyOf(lockout: Lockout, resource: string): Promise<string> {
  return mailKey(normalizeResource(resource), await lockout.trust({ resource }), Date.now());
}
