// The way in and out for a standard `Request` and `Response`.
import type { Check, Incoming, Pass, Stop } from '../http/guard.js';
import { SHARED_STATE, sharedStateOf } from '../http/shared-state.js';
import { directly } from '../http/sources/connections.js';
import { at, statusIn, textAt } from '../http/sources/probe.js';
import { readRequest } from '../http/web/request.js';
import { completed, decorated, replyOf, withHeaders } from '../http/web/response.js';
import { SpareBody } from '../http/web/spare-body.js';

/** A `Request` does not say who sent it, so give the Lambda event or the client's address. */
export type Origin = { readonly event: unknown } | { readonly ip: string | undefined };

type Handler = () => Response | Promise<Response>;

/** Runs `handler` if the request may pass. */
export type Guard = (request: Request, handler: Handler, origin: Origin) => Promise<Response>;

export function toGuard(check: Check<Request, Response>): Guard {
  return async (request, handler, origin) => {
    const isOutermost = !(SHARED_STATE in request);
    try {
      const incoming = toIncoming(request, origin);
      const result = await check(incoming);
      return await ('problem' in result ? refuse(incoming, result) : serve(incoming, result, handler));
    } finally {
      // The same Request may be served again.
      if (isOutermost) Reflect.deleteProperty(request, SHARED_STATE);
    }
  };
}

function toIncoming(original: Request, origin: Origin): Incoming<Request> {
  const spare = new SpareBody(original);
  const shared = sharedStateOf(original);
  // The handler may have gone on after an earlier guard's refusal.
  shared.stoppedWith = undefined;
  return {
    request: readRequest(original, at(origin, 'event'), (headers) => directly(textAt(origin, 'ip'), headers)),
    shared,
    original,
    input: () => spare.copy(),
    hasReadBody: () => spare.wasRead,
    body: () => spare.text(),
    keepBody: () => spare.setAside(),
  };
}

async function serve({ request }: Incoming<Request>, pass: Pass, handler: Handler): Promise<Response> {
  let response: Response;
  try {
    response = await handler();
  } catch (error) {
    await pass.finish({ statusCode: statusIn(error), error });
    throw error;
  }
  return decorated(request, response, pass, await pass.finish(replyOf(response)));
}

async function refuse(
  { request, shared }: Incoming<Request>,
  { problem, ownReply }: Stop<Response>,
): Promise<Response> {
  const reply = await ownReply?.();
  shared.stoppedWith = reply?.status ?? problem.statusCode;
  if (reply) return completed(request, reply, problem);
  return withHeaders(request, new Response(problem.body, { status: problem.statusCode }), problem.headers);
}
