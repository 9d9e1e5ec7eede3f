import { isRecord } from '../base/validate.js';
import type { Limits } from '../http/limit-table.js';
import { type RateCheckOptions, type RateResult, rateCheck } from '../http/rate-check.js';
import { answerer, Rejection, toIncoming } from './rejection.js';
import { httpResponseOf, withHeaders } from './response.js';
import type { GuardedEvent, Middleware, MiddyRequest, ParsedHttpEvent } from './types.js';

export interface RateLimitGuardOptions<Event> extends RateCheckOptions<Event, unknown> {}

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
  const admit = rateCheck<Event, unknown>(limits, options);
  const { answer, observe } = answerer();
  const passed = new WeakMap<object, RateResult<unknown> & { readonly event: Event }>();

  async function before(request: MiddyRequest<Event>): Promise<void> {
    const { event } = request;
    const result = await admit(toIncoming(request));
    if (result.stop) throw new Rejection(result.stop);
    passed.set(request, { ...result, event });
  }

  async function after(request: MiddyRequest<Event>): Promise<void> {
    observe(request.response);
    const { event, headers: headersOf } = passed.get(request) ?? {};
    const headers = headersOf?.() ?? {};
    const response = 'RateLimit' in headers && httpResponseOf(event, request.response);
    if (response) request.response = withHeaders(event, response, headers);
  }

  async function onError(request: MiddyRequest<Event>): Promise<void> {
    const { error } = request;
    const { event = request.event, headers } = passed.get(request) ?? {};
    answer(request, event);
    if (request.response !== undefined) {
      await after(request);
    } else if (headers && isRecord(error) && 'statusCode' in error) {
      // An outer http-error-handler will build the response from these.
      Reflect.set(error, 'headers', { ...Object(error.headers), ...headers() });
    }
  }

  const guard: Middleware<Event> = { before, after, onError };
  return guard as Middleware<unknown>;
}
