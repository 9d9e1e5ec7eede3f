import { isRecord } from '../../base/validate.js';
import type { HeaderLines } from '../request.js';

/** Reads an object of strings, or of lists of strings, whatever the case of its names. */
export function toHeaderLines(headers: unknown): Map<string, string[]> {
  const lines = new Map<string, string[]>();
  for (const [spelling, value] of Object.entries(isRecord(headers) ? headers : {})) {
    const name = spelling.toLowerCase();
    const added = linesIn(value);
    if (added.length > 0) lines.set(name, lines.get(name)?.concat(added) ?? added);
  }
  return lines;
}

export function linesIn(value: unknown): string[] {
  return (Array.isArray(value) ? value : [value]).filter((line) => typeof line === 'string');
}

/** The entries of X-Forwarded-For, nearest first. */
export function forwardedIn(headers: HeaderLines): string[] {
  return (headers.get('x-forwarded-for') ?? [])
    .flatMap((line) => line.split(','))
    .map((entry) => entry.trim())
    .reverse();
}
