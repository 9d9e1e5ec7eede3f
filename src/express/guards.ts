import type { Request } from 'express';
import type { Limits } from '../http/limit-table.js';
import { LockoutCheck, type LockoutCheckOptions, type LockoutMethods } from '../http/lockout-check.js';
import { RateCheck, type RateCheckOptions } from '../http/rate-check.js';
import { toHeaderLines } from '../http/sources/headers.js';
import type { Lockout } from '../lockout/lockout.js';
import { type Middleware, toMiddleware } from './middleware.js';

export interface LockoutGuardOptions<Req extends Request = Request> extends LockoutCheckOptions<Req, unknown> {}

export type LockoutGuard = Middleware & LockoutMethods<Request>;

export interface RateLimitGuardOptions<Req extends Request = Request> extends RateCheckOptions<Req, unknown> {}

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
  const check = new LockoutCheck(lockout, options);
  const methods: LockoutMethods<Request> = check.methods((req: Request) => toHeaderLines(req.headers));
  return Object.assign(toMiddleware(check.admit, 'start'), methods);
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
  return toMiddleware(new RateCheck<Req, unknown>(limits, options).admit, 'end');
}
