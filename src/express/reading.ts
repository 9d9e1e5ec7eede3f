import type { Request } from 'express';
import type { Reading } from '../http/incoming.js';
import { oneValueInObject } from '../http/repeated-fields.js';

/** Changes `req` itself while `run` lasts, and not a copy, because a callback may look `req` up in a map. */
export async function inReading<Req extends Request, T>(
  req: Req,
  reading: Reading,
  run: (req: Req) => Promise<T>,
): Promise<T> {
  const changes = changesFor(req, reading);
  const before = Object.fromEntries(Object.keys(changes).map((name) => [name, Reflect.get(req, name)]));
  Object.assign(req, changes);
  try {
    return await run(req);
  } finally {
    Object.assign(req, before);
  }
}

function changesFor(req: Request, { side, query, body, contentType }: Reading): object {
  const withQuery = (url: string): string => url.replace(/\?.*/s, () => `?${query}`);
  // Express 4 has parsed the query already. Express 5 parses it from the URL each time.
  const parsedQuery = Object.getOwnPropertyDescriptor(req, 'query')?.writable && oneValueInObject(req.query, side);
  return {
    ...(query !== undefined && { url: withQuery(req.url), originalUrl: withQuery(req.originalUrl) }),
    ...(parsedQuery && { query: parsedQuery }),
    ...(body !== undefined && { body: Buffer.isBuffer(req.body) ? Buffer.from(String(body)) : body }),
    ...(contentType && { headers: { ...req.headers, 'content-type': contentType } }),
  };
}
