import type { Context, MiddlewareHandler } from 'hono';
import type { Limits } from '../http/limit-table.js';
import { createLockoutGuard, type LockoutMethods, type LockoutOptionsFor } from '../http/lockout-guard.js';
import { createRateGuard, type RateOptionsFor } from '../http/rate-guard.js';
import { headersOf } from '../http/web/request.js';
import type { Lockout } from '../lockout/lockout.js';
import { toMiddleware } from './middleware.js';

export interface LockoutGuardOptions<C extends Context = Context> extends LockoutOptionsFor<C> {}

export type LockoutGuard = MiddlewareHandler & LockoutMethods<Context>;

export interface RateLimitGuardOptions<C extends Context = Context> extends RateOptionsFor<C> {}

/**
 * Refuses a locked client before the handler runs, and counts the handler's failures.
 *
 * @example
 * const resource = async (c) => (await c.req.json()).username;
 * app.post('/login', lockoutGuard(lockout, { resource, outcome: byStatus({ success: [200] }) }), signIn);
 */
export function lockoutGuard<C extends Context = Context>(
  lockout: Lockout,
  options: LockoutGuardOptions<C>,
): LockoutGuard {
  const { guard, methods } = createLockoutGuard(lockout, options, (c: Context) => headersOf(c.req.raw));
  return Object.assign(toMiddleware(guard), methods as LockoutMethods<Context>);
}

/**
 * Refuses a caller who is over the limit, and puts the RateLimit headers on every reply.
 *
 * @example
 * app.use(rateLimitGuard([burst, daily], { key: 'user' }));
 */
export function rateLimitGuard<C extends Context = Context>(
  limits: Limits<NoInfer<C>>,
  options: RateLimitGuardOptions<C> = {},
): MiddlewareHandler {
  return toMiddleware(createRateGuard<C>(limits, options));
}
