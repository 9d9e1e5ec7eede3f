import type { Reason } from '../base/refusal.js';
import { denial } from '../http/authorizer.js';
import type { Refused } from '../http/guard.js';
import { headersFor, isResponse, toReply } from '../http/own-reply.js';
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
  readonly #refused: Refused;
  readonly #reply: unknown;

  /** `reply` is from `onRefused`. */
  constructor(refused: Refused, reply?: unknown) {
    super(refused.problem.body);
    this.statusCode = refused.problem.statusCode;
    this.headers = refused.problem.headers;
    this.reason = refused.refusal?.reason;
    this.retryAfterSeconds = refused.refusal?.retryAfterSeconds;
    this.#refused = refused;
    this.#reply = reply;
  }

  /** The refusal in the form that the event's source expects. Undefined means that it is to be thrown. */
  responseTo(request: ClientRequest, usesPolicies: boolean): unknown {
    if (expectsHttp(request)) return httpRefusal(request, this.#refused, this.#reply);
    return this.#reply ?? (request.authorization && denial(request.authorization, this.#refused.refusal, usesPolicies));
  }
}

/** What `onRefused` returns, as a Lambda's reply if the event's source expects one. */
export async function replyFrom(request: ClientRequest, { ownReply, problem }: Refused): Promise<unknown> {
  const given = await ownReply?.();
  if (!expectsHttp(request)) return given;
  const reply = toReply(given, problem);
  if (!isResponse(reply)) return reply;
  return { statusCode: reply.status, headers: Object.fromEntries(reply.headers), body: await reply.text() };
}

function httpRefusal(request: ClientRequest, { problem }: Refused, reply: unknown): unknown {
  const required = ['alb', 'alb-multi-value', 'lattice'].includes(request.source) && { isBase64Encoded: false };
  if (!isHttpResponse(reply)) return withHeaders(request, { ...required, ...problem, headers: {} }, problem.headers);
  const own = Object.keys({ ...reply.headers, ...reply.multiValueHeaders }).map((name) => name.toLowerCase());
  const ours = Object.entries(headersFor(Number(reply.statusCode), problem));
  const missing = ours.filter(([name]) => !own.includes(name.toLowerCase()));
  return withHeaders(request, { ...required, ...reply }, Object.fromEntries(missing));
}
