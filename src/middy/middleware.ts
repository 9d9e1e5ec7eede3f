// The way in and out for middy.
import { isRecord } from '../base/validate.js';
import type { Check, Incoming, Pass } from '../http/guard.js';
import type { ClientRequest } from '../http/request.js';
import { sharedStateOf } from '../http/shared-state.js';
import { bodyIn, readEvent } from '../http/sources/event.js';
import { at } from '../http/sources/probe.js';
import { Rejection } from './rejection.js';
import { httpResponseOf, isBareResult, withCookie, withHeaders } from './response.js';
import type { Middleware, MiddyRequest } from './types.js';

interface Passed {
  readonly request: ClientRequest;
  readonly pass: Pass;
}

export function toMiddleware<Event>(check: Check<Event, unknown>): Middleware<Event> {
  // Not `internal`, which middy 6 can share between invocations.
  const passed = new WeakMap<object, Passed>();
  /** An HTTP API's event does not say which form its authorizer uses, but the handler's own results do. */
  let usesPolicies = false;

  async function before(invocation: MiddyRequest<Event>): Promise<void> {
    const incoming = toIncoming(invocation);
    const result = await check(incoming);
    if ('problem' in result) {
      const reply = await result.ownReply?.();
      incoming.shared.stoppedWith = result.problem.statusCode;
      throw new Rejection(result, reply);
    }
    passed.set(invocation, { request: incoming.request, pass: result });
  }

  async function after(invocation: MiddyRequest<Event>): Promise<void> {
    const { response } = invocation;
    const { request, pass } = passed.get(invocation) ?? {};
    usesPolicies ||= at(response, 'policyDocument') !== undefined;
    if (!request || !pass) return;
    const statusCode = isBareResult(request, response) ? 200 : statusCodeOf(response);
    const cookie = await pass.finish({ statusCode, response });
    invocation.response = decorated(request, response, pass.headers(), cookie);
  }

  async function onError(invocation: MiddyRequest<Event>): Promise<void> {
    const { error } = invocation;
    const { request, pass } = passed.get(invocation) ?? {};
    if (error instanceof Rejection) {
      invocation.response ??= error.responseTo(request ?? readEvent(invocation.event), usesPolicies);
    }
    if (!request || !pass) return;
    await pass.finish({ statusCode: statusCodeOf(error), error });
    const headers = pass.headers();
    if (invocation.response !== undefined) {
      invocation.response = decorated(request, invocation.response, headers);
    } else if ('RateLimit' in headers && isRecord(error) && 'statusCode' in error) {
      // An outer http-error-handler will build the response from these.
      Reflect.set(error, 'headers', { ...Object(error.headers), ...headers });
    }
  }

  return { before, after, onError };
}

/** The event is kept as the guard saw it, because a later middleware may replace it. */
function toIncoming<Event>(invocation: MiddyRequest<Event>): Incoming<Event> {
  const { event } = invocation;
  return {
    request: readEvent(event),
    shared: sharedStateOf(invocation),
    original: event,
    input: () => event,
    hasReadBody: () => true,
    body: async () => bodyIn(event),
  };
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
