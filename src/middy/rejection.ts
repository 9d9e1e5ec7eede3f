import type { Reason } from '../base/refusal.js';
import { denial } from '../http/authorizer.js';
import { at, isAlb, isLattice, kindOf } from '../http/event.js';
import { headersFor, type Incoming, type Stop } from '../http/guard.js';
import { isHttpResponse, withHeaders } from './response.js';
import type { MiddyRequest } from './types.js';

/**
 * How a guard stops a request. Returning a response from `before` would skip the outer middleware and lose
 * its CORS and security headers, so the guard throws this and answers it in its own `onError`. Where the event's
 * source takes no response, the error itself is the refusal.
 */
export class Rejection extends Error {
  override readonly name = 'Rejection';
  readonly statusCode: number;
  readonly headers: Record<string, string>;
  readonly expose = true;
  readonly reason: Reason | undefined;
  readonly retryAfterSeconds: number | undefined;
  readonly #stop: Stop<unknown>;

  constructor(stop: Stop<unknown>) {
    super(stop.problem.body);
    this.statusCode = stop.problem.statusCode;
    this.headers = stop.problem.headers;
    this.reason = stop.refusal?.reason;
    this.retryAfterSeconds = stop.refusal?.retryAfterSeconds;
    this.#stop = stop;
  }

  /** The refusal in the form that the event's source expects. Nothing means that it is to be thrown. */
  responseTo(event: unknown, usesPolicies: boolean): unknown {
    const { problem, refusal, reply } = this.#stop;
    const kind = kindOf(event);
    if (kind !== 'http') return reply ?? (kind === 'authorizer' ? denial(event, refusal, usesPolicies) : undefined);
    const required = (isAlb(event) || isLattice(event)) && { isBase64Encoded: false };
    if (!reply) return withHeaders(event, { ...required, ...problem, headers: {} }, problem.headers);
    if (!isHttpResponse(reply)) return reply;
    const own = Object.keys({ ...reply.headers, ...reply.multiValueHeaders }).map((name) => name.toLowerCase());
    const ours = Object.entries(headersFor(Number(reply.statusCode), problem));
    const missing = ours.filter(([name]) => !own.includes(name.toLowerCase()));
    return withHeaders(event, { ...required, ...reply }, Object.fromEntries(missing));
  }
}

export interface Answerer {
  /** Sets the response if a guard stopped the request, and says whether one did. */
  answer(request: MiddyRequest<unknown>, event: unknown): boolean;
  /** Learns from the handler's own result which form its authorizer uses. */
  observe(response: unknown): void;
}

export function answerer(): Answerer {
  let usesPolicies = false;
  return {
    answer(request, event) {
      if (!(request.error instanceof Rejection)) return false;
      request.response ??= request.error.responseTo(event, usesPolicies);
      return true;
    },
    observe(response) {
      usesPolicies ||= at(response, 'policyDocument') !== undefined;
    },
  };
}

/** The event is kept as the guard saw it, because a later middleware may replace it. */
export function toIncoming<Event>(request: MiddyRequest<Event>): Incoming<Event> {
  const { event } = request;
  return { event, scope: request, input: () => event };
}
