// The way in and out for middy.
import { isRecord } from '../base/validate.js';
import type { Admitted, Guard } from '../http/guard.js';
import type { Reply } from '../http/outcome.js';
import type { ClientRequest } from '../http/request.js';
import { readEvent } from '../http/sources/event.js';
import { at } from '../http/sources/lookup.js';
import { lendState, toIncoming } from './incoming.js';
import { Rejection, replyFrom } from './rejection.js';
import { httpResponseOf, isBareResult, withCookie, withHeaders } from './response.js';
import { followStream } from './stream.js';
import type { Middleware, MiddyRequest } from './types.js';

interface Passed {
  readonly request: ClientRequest;
  readonly admitted: Admitted;
  readonly takeStateBack: () => void;
  hasSeenResponse: boolean;
}

export function toMiddleware<Event>(guard: Guard<Event>): Middleware<Event> {
  // By invocation, and not in `internal`, which middy 6 can share between them. One chain may hold the guard twice.
  const passed = new WeakMap<object, Passed[]>();
  /** An HTTP API's event does not say which form its authorizer uses, but the handler's own results do. */
  let usesPolicies = false;

  async function before(invocation: MiddyRequest<Event>): Promise<void> {
    const incoming = toIncoming(invocation);
    const { request, shared } = incoming;
    const result = await guard(incoming);
    if ('problem' in result) {
      const reply = await replyFrom(request, result);
      shared.stoppedWith = result.problem.statusCode;
      throw new Rejection(result, reply);
    }
    const entry = { request, admitted: result, takeStateBack: lendState(invocation, shared), hasSeenResponse: false };
    passed.set(invocation, [...(passed.get(invocation) ?? []), entry]);
  }

  async function after(invocation: MiddyRequest<Event>): Promise<void> {
    const { response } = invocation;
    usesPolicies ||= at(response, 'policyDocument') !== undefined;
    const entry = passed.get(invocation)?.findLast(({ hasSeenResponse }) => !hasSeenResponse);
    if (!entry) return;
    const { request, admitted } = entry;
    entry.hasSeenResponse = true;
    entry.takeStateBack();

    const statusCode = isBareResult(request, response) ? 200 : statusCodeOf(response);
    const finish = ({ error, aborted = false }: Partial<Reply>): Promise<string | undefined> =>
      admitted.finish(
        error === undefined ? { statusCode, response, aborted } : { statusCode: statusCodeOf(error), error, aborted },
      );
    const streamed = admitted.finishesAt === 'end' && (await followStream(response, finish));
    const cookie = streamed ? undefined : await finish({});
    invocation.response = decorated(request, streamed || response, admitted.headers(), cookie);
  }

  async function onError(invocation: MiddyRequest<Event>): Promise<void> {
    const { error } = invocation;
    const entries = passed.get(invocation) ?? [];
    if (error instanceof Rejection) {
      invocation.response ??= error.responseTo(entries[0]?.request ?? readEvent(invocation.event), usesPolicies);
    }
    for (const { request, admitted, takeStateBack } of entries) {
      takeStateBack();
      await admitted.finish({ statusCode: statusCodeOf(error), error, aborted: false });
      const headers = admitted.headers();
      if (invocation.response !== undefined) {
        invocation.response = decorated(request, invocation.response, headers);
      } else if ('RateLimit' in headers && isRecord(error) && 'statusCode' in error) {
        // An outer http-error-handler will build the response from these.
        Reflect.set(error, 'headers', { ...Object(error.headers), ...headers });
      }
    }
  }

  return { before, after, onError };
}

function statusCodeOf(result: unknown): number | undefined {
  return Number(at(result, 'statusCode')) || undefined;
}

function decorated(request: ClientRequest, result: unknown, headers: Record<string, string>, cookie?: string): unknown {
  const hasHeaders = 'RateLimit' in headers;
  const response = (hasHeaders || cookie) && httpResponseOf(request, result);
  if (!response) return result;
  const withItsCookie = cookie ? withCookie(request, response, cookie) : response;
  return hasHeaders ? withHeaders(request, withItsCookie, headers) : withItsCookie;
}
