// The way in and out for a standard `Request` and `Response`.
import type { Admitted, Guard as BareGuard, Refused } from '../http/guard.js';
import type { Incoming } from '../http/incoming.js';
import { failedWith } from '../http/outcome.js';
import { newSharedState, SHARED_STATE, whileSharing } from '../http/shared-state.js';
import { directly } from '../http/sources/connections.js';
import { at, textAt } from '../http/sources/lookup.js';
import { readRequest, requestInReading } from '../http/web/request.js';
import { completed, finishResponse, ownResponse, withHeaders } from '../http/web/response.js';
import { SpareBody } from '../http/web/spare-body.js';

/** A `Request` does not say who sent it, so give the Lambda event or the client's address. */
export type Origin = { readonly event: unknown } | { readonly ip: string | undefined };

type Handler = () => Response | Promise<Response>;

/** Runs `handler` if the request may pass. */
export type Guard = (request: Request, handler: Handler, origin: Origin) => Promise<Response>;

export function toWrapper(guard: BareGuard<Request>): Guard {
  return async (request, handler, origin) => {
    const incoming = toIncoming(request, origin);
    const result = await guard(incoming);
    return 'problem' in result ? refuse(incoming, result) : serve(incoming, result, handler);
  };
}

function toIncoming(original: Request, origin: Origin): Incoming<Request> {
  const spare = new SpareBody(original);
  const shared = Reflect.get(original, SHARED_STATE) ?? newSharedState();
  // The handler may have gone on after an earlier guard's refusal.
  shared.stoppedWith = undefined;
  return {
    request: readRequest(original, at(origin, 'event'), (headers) => directly(textAt(origin, 'ip'), headers)),
    shared,
    original,
    input: () => spare.copy(),
    inReading: (reading, run) => run(requestInReading(spare.copy(), reading)),
    hasReadBody: () => spare.wasRead,
    body: () => spare.text(),
    keepBody: () => spare.setAside(),
  };
}

async function serve(incoming: Incoming<Request>, admitted: Admitted, handler: Handler): Promise<Response> {
  const hangUp = admitted.finishesAt === 'end' ? incoming.original.signal : undefined;
  let response: Response;
  try {
    response = await whileSharing(incoming.original, incoming.shared, handler);
  } catch (error) {
    await admitted.finish(failedWith(error, hangUp?.aborted));
    throw error;
  }
  return finishResponse(incoming.request, response, admitted, hangUp);
}

async function refuse({ request, shared }: Incoming<Request>, refused: Refused): Promise<Response> {
  const { problem } = refused;
  const reply = await ownResponse(refused);
  shared.stoppedWith = reply?.status ?? problem.statusCode;
  if (reply) return completed(request, reply, problem);
  return withHeaders(request, new Response(problem.body, { status: problem.statusCode }), problem.headers);
}
