import { needsMultiValueHeaders } from '../http/event.js';
import type { Problem } from '../http/problem.js';
import type { HttpResponse } from '../http/response.js';
import type { MiddyRequest } from './types.js';

const ALLOW_ORIGIN = /^access-control-allow-origin$/i;
const EXPOSE_HEADERS = /^access-control-expose-headers$/i;

/**
 * How a guard stops a request. Returning a response from `before` would skip the outer middleware and lose
 * its CORS and security headers, so the guard throws this and answers it in its own `onError`.
 */
export class Rejection extends Error {
  override readonly name = 'Rejection';
  readonly statusCode: number;
  readonly headers: Record<string, string>;
  readonly expose = true;

  constructor(problem: Problem) {
    super(problem.body);
    this.statusCode = problem.statusCode;
    this.headers = problem.headers;
  }
}

/** Sets the response if the request was stopped by a guard, and says whether it was. */
export function answerRejection(request: MiddyRequest<unknown>): boolean {
  const { error, event } = request;
  if (!(error instanceof Rejection)) return false;
  request.response ??= responseTo(error, needsMultiValueHeaders(event));
  return true;
}

// Outer middleware adds its headers after our last hook has run, so what depends on them is worked out on reading.
function responseTo(rejection: Rejection, isMultiValue: boolean): HttpResponse {
  const hiddenFromScripts = Object.keys(rejection.headers).filter((name) => /retry-after|ratelimit/i.test(name));
  let headers = { ...rejection.headers };
  let multiValueHeaders: Record<string, string[]> = {};
  const response = {
    statusCode: rejection.statusCode,
    body: rejection.message,
    get headers(): Record<string, string> {
      return exposeToScripts(headers, hiddenFromScripts);
    },
    set headers(value) {
      headers = value;
    },
  };
  if (!isMultiValue) return response;
  return Object.defineProperty(response, 'multiValueHeaders', {
    enumerable: true,
    get: () => Object.assign(multiValueHeaders, toMultiValue(response.headers)),
    set: (value) => {
      multiValueHeaders = value;
    },
  });
}

function exposeToScripts(headers: Record<string, string>, names: readonly string[]): Record<string, string> {
  const present = Object.keys(headers);
  if (names.length === 0 || !present.some((name) => ALLOW_ORIGIN.test(name))) return headers;
  const expose = present.find((name) => EXPOSE_HEADERS.test(name)) ?? 'Access-Control-Expose-Headers';
  const listed = headers[expose]?.split(/\s*,\s*/) ?? [];
  return Object.assign(headers, { [expose]: [...new Set([...listed, ...names])].join(', ') });
}

export function toMultiValue(headers: Readonly<Record<string, string>>): Record<string, string[]> {
  return Object.fromEntries(Object.entries(headers).map(([name, value]) => [name, [String(value)]]));
}
