import type { Limits } from '../http/limit-table.js';
import { LockoutCheck, type LockoutCheckOptions, type LockoutMethods } from '../http/lockout-check.js';
import { RateCheck, type RateCheckOptions } from '../http/rate-check.js';
import { headersOf } from '../http/web/request.js';
import type { Lockout } from '../lockout/lockout.js';
import { type Guard, toGuard } from './wrapper.js';

export interface LockoutGuardOptions extends LockoutCheckOptions<Request, Response> {}

export interface LockoutGuard extends Guard, LockoutMethods<Request> {}

export interface RateLimitGuardOptions extends RateCheckOptions<Request, Response> {}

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
  const check = new LockoutCheck(lockout, options);
  return Object.assign(toGuard(check.admit), check.methods(headersOf));
}

/**
 * Refuses a caller who is over the limit, and puts the RateLimit headers on every reply.
 *
 * @example
 * const guard = rateLimitGuard([burst, daily], { key: 'user' });
 * const response = await guard(request, () => app.fetch(request), { event });
 */
export function rateLimitGuard(limits: Limits<Request>, options: RateLimitGuardOptions = {}): Guard {
  return toGuard(new RateCheck(limits, options).admit);
}
