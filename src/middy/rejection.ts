import type { Reason } from '../base/refusal.js';
import { denial } from '../http/authorizer.js';
import { headersFor, type Stop } from '../http/guard.js';
import { type ClientRequest, expectsHttp } from '../http/request.js';
import { isHttpResponse } from '../http/response.js';
import { withHeaders } from './response.js';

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
  readonly #reply: unknown;

  /** `reply` is from `onRefused`. */
  constructor(stop: Stop<unknown>, reply?: unknown) {
    super(stop.problem.body);
    this.statusCode = stop.problem.statusCode;
    this.headers = stop.problem.headers;
    this.reason = stop.refusal?.reason;
    this.retryAfterSeconds = stop.refusal?.retryAfterSeconds;
    this.#stop = stop;
    this.#reply = reply;
  }

  /** The refusal in the form that the event's source expects. Undefined means that it is to be thrown. */
  responseTo(request: ClientRequest, usesPolicies: boolean): unknown {
    if (expectsHttp(request)) return httpRefusal(request, this.#stop, this.#reply);
    return this.#reply ?? (request.authorization && denial(request.authorization, this.#stop.refusal, usesPolicies));
  }
}

function httpRefusal(request: ClientRequest, { problem }: Stop<unknown>, reply: unknown): unknown {
  const required = ['alb', 'alb-multi-value', 'lattice'].includes(request.source) && { isBase64Encoded: false };
  if (!reply) return withHeaders(request, { ...required, ...problem, headers: {} }, problem.headers);
  if (!isHttpResponse(reply)) return reply;
  const own = Object.keys({ ...reply.headers, ...reply.multiValueHeaders }).map((name) => name.toLowerCase());
  const ours = Object.entries(headersFor(Number(reply.statusCode), problem));
  const missing = ours.filter(([name]) => !own.includes(name.toLowerCase()));
  return withHeaders(request, { ...required, ...reply }, Object.fromEntries(missing));
}
