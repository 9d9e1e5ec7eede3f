// Turns whatever `onRefused` returns into a reply.
import { isRecord } from '../base/validate.js';
import type { Problem } from './problem.js';
import type { HttpResponse } from './response.js';

const REPLY_FIELDS = [
  'statusCode',
  'statusDescription',
  'headers',
  'multiValueHeaders',
  'cookies',
  'body',
  'isBase64Encoded',
];

/** Returns undefined for the default reply. What gives no status gets the problem's. */
export function toReply(given: unknown, problem: Problem): HttpResponse | Response | undefined {
  if (isResponse(given)) return given;
  const { statusCode } = problem;
  if (typeof given === 'string') return withBody({ statusCode }, given, 'text/plain; charset=utf-8');
  if (typeof given !== 'object' || given === null) return undefined;
  const hasOnlyReplyFields = Object.keys(given).every((name) => REPLY_FIELDS.includes(name));
  const hasStatus = 'statusCode' in given;
  const isReply = 'body' in given ? hasStatus || hasOnlyReplyFields : hasStatus && hasOnlyReplyFields;
  // An object such as `{ statusCode, message }` gives both the status and the JSON.
  const asBody = { body: given, ...(hasStatus && { statusCode: given.statusCode, headers: Object(given).headers }) };
  const reply = { statusCode, ...(isReply ? given : asBody) } as HttpResponse;
  return isJson(reply.body) ? withBody(reply, JSON.stringify(reply.body), 'application/json') : reply;
}

/** Not `instanceof`: naming the global loads Node's whole fetch, which would slow a cold start. */
export function isResponse(value: unknown): value is Response {
  return Object.prototype.toString.call(value) === '[object Response]';
}

/** The limiter's headers that belong on a reply from `onRefused` with this status. */
export function headersFor(status: number, { headers }: Problem): Record<string, string> {
  const wanted = status === 429 || status === 503 ? /ratelimit|retry-after|cache-control/i : /ratelimit/i;
  return Object.fromEntries(Object.entries(headers).filter(([name]) => wanted.test(name)));
}

/** Bytes and streams are sent as they are. */
function isJson(body: unknown): boolean {
  return Array.isArray(body) || (isRecord(body) && !ArrayBuffer.isView(body) && !(Symbol.asyncIterator in body));
}

function withBody(reply: HttpResponse, body: string, contentType: string): HttpResponse {
  const hasType = Object.keys({ ...reply.headers, ...reply.multiValueHeaders }).some((name) =>
    /^content-type$/i.test(name),
  );
  return { ...reply, body, headers: { ...(!hasType && { 'Content-Type': contentType }), ...reply.headers } };
}
