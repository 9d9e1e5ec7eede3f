import type { Limits } from '../http/limit-table.js';
import { LEDGER, type RateCheckOptions, rateCheck } from '../http/rate-check.js';
import { type Guard, responseTo, toIncoming, withHeaders } from './exchange.js';

export interface RateLimitGuardOptions extends RateCheckOptions<Request, Response> {}

/**
 * Refuses a caller who is over the limit, and puts the RateLimit headers on every reply.
 *
 * @example
 * const guard = rateLimitGuard([burst, daily], { key: 'user' });
 * const response = await guard(request, () => app.fetch(request), { event });
 */
export function rateLimitGuard(limits: Limits<Request>, options: RateLimitGuardOptions = {}): Guard {
  const admit = rateCheck(limits, options);
  return async (request, handler, origin) => {
    const isOutermost = !(LEDGER in request);
    try {
      const { stop, headers } = await admit(toIncoming(request, origin));
      if (stop) return responseTo(request, stop);
      const response = await handler();
      const added = headers();
      return 'RateLimit' in added ? withHeaders(request, response, added) : response;
    } finally {
      // The same Request may be served again.
      if (isOutermost) Reflect.deleteProperty(request, LEDGER);
    }
  };
}
