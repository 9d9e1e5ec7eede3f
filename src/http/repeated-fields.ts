// A guard may read a repeated field's first value and the handler its last. Then one name is counted and another tried.
import { type Body, type ClientRequest, isFormData } from './request.js';

/** A shorter value would be found inside too many names by chance, so it has to be a whole word. */
const SHORTEST_PART = 3;

/** The values of every field that the query or a form gives more than once, with different values. */
export async function repeatedValues({ query, headers }: ClientRequest, body: Body): Promise<string[]> {
  const forms: Iterable<[string, unknown]>[] = [new URLSearchParams(query)];
  if (isFormData(body)) forms.push(body);
  if (typeof body === 'string') {
    // Whatever the Content-Type says, since the client chooses that and an app may not look.
    forms.push(new URLSearchParams(body), await multipartIn(body, headers.get('content-type')?.[0] ?? ''));
  }
  return forms.flatMap(repeatedIn);
}

/** Whether `read` can have come from one of them. A callback may have trimmed a value, or joined it to another. */
export function comesFrom(values: readonly string[], read: string): boolean {
  const whole = folded(read);
  const isPart = (part: string, text: string): boolean =>
    part.length >= SHORTEST_PART ? text.includes(part) : part !== '' && text.split(/[^\p{L}\p{N}]/u).includes(part);
  return values.map(folded).some((value) => value === whole || isPart(value, whole) || isPart(whole, value));
}

function repeatedIn(form: Iterable<[string, unknown]>): string[] {
  const byName = new Map<string, Set<string>>();
  for (const [name, value] of form) {
    byName.set(name, (byName.get(name) ?? new Set()).add(typeof value === 'string' ? value : ''));
  }
  return [...byName.values()].filter(({ size }) => size > 1).flatMap((values) => [...values]);
}

async function multipartIn(body: string, contentType: string): Promise<Iterable<[string, unknown]>> {
  if (!/^multipart\/form-data/i.test(contentType)) return [];
  return new Response(body, { headers: { 'Content-Type': contentType } }).formData().catch(() => []);
}

function folded(text: string): string {
  return text.normalize('NFKC').trim().toLowerCase();
}
