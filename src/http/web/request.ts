import { isRecord } from '../../base/validate.js';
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
