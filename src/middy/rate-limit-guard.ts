import * as v from 'valibot';
import { hasCode } from '../base/errors.js';
import { callback, check, fields, flag, isRecord, must } from '../base/validate.js';
import { CALLER_KEYS, type CallerKey, callerOf } from '../http/caller.js';
import { type AddressSource, addressReader } from '../http/client-address.js';
import { compileLimits, type Limits } from '../http/limit-table.js';
import { problem, refusalProblem } from '../http/problem.js';
import { rateHeaders } from '../http/rate-headers.js';
import { takeAll } from '../rate/take-all.js';
import { answerRejection, Rejection } from './rejection.js';
import { httpResponseOf, withHeaders } from './response.js';
import type { GuardedEvent, Middleware, MiddyRequest, ParsedHttpEvent } from './types.js';

export interface RateLimitGuardOptions<Event> {
  /** Default `'ip'`. */
  readonly key?: CallerKey<Event>;
  /** Units that a request uses. One that can never fit is a 400. Default 1. */
  readonly cost?: (event: Event) => number;
  /** Default: whoever connected to AWS. No forwarded header is trusted. */
  readonly address?: AddressSource<Event>;
  /** Also sends the fields of earlier drafts, and `X-RateLimit-*`. Default false. */
  readonly olderHeaders?: boolean;
}

const optionsSchema = fields({
  key: v.optional(
    must(
      (key) => typeof key === 'function' || CALLER_KEYS.some((name) => name === key),
      `use one of '${CALLER_KEYS.join("', '")}', or a function`,
    ),
  ),
  cost: v.optional(callback('give a function from the event to a whole number')),
  address: v.optional(v.unknown()),
  olderHeaders: v.optional(flag),
});

export function rateLimitGuard<Event = ParsedHttpEvent>(
  limits: Limits,
  options: RateLimitGuardOptions<Event> = {},
): Middleware<GuardedEvent<Event>> {
  check(optionsSchema, options, 'INVALID_OPTIONS');
  const { key = 'ip', cost, olderHeaders = false } = options;
  const chooseLimiters = compileLimits(limits);
  const readAddress = addressReader(options.address);
  const headersOf = new WeakMap<object, Record<string, string>>();

  async function before(request: MiddyRequest<Event>): Promise<void> {
    const { event } = request;
    const ip = readAddress(event);
    const caller = await callerOf(key, event);
    const taking = takeAll(chooseLimiters(event, caller), caller ?? { ip }, { cost: cost?.(event), ip });
    const { refusal, quotas } = await taking.catch((error) => {
      const isTheRequestsFault = hasCode(error, 'COST_EXCEEDS_LIMIT', 'INVALID_COST');
      throw isTheRequestsFault ? new Rejection(problem(400, `Refused: ${error.detail}`, { code: error.code })) : error;
    });
    const headers = rateHeaders(quotas, olderHeaders);
    if (refusal) throw new Rejection(refusalProblem(refusal, headers));
    if (quotas.length > 0) headersOf.set(request, headers);
  }

  async function after(request: MiddyRequest<Event>): Promise<void> {
    const headers = headersOf.get(request);
    const response = httpResponseOf(request);
    if (headers && response) request.response = withHeaders(request.event, response, headers);
  }

  async function onError(request: MiddyRequest<Event>): Promise<void> {
    const { error, response } = request;
    const headers = headersOf.get(request);
    if (error instanceof Rejection) {
      answerRejection(request);
      // In place, as a copy would freeze the headers before outer middleware has added its own.
      const own = (request.response as { headers?: Record<string, string> }).headers;
      if (own) Object.assign(own, { ...headers, ...own });
    } else if (response !== undefined) {
      await after(request);
    } else if (headers && isRecord(error) && 'statusCode' in error) {
      // An outer http-error-handler will build the response from these.
      Reflect.set(error, 'headers', { ...(error.headers as object), ...headers });
    }
  }

  return { before, after, onError } as Middleware<unknown>;
}
