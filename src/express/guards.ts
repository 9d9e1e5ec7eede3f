import type { Request, RequestHandler } from 'express';
import type { Limits } from '../http/limit-table.js';
import { LockoutCheck, type LockoutCheckOptions, type LockoutMethods } from '../http/lockout-check.js';
import { RateCheck, type RateCheckOptions } from '../http/rate-check.js';
import { toHeaderLines } from '../http/sources/headers.js';
import type { Lockout } from '../lockout/lockout.js';
import { toMiddleware } from './middleware.js';

export interface LockoutGuardOptions extends LockoutCheckOptions<Request, unknown> {}

export type LockoutGuard = RequestHandler & LockoutMethods<Request>;

export interface RateLimitGuardOptions extends RateCheckOptions<Request, unknown> {}

/**
 * Refuses a locked client before the handler runs, and counts the handler's failures. Put it after the body parser.
 *
 * @example
 * const resource = (req) => req.body?.username;
 * app.post('/login', lockoutGuard(lockout, { resource, outcome: byStatus({ success: [200] }) }), signIn);
 */
export function lockoutGuard(lockout: Lockout, options: LockoutGuardOptions): LockoutGuard {
  const check = new LockoutCheck(lockout, options);
  const methods = check.methods((req: Request) => toHeaderLines(req.headers));
  return Object.assign(toMiddleware(check.admit, 'start'), methods);
}

/**
 * Refuses a caller who is over the limit, and puts the RateLimit headers on every reply.
 *
 * @example
 * app.use(rateLimitGuard([burst, daily], { key: 'user' }));
 */
export function rateLimitGuard(limits: Limits<Request>, options: RateLimitGuardOptions = {}): RequestHandler {
  return toMiddleware(new RateCheck(limits, options).admit, 'end');
}
