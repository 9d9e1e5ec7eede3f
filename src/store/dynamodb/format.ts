// The stored format. Every release must keep reading it; the files in test/fixtures pin it.
import type { AttributeValue } from '@aws-sdk/client-dynamodb';
import * as v from 'valibot';
import { fields, must, type Schema } from '../../base/validate.js';
import type { ItemKey } from '../contract.js';
import type { Item, Receipt } from '../item.js';
import { GUESSES_KEPT } from '../records.js';

/** The names of a table's two string keys, and of its TTL attribute. */
export interface TableAttributes {
  readonly partition: string;
  readonly sort: string;
  readonly ttl: string;
}

/** The attribute of each plain field. A leading underscore keeps a name clear of a shared table's key names. */
export const ATTRIBUTES = {
  tokens: 'tokens',
  lockedUntilMs: 'lockedUntil',
  lockedTickets: '_lockedTickets',
  strikes: 'strikes',
  strikesEndSeconds: '_strikesEnd',
  signIn: '_signIn',
  pastFailures: '_pastFailures',
  client: '_client',
  writes: '_writes',
  revokedAtMs: '_revokedAt',
  policy: 'policy',
  version: 'version',
} as const satisfies Partial<Record<keyof Item, string>>;

/** Newest first. They are attributes of their own, so that one update can move each along without having read it. */
export const GUESS_ATTRIBUTES: readonly string[] = Array.from({ length: GUESSES_KEPT }, (_, age) => `_guess${age}`);

/** Fills those of them that are not yet used. */
export const NO_GUESS = '.';

const SLICE_ATTRIBUTE = /^w\d+$/;
const SERIAL_ATTRIBUTE = /^@[\w-]{7}$/;

export const attributesSchema: Schema<Partial<TableAttributes>> = fields({
  partition: name(),
  sort: name(),
  ttl: name(),
});

function name(): Schema<string | undefined> {
  const taken: readonly string[] = ['', ...Object.values(ATTRIBUTES), ...GUESS_ATTRIBUTES];
  const isFree = (value: unknown): boolean =>
    typeof value === 'string' &&
    !taken.includes(value) &&
    !SLICE_ATTRIBUTE.test(value) &&
    !SERIAL_ATTRIBUTE.test(value);
  return v.optional(must<string>(isFree, 'give an attribute name that the items do not use for something else'));
}

export function withDefaultNames({
  partition = 'pk',
  sort = 'sk',
  ttl = 'expiresAt',
}: Partial<TableAttributes> = {}): TableAttributes {
  return { partition, sort, ttl };
}

export function sliceAttribute(slice: number): string {
  return `w${slice}`;
}

// A receipt is two attributes, because an update can compute only with a number that stands on its own.
export function serialAttribute(receipt: string): string {
  return `@${receipt}`;
}

export function unitsAttribute(receipt: string): string {
  return `+${receipt}`;
}

// Items have only three kinds of value. lib-dynamodb would add 11 kB to every guarded handler to convert them.
export type Value = string | number | readonly string[];

type Attributes = Record<string, AttributeValue>;

/** A list is stored as a set. */
export function encodeValue(value: Value): AttributeValue {
  if (typeof value === 'object') return { SS: [...new Set(value)] };
  return typeof value === 'string' ? { S: value } : { N: String(value) };
}

function decodeValue(value: AttributeValue | undefined): Value | undefined {
  return value?.N === undefined ? (value?.S ?? value?.SS) : Number(value.N);
}

export function encodeKey(names: TableAttributes, { partition, sort }: ItemKey): Attributes {
  return { [names.partition]: { S: partition }, [names.sort]: { S: sort } };
}

export function decodeKey(names: TableAttributes, attributes: Attributes): ItemKey {
  return { partition: attributes[names.partition]?.S ?? '', sort: attributes[names.sort]?.S ?? '' };
}

export function decodeItem(names: TableAttributes, attributes: Attributes = {}): Item {
  const plain = Object.entries({ ...ATTRIBUTES, expiresAtSeconds: names.ttl });
  const guesses = GUESS_ATTRIBUTES.map((name) => attributes[name]?.S ?? NO_GUESS).filter((note) => note !== NO_GUESS);
  return {
    ...Object.fromEntries(plain.map(([field, attribute]) => [field, decodeValue(attributes[attribute])])),
    guesses: guesses.length > 0 ? guesses : undefined,
    counts: decodeNumbered(attributes, SLICE_ATTRIBUTE, (units) => units),
    receipts: decodeNumbered(attributes, SERIAL_ATTRIBUTE, (serial, receipt): Receipt => {
      const units = attributes[unitsAttribute(receipt)]?.N;
      return units === undefined ? [serial] : [serial, Number(units)];
    }),
  };
}

/** Decodes the numbers whose attributes match, under their names without the first character. */
function decodeNumbered<T>(
  attributes: Attributes,
  pattern: RegExp,
  decode: (value: number, name: string) => T,
): Record<string, T> | undefined {
  const matching = Object.entries(attributes).filter(([attribute]) => pattern.test(attribute));
  const decoded = matching.map(([attribute, { N }]) => [attribute.slice(1), decode(Number(N), attribute.slice(1))]);
  return decoded.length > 0 ? Object.fromEntries(decoded) : undefined;
}
