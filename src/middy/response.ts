import { type ClientRequest, expectsHttp, takesOneCookie } from '../http/request.js';
import { EXPOSE_HEADERS, exposing, type HttpResponse, isHttpResponse } from '../http/response.js';

/** Payload 2.0 lets a handler return anything at all for a 200. */
export function isBareResult(request: ClientRequest, response: unknown): boolean {
  const hasResult = response !== undefined && response !== null;
  return hasResult && !isHttpResponse(response) && request.source === 'http-api' && expectsHttp(request);
}

/** The handler's result as a response that can take headers. Nothing for bytes, a stream, or an event of another kind. */
export function httpResponseOf(request: ClientRequest, response: unknown): HttpResponse | undefined {
  if (expectsHttp(request) && isHttpResponse(response)) return response;
  const isStream = ['pipe', 'getReader', Symbol.asyncIterator].some((name) => name in Object(response));
  if (!isBareResult(request, response) || isStream || ArrayBuffer.isView(response)) return undefined;
  const body = typeof response === 'string' ? response : JSON.stringify(response);
  return { statusCode: 200, headers: { 'Content-Type': 'application/json' }, body };
}

// These return copies: a handler may return one shared object, and a cookie left on it would reach other users.

/** Outer middleware adds its CORS headers after our last hook, so what depends on them is worked out on reading. */
export function withHeaders(
  request: ClientRequest,
  response: HttpResponse,
  added: Record<string, string>,
): HttpResponse {
  const copy = { ...response };
  computedOnReading(copy, 'headers', { ...response.headers, ...added }, (headers) => {
    const named = (pattern: RegExp): string | undefined =>
      Object.keys(headers ?? {}).find((name) => pattern.test(name));
    const expose = named(/^access-control-expose-headers$/i) ?? EXPOSE_HEADERS;
    const value = named(/^access-control-allow-origin$/i) && exposing(headers[expose], Object.keys(headers));
    if (value) headers[expose] = value;
  });
  if (request.source === 'alb-multi-value') {
    const own = Object.keys(response.multiValueHeaders ?? {}).filter((name) => !(name in added));
    computedOnReading(copy, 'multiValueHeaders', { ...response.multiValueHeaders }, (lists) => {
      for (const [name, value] of Object.entries(copy.headers ?? {}))
        if (!own.includes(name)) lists[name] = [`${value}`];
    });
  }
  return copy;
}

function computedOnReading<T>(target: object, name: string, initial: T, update: (value: T) => void): void {
  let value = initial;
  const get = (): T => {
    update(value);
    return value;
  };
  Object.defineProperty(target, name, { enumerable: true, configurable: true, get, set: (next: T) => (value = next) });
}

export function withCookie(request: ClientRequest, response: HttpResponse, cookie: string): HttpResponse {
  if (request.source === 'http-api') return { ...response, cookies: [...(response.cookies ?? []), cookie] };
  const { headers = {}, multiValueHeaders = {} } = response;
  if (takesOneCookie(request)) {
    // One value for each key, but keys are case-sensitive, so another spelling keeps the handler's cookie.
    const name = ['Set-Cookie', 'set-cookie', 'SET-COOKIE'].find((spelling) => !headers?.[spelling]) ?? 'Set-cookie';
    return { ...response, headers: { ...headers, [name]: cookie } };
  }
  const name = Object.keys(multiValueHeaders ?? {}).find((key) => key.toLowerCase() === 'set-cookie') ?? 'Set-Cookie';
  const cookies = [...(multiValueHeaders?.[name] ?? []), cookie];
  return { ...response, multiValueHeaders: { ...multiValueHeaders, [name]: cookies } };
}
