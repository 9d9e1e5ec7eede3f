// The stored format. Every release must keep reading it; the files in test/fixtures pin it.
import * as v from 'valibot';
import { fields, must, type Schema } from '../../base/validate.js';
import type { Item, ItemKey } from '../contract.js';

/** The names of a table's two string keys, and of its TTL attribute. */
export interface TableAttributes {
  readonly partition: string;
  readonly sort: string;
  readonly ttl: string;
}

export const attributesSchema: Schema<Partial<TableAttributes>> = fields({
  partition: name(),
  sort: name(),
  ttl: name(),
});

function name(): Schema<string | undefined> {
  const isFree = (value: unknown): boolean =>
    typeof value === 'string' && !/^(|tokens|lockedUntil|strikes|policy|version|w\d+)$/.test(value);
  return v.optional(must<string>(isFree, 'give an attribute name that the items do not use for something else'));
}

export function withDefaultNames({
  partition = 'pk',
  sort = 'sk',
  ttl = 'expiresAt',
}: Partial<TableAttributes> = {}): TableAttributes {
  return { partition, sort, ttl };
}

export function windowAttribute(window: number): string {
  // Only a clock near zero gives a negative window, and an expression takes no minus sign in a name.
  return `w${window}`.replace('-', '_');
}

export function encodeKey({ partition, sort }: ItemKey, names: TableAttributes): Record<string, string> {
  return { [names.partition]: partition, [names.sort]: sort };
}

export function decodeItem(names: TableAttributes, attributes: Record<string, unknown> = {}): Item {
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
    expiresAtSeconds: number(names.ttl),
  };
}

/** A failed condition returns its item on the error, where lib-dynamodb does not unmarshal it. */
export function unmarshalItem(
  item: Record<string, { S?: string; N?: string; SS?: string[] }>,
): Record<string, unknown> {
  return Object.fromEntries(Object.entries(item).map(([name, { S, N, SS }]) => [name, SS ? new Set(SS) : (S ?? N)]));
}
