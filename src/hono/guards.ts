import type { Context, MiddlewareHandler } from 'hono';
import type { Limits } from '../http/limit-table.js';
import { LockoutCheck, type LockoutCheckOptions, type LockoutMethods } from '../http/lockout-check.js';
import { RateCheck, type RateCheckOptions } from '../http/rate-check.js';
import { headersOf } from '../http/web/request.js';
import type { Lockout } from '../lockout/lockout.js';
import { toMiddleware } from './middleware.js';

export interface LockoutGuardOptions<C extends Context = Context> extends LockoutCheckOptions<C, Response> {}

export type LockoutGuard = MiddlewareHandler & LockoutMethods<Context>;

export interface RateLimitGuardOptions<C extends Context = Context> extends RateCheckOptions<C, Response> {}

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
  const check = new LockoutCheck(lockout, options);
  const methods: LockoutMethods<Context> = check.methods((c: Context) => headersOf(c.req.raw));
  return Object.assign(toMiddleware(check.admit), methods);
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
  return toMiddleware(new RateCheck<C, Response>(limits, options).admit);
}
