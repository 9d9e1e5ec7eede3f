// Adds a guard's headers and cookie to a reply whose headers can be changed in place.
import { type ClientRequest, takesOneCookie } from './request.js';
import { EXPOSE_HEADERS, exposing } from './response.js';

/** The part of the standard `Headers` that is needed here. */
export interface ReplyHeaders {
  get(name: string): string | null | undefined;
  has(name: string): boolean;
  set(name: string, value: string): unknown;
  append(name: string, value: string): unknown;
}

export function addHeaders(request: ClientRequest, reply: ReplyHeaders, added: Record<string, string>): void {
  for (const [name, value] of Object.entries(added)) reply.set(name, value);
  // CORS middleware may add its own headers later. Without them, this one has no effect.
  const exposed = exposing(reply.get(EXPOSE_HEADERS), Object.keys(added));
  const isCrossOrigin = request.headers.has('origin') || reply.has('Access-Control-Allow-Origin');
  if (exposed && isCrossOrigin) reply.set(EXPOSE_HEADERS, exposed);
}

/** Where only one cookie can be sent, it must be the app's own. */
export function addCookie(request: ClientRequest, reply: ReplyHeaders, cookie: string): void {
  if (takesOneCookie(request) && reply.has('Set-Cookie')) return;
  reply.append('Set-Cookie', cookie);
}
