import type { Request } from 'express';
import type { Limits } from '../http/limit-table.js';
import { createLockoutGuard, type LockoutMethods, type LockoutOptionsFor } from '../http/lockout-guard.js';
import { createRateGuard, type RateOptionsFor } from '../http/rate-guard.js';
import { toHeaderLines } from '../http/sources/headers.js';
import type { Lockout } from '../lockout/lockout.js';
import { type Middleware, toMiddleware } from './middleware.js';

export interface LockoutGuardOptions<Req extends Request = Request> extends LockoutOptionsFor<Req> {}

export type LockoutGuard = Middleware & LockoutMethods<Request>;

export interface RateLimitGuardOptions<Req extends Request = Request> extends RateOptionsFor<Req> {}

/**
 * Refuses a locked client before the handler runs, and counts the handler's failures. Put it after the body parser.
 *
 * @example
 * const resource = (req) => req.body?.username;
 * app.post('/login', lockoutGuard(lockout, { resource, outcome: byStatus({ success: [200] }) }), signIn);
 */
export function lockoutGuard<Req extends Request = Request>(
  lockout: Lockout,
  options: LockoutGuardOptions<Req>,
): LockoutGuard {
  const { guard, methods } = createLockoutGuard(lockout, options, (req: Request) => toHeaderLines(req.headers));
  return Object.assign(toMiddleware(guard), methods as LockoutMethods<Request>);
}

/**
 * Refuses a caller who is over the limit, and puts the RateLimit headers on every reply.
 *
 * @example
 * app.use(rateLimitGuard([burst, daily], { key: 'user' }));
 */
export function rateLimitGuard<Req extends Request = Request>(
  limits: Limits<NoInfer<Req>>,
  options: RateLimitGuardOptions<Req> = {},
): Middleware {
  return toMiddleware(createRateGuard<Req>(limits, options));
}
