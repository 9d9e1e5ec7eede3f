import { isRecord } from '../../base/validate.js';
import type { Reading } from '../incoming.js';
import type { ClientRequest, Connection, HeaderLines } from '../request.js';
import { readEvent } from '../sources/event.js';
import { toHeaderLines } from '../sources/headers.js';

export function headersOf(request: Request): HeaderLines {
  return toHeaderLines(Object.fromEntries(request.headers));
}

/** A `Request` does not say who sent it. That comes from the Lambda event, or without one from `otherwise`. */
export function readRequest(
  request: Request,
  event: unknown,
  otherwise: (headers: HeaderLines) => Connection,
): ClientRequest {
  const { method } = request;
  const { pathname, search: query } = new URL(request.url);
  const headers = headersOf(request);
  if (!isRecord(event)) return { ...otherwise(headers), method, paths: [pathname], query, headers };
  const sent = readEvent(event);
  return {
    ...sent,
    source: sent.source === 'other' ? 'server' : sent.source,
    authorization: undefined,
    method,
    paths: [...sent.paths, pathname],
    query,
    // Where both have a header, the event's wins, as it is the one that AWS wrote.
    headers: new Map([...headers, ...sent.headers]),
  };
}

/** The same request in another reading. `spare` is a copy whose body is still there. */
export function requestInReading(spare: Request, { query, body, contentType }: Reading): Request {
  const url = new URL(spare.url);
  if (query !== undefined) url.search = query;
  const headers = new Headers(spare.headers);
  if (contentType) headers.set('Content-Type', contentType);
  const sent = typeof body === 'string' ? body : spare.bodyUsed ? null : spare.body;
  return new Request(url, { method: spare.method, headers, body: sent, duplex: 'half' });
}
