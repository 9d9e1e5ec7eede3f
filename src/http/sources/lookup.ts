import { isRecord } from '../../base/validate.js';

export function at(value: unknown, ...path: string[]): unknown {
  return path.reduce((parent, name) => (isRecord(parent) ? parent[name] : undefined), value);
}

export function textAt(value: unknown, ...path: string[]): string | undefined {
  const found = at(value, ...path);
  return typeof found === 'string' && found !== '' ? found : undefined;
}

/** The status of a response or of an HTTP error, under either of its usual names. */
export function statusIn(value: unknown): number | undefined {
  return Number(at(value, 'statusCode') ?? at(value, 'status')) || undefined;
}
