import * as v from 'valibot';
import { type ErrorCode, LimiterError } from './errors.js';

export type Schema<Output> = v.GenericSchema<unknown, Output>;

/** Parses `input`, or throws one error that names every bad value and its remedy. */
export function check<S extends v.GenericSchema>(
  schema: S,
  input: unknown,
  code: ErrorCode,
  root: readonly string[] = [],
): v.InferOutput<S> {
  const result = v.safeParse(schema, input, { abortPipeEarly: true });
  if (result.success) return result.output;
  const pathOf = (issue: v.BaseIssue<unknown>): string[] => [...root, ...(issue.path ?? []).map(({ key }) => `${key}`)];
  const sentences = result.issues.map((issue) => describe(issue, pathOf(issue)));
  throw new LimiterError(code, sentences.join(' '), pathOf(result.issues[0]));
}

function describe(issue: v.BaseIssue<unknown>, path: readonly string[]): string {
  const subject = path.join('.') || 'the argument';
  if (issue.expected === 'never') return `${subject} is not known; ${issue.message}.`;
  // A string in place of the whole options may be a secret that was passed on its own.
  const mayBeSecret = path.some((name) => /^secret/.test(name)) || (path.length === 0 && issue.input !== undefined);
  return `${subject} is ${mayBeSecret ? conceal(issue.input) : show(issue.input)}; ${issue.message}.`;
}

/** Says what kind of value it is, and nothing of its content. */
function conceal(value: unknown): string {
  if (typeof value === 'string') return `${value.length} characters long`;
  if (Array.isArray(value)) return 'a list';
  return value === undefined || value === null || isRecord(value) ? show(value) : `a ${typeof value}`;
}

export function show(value: unknown): string {
  if (value === undefined) return 'missing';
  if (typeof value === 'function') return 'a function';
  if (typeof value === 'string') return `'${JSON.stringify(value.slice(0, 80)).slice(1, -1)}'`;
  if (Array.isArray(value)) return `[${value.slice(0, 5).map(show).join(', ')}]`;
  if (isRecord(value)) return Object.keys(value).length > 0 ? 'an object' : 'empty';
  return String(value);
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function must<T>(test: (value: unknown) => boolean, remedy: string | ((value: unknown) => string)): Schema<T> {
  return v.custom<T>(test, typeof remedy === 'string' ? remedy : ({ input }) => remedy(input));
}

/** An object that refuses unknown keys, since a mistyped limit must not pass as the default. */
export function fields<Entries extends v.ObjectEntries>(
  entries: Entries,
): Schema<v.InferOutput<v.StrictObjectSchema<Entries, undefined>>> {
  const names = Object.keys(entries).join(', ');
  const remedy = (issue: v.BaseIssue<unknown>): string => {
    // A missing key is reported by the object, but its own schema knows the remedy.
    const missing = issue.expected === 'never' ? undefined : entries[String(issue.path?.[0]?.key)];
    return (missing && v.safeParse(missing, undefined).issues?.[0].message) || `use one of ${names}`;
  };
  return both(must(isRecord, `give an object with ${names}`), v.strictObject(entries, remedy));
}

/** Runs `second` only on what `first` accepts. valibot's own objects and records also accept arrays. */
export function both<S extends v.GenericSchema>(first: Schema<unknown>, second: S): Schema<v.InferOutput<S>> {
  return v.pipe(first, second);
}

export function wholeNumber(min: number, max: number): Schema<number> {
  return must(
    (value) => Number.isInteger(value) && Number(value) >= min && Number(value) <= max,
    `give a whole number from ${min} to ${max}`,
  );
}

export function oneOf<const T extends string>(choices: readonly T[]): Schema<T> {
  return must((value) => choices.some((choice) => choice === value), `use one of ${choices.map(show).join(', ')}`);
}

export function callback<T>(remedy: string): Schema<T> {
  return must((value) => typeof value === 'function', remedy);
}

/** An object made by one of our factories, recognised by a method. */
export function withMethod<T>(method: string, remedy: string): Schema<T> {
  return must((value) => isRecord(value) && typeof value[method] === 'function', remedy);
}

export function text(remedy: string): Schema<string> {
  return must((value) => typeof value === 'string' && value !== '', remedy);
}

export const flag: Schema<boolean> = must((value) => typeof value === 'boolean', 'give true or false');

/** Names travel in headers, logs and metric dimensions. */
export const label: Schema<string> = must(
  (value) => typeof value === 'string' && /^[!-~][ -~]{0,127}$/.test(value),
  "give a name of 1 to 128 printable ASCII characters, such as 'login'",
);
