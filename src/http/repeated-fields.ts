// A guard may read a repeated field's first value and the handler its last. Then one name is counted and another tried.
// So where a field is repeated, a callback is run again on both readings of the request, and has to agree with itself.
import { parseJson } from '../base/text.js';
import { isRecord } from '../base/validate.js';
import type { Incoming, Reading, Side } from './incoming.js';
import { type Body, isFormData } from './request.js';

const SIDES: readonly Side[] = ['first', 'last'];

/** Express parses no form that is nested deeper. */
const MAX_DEPTH = 32;

/** The request's other readings. There are none if it repeats no field that a callback can have seen. */
export async function readingsOf<Input>(incoming: Incoming<Input>): Promise<Reading[]> {
  const { query, headers } = incoming.request;
  const contentType = headers.get('content-type')?.[0] ?? '';
  const body = incoming.hasReadBody() ? await incoming.body().catch(() => undefined) : undefined;
  const form = (typeof body === 'string' && (await multipartIn(body, contentType))) || body;
  const readings: Reading[] = [];
  for (const side of SIDES) {
    const changes = {
      query: oneValueInText(query.replace(/^\?/, ''), side),
      ...(await oneValueInBody(form, contentType, side)),
    };
    if (changes.query === undefined && changes.body === undefined) return [];
    readings.push({ side, ...changes });
  }
  return readings;
}

/** Whether `callback` gives `value` in every reading. */
export async function isSameInAll<Input>(
  readings: readonly Reading[],
  incoming: Incoming<Input>,
  callback: (input: Input) => unknown,
  value: string,
): Promise<boolean> {
  for (const reading of readings) {
    const isSame = await incoming
      .inReading(reading, async (input) => (await callback(input)) === value)
      .catch(() => false);
    if (!isSame) return false;
  }
  return true;
}

/** For fields that a parser has put into objects, with a list for each repeated one. Undefined if there is none. */
export function oneValueInObject(fields: unknown, side: Side): object | undefined {
  let hasRepeats = false;
  function keepOne(value: unknown, depth: number): unknown {
    if (depth > MAX_DEPTH || ArrayBuffer.isView(value)) return value;
    if (isRepeated(value)) {
      hasRepeats = true;
      return keepOne(value.at(side === 'first' ? 0 : -1), depth + 1);
    }
    if (Array.isArray(value)) return value.map((inner) => keepOne(inner, depth + 1));
    if (!isRecord(value)) return value;
    return Object.fromEntries(Object.entries(value).map(([name, inner]) => [name, keepOne(inner, depth + 1)]));
  }
  const kept = isRecord(fields) ? keepOne(fields, 0) : undefined;
  return hasRepeats ? (kept as object) : undefined;
}

async function oneValueInBody(
  body: Body,
  contentType: string,
  side: Side,
): Promise<Pick<Reading, 'body' | 'contentType'>> {
  // Text is read as a form whatever its Content-Type, since the client chooses that and an app may not look.
  if (typeof body === 'string') {
    const kept = oneValueInText(body, side);
    // JSON may hold what looks like repeated fields. Escaped like this, it is the same JSON and no longer that form.
    const isJson = kept !== undefined && parseJson(body) !== undefined;
    return { body: isJson ? body.replaceAll('&', '\\u0026') : kept };
  }
  if (!isFormData(body))
    return { body: /json/i.test(contentType.split(';')[0] ?? '') ? undefined : oneValueInObject(body, side) };
  const kept = oneOfEach([...body], ([name]) => name, side);
  if (!kept) return {};
  if (!/^multipart/i.test(contentType)) return { body: `${new URLSearchParams(kept as [string, string][])}` };
  const form = new FormData();
  for (const [name, value] of kept) form.append(name, value);
  const encoded = new Response(form);
  return { body: await encoded.text(), contentType: encoded.headers.get('content-type') ?? '' };
}

function oneValueInText(form: string, side: Side): string | undefined {
  if (!form.includes('&')) return undefined;
  const nameOf = (pair: string): string => new URLSearchParams(pair).keys().next().value ?? '';
  return oneOfEach(form.split('&').filter(Boolean), nameOf, side)?.join('&');
}

/** Returns undefined if no name is repeated. */
function oneOfEach<Field>(fields: readonly Field[], nameOf: (field: Field) => string, side: Side): Field[] | undefined {
  const byName = new Map<string, Field>();
  for (const field of fields) {
    const name = nameOf(field);
    if (side === 'last' || !byName.has(name)) byName.set(name, field);
  }
  return byName.size < fields.length ? [...byName.values()] : undefined;
}

function isRepeated(value: unknown): value is unknown[] {
  return Array.isArray(value) && value.length > 1;
}

async function multipartIn(body: string, contentType: string): Promise<FormData | undefined> {
  if (!/^multipart\/form-data/i.test(contentType)) return undefined;
  return new Response(body, { headers: { 'Content-Type': contentType } }).formData().catch(() => undefined);
}
