import { ATTRIBUTES } from '../../src/store/dynamodb/format.js';

/** A number takes a byte for each two significant digits, and one more. */
function valueBytes(value) {
  if (typeof value !== 'number') return [value].flat().join('').length;
  return 1 + Math.ceil(String(Math.abs(value)).replace(/0+$/, '').length / 2);
}

/** The size that DynamoDB bills for an item: each attribute's name and value. */
export function itemBytes({ partition, sort }, item) {
  const attributes = [
    ['pk', partition],
    ['sk', sort],
    ['expiresAt', item.expiresAtSeconds],
    ...Object.entries(ATTRIBUTES).map(([field, name]) => [name, item[field]]),
    ...Object.entries(item.counts ?? {}).map(([slice, units]) => [`w${slice}`, units]),
    ...Object.entries(item.receipts ?? {}).flatMap(([id, numbers]) => numbers.map((number) => [`@${id}`, number])),
  ];
  return attributes.reduce(
    (sum, [name, value]) => (value === undefined ? sum : sum + name.length + valueBytes(value)),
    0,
  );
}
