import { at, isAlb, isPayloadV2, needsMultiValueHeaders } from '../http/event.js';
import type { HttpResponse } from '../http/response.js';
import { toMultiValue } from './rejection.js';
import type { MiddyRequest } from './types.js';

/** The handler's response, if it is an HTTP one. Payload 2.0 lets a handler return bare JSON for a 200. */
export function httpResponseOf({ event, response }: MiddyRequest<unknown>): HttpResponse | undefined {
  if (at(response, 'statusCode') !== undefined) return response as HttpResponse;
  if (!isPayloadV2(event) || response === undefined || response === null) return undefined;
  const body = typeof response === 'string' ? response : JSON.stringify(response);
  return { statusCode: 200, headers: { 'Content-Type': 'application/json' }, body };
}

// These return copies: a handler may return one shared object, and a cookie left on it would reach other users.

export function withHeaders(event: unknown, response: HttpResponse, headers: Record<string, string>): HttpResponse {
  return needsMultiValueHeaders(event)
    ? { ...response, multiValueHeaders: { ...response.multiValueHeaders, ...toMultiValue(headers) } }
    : { ...response, headers: { ...response.headers, ...headers } };
}

export function withCookie(event: unknown, response: HttpResponse, cookie: string): HttpResponse {
  if (isPayloadV2(event)) return { ...response, cookies: [...(response.cookies ?? []), cookie] };
  const { headers = {}, multiValueHeaders = {} } = response;
  if (isAlb(event) && !needsMultiValueHeaders(event)) {
    // One value for each key, but keys are case-sensitive, so another spelling keeps the handler's cookie.
    const name = ['Set-Cookie', 'set-cookie', 'SET-COOKIE'].find((spelling) => !headers?.[spelling]) ?? 'Set-cookie';
    return { ...response, headers: { ...headers, [name]: cookie } };
  }
  const name = Object.keys(multiValueHeaders ?? {}).find((key) => key.toLowerCase() === 'set-cookie') ?? 'Set-Cookie';
  const cookies = [...(multiValueHeaders?.[name] ?? []), cookie];
  return { ...response, multiValueHeaders: { ...multiValueHeaders, [name]: cookies } };
}
