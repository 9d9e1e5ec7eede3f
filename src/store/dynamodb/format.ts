// The stored format. Every release must keep reading it; test/fixtures/format-v1.json pins it.
import type { Item, ItemKey } from '../contract.js';

export const PARTITION_KEY = 'pk';
export const SORT_KEY = 'sk';
export const TTL_ATTRIBUTE = 'expiresAt';

export function windowAttribute(window: number): string {
  // Only a clock near zero gives a negative window, and an expression takes no minus sign in a name.
  return `w${window}`.replace('-', '_');
}

export function encodeKey({ partition, sort }: ItemKey): Record<string, string> {
  return { [PARTITION_KEY]: partition, [SORT_KEY]: sort };
}

export function decodeItem(attributes: Record<string, unknown> = {}): Item {
  // Through a string, as the caller's client may be set to wrap numbers.
  const number = (name: string): number | undefined =>
    attributes[name] === undefined ? undefined : Number(String(attributes[name]));
  const windows = Object.keys(attributes).filter((name) => /^w\d+$/.test(name));
  const { tokens, policy } = attributes;
  return {
    tokens: tokens instanceof Set ? [...tokens] : undefined,
    lockedUntilMs: number('lockedUntil'),
    strikes: number('strikes'),
    counts: windows.length > 0 ? Object.fromEntries(windows.map((w) => [w.slice(1), number(w) ?? 0])) : undefined,
    policy: policy === undefined ? undefined : String(policy),
    version: number('version'),
    expiresAtSeconds: number(TTL_ATTRIBUTE),
  };
}

/** A failed condition returns its item on the error, where lib-dynamodb does not unmarshal it. */
export function unmarshalItem(
  item: Record<string, { S?: string; N?: string; SS?: string[] }>,
): Record<string, unknown> {
  return Object.fromEntries(Object.entries(item).map(([name, { S, N, SS }]) => [name, SS ? new Set(SS) : (S ?? N)]));
}
