import { unescape as percentDecode } from 'node:querystring';
import { messageOf } from '../base/errors.js';
import type { Report } from '../base/events.js';
import { type Body, type ClientRequest, isFormData } from './request.js';
import { statusIn } from './sources/probe.js';

/** What a client is told whose broken JSON made a callback throw. */
export const UNREADABLE = 'the request cannot be read; send well-formed JSON.';

const WORD = /[\p{L}\p{N}]+/gu;

/** These run after the handler, which has accepted the request. */
const LATE_CALLBACKS = ['outcome', 'onLocked', 'finalCost'];

/** Reports an error from a user's callback, unless a client alone can have caused it. */
export async function reportBug(
  report: Report,
  callback: string,
  error: unknown,
  request: ClientRequest,
  readBody: () => Promise<Body>,
): Promise<void> {
  const read = await readBody().then(
    (body) => ({ body }),
    () => undefined,
  );
  const { method, paths, query, headers, raw } = request;
  if (!LATE_CALLBACKS.includes(callback) && isClientsFault(error, read ? read.body : {}, method)) return;
  const name = error instanceof Error ? error.name : 'a value';
  // Without the body, its words cannot be taken out of the message.
  const mayQuote = read && !(error instanceof SyntaxError);
  const cause = mayQuote ? ` (${redact(messageOf(error), [raw, paths, query, [...headers], read.body])})` : '';
  const remedy = /body.* (unusable|already)/i.test(messageOf(error))
    ? 'put the guard before whatever reads the body'
    : 'handle that case in the function';
  report({ type: 'callback-failed', callback, message: `The guard's ${callback} threw ${name}${cause}; ${remedy}.` });
}

/** A message may quote the request, which may hold a password, or an address from the app's own data. */
function redact(message: string, request: unknown): string {
  const sent = new Set(wordsIn(request).map(folded));
  return message
    .slice(0, 2000)
    .replace(/\S*@\S*|[^\s\p{L}\p{N}]{5,}/gu, '…')
    .replace(WORD, (word) => (sent.has(folded(word)) ? '…' : word))
    .slice(0, 500);
}

function folded(word: string): string {
  return word.normalize('NFKC').toUpperCase();
}

/** Broken JSON, a field of a body that is not there, a form that is not one, or an HTTP error thrown on purpose. */
function isClientsFault(error: unknown, body: Body, method: string): boolean {
  if (error instanceof SyntaxError || (statusIn(error) ?? 500) < 500) return true;
  if (!(error instanceof TypeError)) return false;
  const isEmpty = body === undefined || (typeof body === 'string' && /^\s*(null\s*)?$/.test(body));
  // A GET has no body to miss, but a client can send one to a route that expects a body.
  const missesBody = isEmpty && (method === 'GET' ? /\bnull\b/ : /\b(null|undefined)\b/).test(error.message);
  return missesBody || isFormError(error);
}

/** What reading a field of `null`, or parsing broken JSON, throws. A failed fetch() has a cause. */
export function isBadRead(error: unknown): boolean {
  return error instanceof SyntaxError || (error instanceof TypeError && !error.cause) || isFormError(error);
}

/** What reading a body as a form throws if it is not one. */
function isFormError(error: unknown): boolean {
  return error instanceof TypeError && /form-?data/i.test(error.message);
}

function wordsIn(value: unknown, depth: number = 0): string[] {
  if (isFormData(value)) return wordsIn([...value], depth);
  if (typeof value === 'object' && value !== null) {
    return depth > 20 ? [] : Object.values(value).flatMap((inner) => wordsIn(inner, depth + 1));
  }
  if (typeof value !== 'string' && typeof value !== 'number') return [];
  // Also as it reads once a form's or JSON's escapes, or Basic authentication, are undone.
  const text = String(value);
  const unescaped = percentDecode(text)
    .replace(/\\u([\da-f]{4})/gi, (_, hex) => String.fromCharCode(Number.parseInt(hex, 16)))
    .replace(/\\[bfnrt]/g, ' ');
  const basic = /^basic /i.test(text) ? Buffer.from(text.slice(6), 'base64').toString() : '';
  return `${text} ${unescaped} ${basic}`.match(WORD) ?? [];
}
