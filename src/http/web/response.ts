// The way out for a standard `Response`, which the fetch and Hono guards share.
import { type BodyEnd, followBody, sizeOf, toWebStream } from '../followed-body.js';
import type { Admitted, Refused } from '../guard.js';
import { failedWith, type Reply } from '../outcome.js';
import { headersFor, isResponse, toReply } from '../own-reply.js';
import type { Problem } from '../problem.js';
import { addCookie, addHeaders } from '../reply-headers.js';
import type { ClientRequest } from '../request.js';
import { cloneOf } from './spare-body.js';

/** How much of a streamed body is kept for `finalCost` to read. It is the most that Lambda returns without streaming. */
const MAX_KEPT_BYTES = 6 * 2 ** 20;

/** Finishes the request, at once or when the body is over. Returns the response to send. */
export async function finishResponse(
  request: ClientRequest,
  response: Response,
  admitted: Admitted,
  hangUp: AbortSignal | undefined,
): Promise<Response> {
  const { finishesAt } = admitted;
  const body = finishesAt === 'end' && response.body;
  if (body && !body.locked) {
    const followed = await follow(request, response, body, admitted, hangUp);
    return withHeaders(request, new Response(followed, response), admitted.headers());
  }
  const cookie = finishesAt && (await admitted.finish(replyOf(response, () => cloneOf(response), hangUp?.aborted)));
  const headers = admitted.headers();
  // A status below 200, as for a WebSocket, cannot be copied.
  if ((!cookie && !('RateLimit' in headers)) || response.status < 200) return response;
  const copy = withHeaders(request, response, headers);
  if (cookie) addCookie(request, copy.headers, cookie);
  return copy;
}

/** The reply from `onRefused`, if there is one. */
export async function ownResponse({ ownReply, problem }: Refused): Promise<Response | undefined> {
  const reply = toReply(await ownReply?.(), problem);
  if (!reply || isResponse(reply)) return reply;
  return new Response(reply.body || null, { status: reply.statusCode, headers: reply.headers });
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

async function follow(
  { method }: ClientRequest,
  response: Response,
  body: ReadableStream,
  admitted: Admitted,
  hangUp: AbortSignal | undefined,
): Promise<ReadableStream> {
  let kept: Uint8Array[] | undefined = [];
  let keptBytes = 0;
  function keep(chunk: unknown): void {
    // A text of any size is one chunk, and is kept whole.
    if (keptBytes > 0 && keptBytes + sizeOf(chunk) > MAX_KEPT_BYTES) kept = undefined;
    kept?.push(chunk as Uint8Array);
    keptBytes += sizeOf(chunk);
  }
  const copy = (): Response => new Response(kept ? new Blob(kept).stream() : tooLongToKeep(), response);
  function onEnd({ error, aborted = hangUp?.aborted || undefined }: BodyEnd): Promise<unknown> {
    return admitted.finish(error === undefined ? replyOf(response, copy, aborted) : failedWith(error, aborted));
  }
  const length = Number(response.headers.get('Content-Length') ?? Number.POSITIVE_INFINITY);
  const onChunk = admitted.readsBody ? keep : undefined;
  // Nobody reads the body of a reply to HEAD, so a stream ends as if its client had left.
  const following = { onEnd, onChunk, length, hangUp: method === 'HEAD' ? AbortSignal.abort() : hangUp };
  return toWebStream(await followBody(body.getReader(), following));
}

function tooLongToKeep(): ReadableStream {
  const error = new RangeError('A streamed body of over 6 MB is not kept for finalCost.');
  return new ReadableStream({ pull: (stream) => stream.error(error) });
}

/** `copy` gives a response whose body a callback can read without taking it from the client. */
function replyOf({ status }: Response, copy: () => Response, aborted: boolean = false): Reply {
  return {
    statusCode: status,
    aborted,
    get response() {
      return copy();
    },
  };
}
