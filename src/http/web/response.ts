import { headersFor, type Pass } from '../guard.js';
import type { Reply } from '../outcome.js';
import type { Problem } from '../problem.js';
import { addCookie, addHeaders } from '../reply-headers.js';
import type { ClientRequest } from '../request.js';
import { cloneOf } from './spare-body.js';

export function replyOf(response: Response): Reply {
  return {
    statusCode: response.status,
    // A copy, so that a callback can read the body without taking it from the client.
    get response() {
      return cloneOf(response);
    },
  };
}

/** Adds the guard's headers and cookie, if it has any. */
export function decorated(request: ClientRequest, response: Response, pass: Pass, cookie?: string): Response {
  const headers = pass.headers();
  if (!cookie && !('RateLimit' in headers)) return response;
  const copy = withHeaders(request, response, headers);
  if (cookie) addCookie(request, copy.headers, cookie);
  return copy;
}

/** Gives a reply from `onRefused` the limiter's headers that belong on it and that it lacks. */
export function completed(request: ClientRequest, reply: Response, problem: Problem): Response {
  const missing = Object.entries(headersFor(reply.status, problem)).filter(([name]) => !reply.headers.has(name));
  return withHeaders(request, reply, Object.fromEntries(missing));
}

/** A copy, because a response's headers may be immutable, or shared with other requests. */
export function withHeaders(request: ClientRequest, response: Response, headers: Record<string, string>): Response {
  const copy = new Response(response.body, response);
  addHeaders(request, copy.headers, headers);
  return copy;
}
