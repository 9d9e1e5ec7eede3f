// The stored format. Every release must keep reading it; the files in test/fixtures pin it.
import type { AttributeValue } from '@aws-sdk/client-dynamodb';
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

// Items have only three kinds of value. lib-dynamodb would add 11 kB to every guarded handler to convert them.
export type Value = string | number | ReadonlySet<string>;

type Attributes = Record<string, AttributeValue>;

export function encodeValues(values: Readonly<Record<string, Value | undefined>>): Attributes {
  const encode = (value: Value | undefined): AttributeValue => {
    if (typeof value === 'object') return { SS: [...value] };
    return typeof value === 'string' ? { S: value } : { N: String(value) };
  };
  return Object.fromEntries(Object.entries(values).map(([name, value]) => [name, encode(value)]));
}

export function encodeKey(names: TableAttributes, { partition, sort }: ItemKey): Attributes {
  return { [names.partition]: { S: partition }, [names.sort]: { S: sort } };
}

export function decodeKey(names: TableAttributes, attributes: Attributes): ItemKey {
  return { partition: attributes[names.partition]?.S ?? '', sort: attributes[names.sort]?.S ?? '' };
}

export function decodeItem(names: TableAttributes, attributes: Attributes = {}): Item {
  const number = (name: string): number | undefined => (attributes[name]?.N ? Number(attributes[name].N) : undefined);
  const windows = Object.keys(attributes).filter((name) => /^w\d+$/.test(name));
  return {
    tokens: attributes.tokens?.SS,
    lockedUntilMs: number('lockedUntil'),
    strikes: number('strikes'),
    counts: windows.length > 0 ? Object.fromEntries(windows.map((w) => [w.slice(1), number(w) ?? 0])) : undefined,
    policy: attributes.policy?.S,
    version: number('version'),
    expiresAtSeconds: number(names.ttl),
  };
}
