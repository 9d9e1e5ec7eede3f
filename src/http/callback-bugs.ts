import { unescape as percentDecode } from 'node:querystring';
import { messageOf } from '../base/errors.js';
import type { Report } from '../base/reporter.js';
import { at, textAt } from './event.js';

const WORD = /[\p{L}\p{N}]+/gu;

/** Reports an error from a user's callback, unless a client alone can have caused it. */
export function reportBug(report: Report, callback: string, error: unknown, event: unknown, text?: string): void {
  const isEncoded = at(event, 'isBase64Encoded') === true || at(event, 'is_base64_encoded') === true;
  const body = text ?? (isEncoded ? Buffer.from(textAt(event, 'body') ?? '', 'base64').toString() : at(event, 'body'));
  if (callback !== 'outcome' && callback !== 'onLocked' && isClientsFault(error, body)) return;
  // A message may quote the request, and the request may hold a password.
  const sent = new Set(wordsIn([event, body]));
  const cause = messageOf(error)
    .slice(0, 500)
    .replace(WORD, (word) => (sent.has(word) ? '…' : word));
  const name = error instanceof Error ? error.name : 'a value';
  const shown = error instanceof SyntaxError ? '' : ` (${cause})`;
  report({ type: 'callback-failed', callback, message: `The guard's ${callback} threw ${name}${shown}; mend it.` });
}

/** Broken JSON, a field of a body that is not there, a form that is not one, or an HTTP error thrown on purpose. */
function isClientsFault(error: unknown, body: unknown): boolean {
  if (error instanceof SyntaxError || Number(at(error, 'statusCode') ?? at(error, 'status')) < 500) return true;
  if (!(error instanceof TypeError)) return false;
  const isBodyMissing =
    body === undefined || body === null || (typeof body === 'string' && /^\s*(null\s*)?$/.test(body));
  return (isBodyMissing && /\b(null|undefined)\b/.test(error.message)) || /form-?data/i.test(error.message);
}

function wordsIn(value: unknown, depth: number = 0): string[] {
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
