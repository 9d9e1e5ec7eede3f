// A guard may read a repeated field's first value and the handler its last. Then one name is counted and another tried.
import { type Body, type ClientRequest, isFormData } from './request.js';

/** A shorter value would be found inside too many names by chance, so it has to be a whole word. */
const SHORTEST_PART = 3;

/** The fields that an app may build an account's name from. */
const NAME_FIELD = /user|name|login|mail|account|ident|phone|tenant|org|realm|domain|id$|^u$/i;

/** A field that the query or a form gives more than once, with different values. */
export interface RepeatedField {
  readonly name: string;
  readonly values: readonly string[];
}

export async function repeatedFields({ query, headers }: ClientRequest, body: Body): Promise<RepeatedField[]> {
  const forms: Iterable<[string, unknown]>[] = [new URLSearchParams(query)];
  if (isFormData(body)) forms.push(body);
  if (typeof body === 'string') {
    // Whatever the Content-Type says, since the client chooses that and an app may not look.
    forms.push(new URLSearchParams(body), await multipartIn(body, headers.get('content-type')?.[0] ?? ''));
  }
  return forms.flatMap(repeatedIn);
}

/**
 * Whether the resource can have come from one of the fields. A partial match counts only in a field that is named
 * like an account, or `scope=openid&scope=email` would turn away ann@email.com.
 */
export function holdsResource(fields: readonly RepeatedField[], resource: string): boolean {
  const whole = folded(resource);
  return fields.some(({ name, values }) =>
    values.some((value) => (NAME_FIELD.test(name) ? overlap(value, whole) : value === whole)),
  );
}

export function holdsGuess(fields: readonly RepeatedField[], guess: string): boolean {
  const whole = folded(guess);
  return fields.some(({ values }) => values.some((value) => overlap(value, whole)));
}

/** A callback may have cut a value short, or joined it to another. */
function overlap(one: string, other: string): boolean {
  return one === other || isPart(one, other) || isPart(other, one);
}

function isPart(part: string, text: string): boolean {
  if (part.length >= SHORTEST_PART) return text.includes(part);
  return part !== '' && text.split(/[^\p{L}\p{N}]/u).includes(part);
}

function repeatedIn(form: Iterable<[string, unknown]>): RepeatedField[] {
  const byName = new Map<string, Set<string>>();
  for (const [name, value] of form) {
    byName.set(name, (byName.get(name) ?? new Set()).add(typeof value === 'string' ? value : ''));
  }
  return [...byName].flatMap(([name, values]) => (values.size > 1 ? { name, values: [...values].map(folded) } : []));
}

async function multipartIn(body: string, contentType: string): Promise<Iterable<[string, unknown]>> {
  if (!/^multipart\/form-data/i.test(contentType)) return [];
  return new Response(body, { headers: { 'Content-Type': contentType } }).formData().catch(() => []);
}

function folded(text: string): string {
  return text.normalize('NFKC').trim().toLowerCase();
}
