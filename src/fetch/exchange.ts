// Between the guards and standard `Request` and `Response`.
import { isRecord } from '../base/validate.js';
import { at } from '../http/event.js';
import { headersFor, type Incoming, type Stop } from '../http/guard.js';
import { exposing } from '../http/response.js';

/** A `Request` does not say who sent it, so give the Lambda event or the client's address. */
export type Origin = { readonly event: unknown } | { readonly ip: string | undefined };

/** Runs `handler` if the request may pass. */
export type Guard = (
  request: Request,
  handler: () => Response | Promise<Response>,
  origin: Origin,
) => Promise<Response>;

export function toIncoming(request: Request, origin: Origin | undefined): Incoming<Request> {
  Reflect.deleteProperty(request, STOPPED_WITH);
  const given = at(origin, 'event');
  const event = isRecord(given) ? given : { requestContext: { http: { sourceIp: at(origin, 'ip') } } };
  // Set aside now, because the handler may have read the body by the time that a callback wants it.
  const spare = request.bodyUsed || request.body?.locked ? undefined : request.clone();
  return {
    // Where both have a header, the event's wins, as it is the one that AWS wrote.
    event: {
      ...event,
      httpMethod: request.method,
      headers: Object.fromEntries(request.headers),
      multiValueHeaders: event.multiValueHeaders ?? event.headers,
    },
    path: new URL(request.url).pathname,
    scope: request,
    input: () => spare?.clone() ?? request,
    text: async () => (await spare?.clone().text()) ?? '?',
  };
}

/** A copy, because a response's headers may be immutable, or shared with other requests. */
export function withHeaders(request: Request, response: Response, headers: Record<string, string>): Response {
  const copy = new Response(response.body, response);
  for (const [name, value] of Object.entries(headers)) copy.headers.set(name, value);
  // CORS middleware may add its own headers later. Without them, this one has no effect.
  const exposed = exposing(copy.headers.get('Access-Control-Expose-Headers'), Object.keys(headers));
  const isCrossOrigin = request.headers.has('Origin') || copy.headers.has('Access-Control-Allow-Origin');
  if (exposed && isCrossOrigin) copy.headers.set('Access-Control-Expose-Headers', exposed);
  return copy;
}

// Kept on the request, because a framework may copy the response on its way out.
const STOPPED_WITH: unique symbol = Symbol.for('lambda-limiter.stopped');

export function responseTo(request: Request, { problem, reply }: Stop<Response>): Response {
  Reflect.set(request, STOPPED_WITH, reply?.status ?? problem.statusCode);
  if (!reply) return withHeaders(request, new Response(problem.body, { status: problem.statusCode }), problem.headers);
  const missing = Object.entries(headersFor(reply.status, problem)).filter(([name]) => !reply.headers.has(name));
  return withHeaders(request, reply, Object.fromEntries(missing));
}

export function wasStopped(request: Request, response: Response): boolean {
  return Reflect.get(request, STOPPED_WITH) === response.status;
}
