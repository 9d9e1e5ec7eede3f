import type { Limits } from '../http/limit-table.js';
import { createLockoutGuard, type LockoutMethods, type LockoutOptionsFor } from '../http/lockout-guard.js';
import { createRateGuard, type RateOptionsFor } from '../http/rate-guard.js';
import { headersOf } from '../http/web/request.js';
import type { Lockout } from '../lockout/lockout.js';
import { type Guard, toWrapper } from './wrapper.js';

export interface LockoutGuardOptions extends LockoutOptionsFor<Request> {}

export interface LockoutGuard extends Guard, LockoutMethods<Request> {}

export interface RateLimitGuardOptions extends RateOptionsFor<Request> {}

/**
 * Refuses a locked client before the handler runs, and counts the handler's failures.
 *
 * @example
 * const guard = lockoutGuard(lockout, {
 *   resource: async (request) => (await request.json()).username,
 *   outcome: byStatus({ success: [200] }),
 * });
 * const response = await guard(request, () => signIn(request), { event });
 */
export function lockoutGuard(lockout: Lockout, options: LockoutGuardOptions): LockoutGuard {
  const { guard, methods } = createLockoutGuard(lockout, options, headersOf);
  return Object.assign(toWrapper(guard), methods);
}

/**
 * Refuses a caller who is over the limit, and puts the RateLimit headers on every reply.
 *
 * @example
 * const guard = rateLimitGuard([burst, daily], { key: 'user' });
 * const response = await guard(request, () => app.fetch(request), { event });
 */
export function rateLimitGuard(limits: Limits<Request>, options: RateLimitGuardOptions = {}): Guard {
  return toWrapper(createRateGuard<Request>(limits, options));
}
