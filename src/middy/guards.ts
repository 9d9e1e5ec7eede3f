import type { Limits } from '../http/limit-table.js';
import { createLockoutGuard, type LockoutMethods, type LockoutOptionsFor } from '../http/lockout-guard.js';
import { createRateGuard, type RateOptionsFor } from '../http/rate-guard.js';
import { headersIn } from '../http/sources/event.js';
import type { Lockout } from '../lockout/lockout.js';
import { toMiddleware } from './middleware.js';
import type { GuardedEvent, Middleware, ParsedHttpEvent } from './types.js';

export interface LockoutGuardOptions<Event> extends LockoutOptionsFor<Event> {}

export interface LockoutGuard<Event> extends Middleware<Event>, LockoutMethods<Event, unknown> {}

export interface RateLimitGuardOptions<Event> extends RateOptionsFor<Event> {}

/**
 * Refuses a locked client before the handler runs, and counts the handler's failures. Register it last: a later
 * middleware that returns early would leave the attempt counted.
 *
 * @example
 * middy(signIn)
 *   .use(httpJsonBodyParser())
 *   .use(lockoutGuard(lockout, { resource: (event) => event.body.username, outcome: byStatus({ success: [200] }) }));
 */
export function lockoutGuard<Event = ParsedHttpEvent>(
  lockout: Lockout,
  options: LockoutGuardOptions<Event>,
): LockoutGuard<GuardedEvent<Event>> {
  const { guard, methods } = createLockoutGuard(lockout, options, headersIn);
  return { ...toMiddleware(guard), ...methods } as LockoutGuard<unknown>;
}

/**
 * Refuses a caller who is over the limit, and puts the RateLimit headers on every reply.
 *
 * @example
 * middy(handler).use(rateLimitGuard([burst, daily], { key: 'user' }));
 */
export function rateLimitGuard<Event = ParsedHttpEvent>(
  limits: Limits<NoInfer<Event>>,
  options: RateLimitGuardOptions<Event> = {},
): Middleware<GuardedEvent<Event>> {
  return toMiddleware(createRateGuard<Event>(limits, options)) as Middleware<unknown>;
}
