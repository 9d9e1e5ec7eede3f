// DynamoDB's expressions and `applyChange` are two implementations of each change. This test compares them.
import { readdirSync, readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { memoryStore } from '../../src/index.js';
import { useDynamo } from '../support/dynamo.js';

const dynamo = useDynamo();

const optional = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 2 });
const small = fc.integer({ min: 1, max: 3 });
const ticket = fc.constantFrom('a', 'b', 'c');
const tickets = fc.uniqueArray(ticket, { minLength: 1 });
const receipt = fc.constantFrom(...'abcdefgh').map((letter) => letter.repeat(7));
const dropReceipts = fc.uniqueArray(receipt, { maxLength: 2 });
const dropSlices = fc.uniqueArray(small, { maxLength: 1 });
const expiresAtSeconds = fc.constantFrom(98, 99);
const strikesEndSeconds = optional(fc.constantFrom(40, 41));
const nowSeconds = fc.constantFrom(10, 40, 41, 98, 99);
const client = optional(fc.constantFrom('one', 'two'));
const signIn = fc.constantFrom('first', 'second');
const policy = fc.constantFrom('{}', '{"a":1}');
const once = { receipt, dropReceipts };
const lifetime = { expiresAtSeconds, strikesEndSeconds };

/** Random values would seldom meet a condition, so a field is often taken from the item as it stands. */
const mostly = (fromItem, otherwise) => fc.oneof({ weight: 3, arbitrary: fc.constant(fromItem) }, otherwise);
const expected = fc.record({
  tokens: mostly((item) => item.tokens, optional(tickets)),
  lockedUntilMs: mostly((item) => item.lockedUntilMs, optional(fc.constant(50))),
  strikes: mostly((item) => item.strikes, optional(small)),
});

const FIELDS = {
  reserve: { ...once, ...lifetime, ticket, capacity: small, client, nowSeconds },
  restart: {
    ...once,
    ...lifetime,
    ticket,
    expected,
    kept: fc.uniqueArray(ticket, { maxLength: 2 }),
    strikes: optional(small),
    pastFailures: optional(small),
    client,
  },
  lock: {
    ...lifetime,
    tickets: mostly((item) => item.tokens ?? ['a'], tickets),
    lockedUntilMs: fc.constantFrom(50, 60),
  },
  release: { ticket, tickets, forgetStrikes: fc.boolean(), signIn: optional(signIn), dropReceipts },
  remember: { ...once, signIn, client, expiresAtSeconds },
  excuse: { ...once, ticket },
  withdrawTickets: { ...once, tickets, expiresAtSeconds },
  tidyTickets: { dropTickets: tickets, dropReceipts },
  spend: {
    ...once,
    slice: small,
    units: small,
    ifAtMost: optional(fc.nat(3)),
    dropSlices,
    nowSeconds,
    expiresAtSeconds,
  },
  refund: {
    ...once,
    units: fc.dictionary(small.map(String), small, { minKeys: 1, maxKeys: 2 }),
    untilWrites: fc.nat(9),
  },
  withdrawSpend: { ...once, slice: small, expiresAtSeconds },
  tidySlices: { dropSlices: fc.uniqueArray(small, { minLength: 1, maxLength: 2 }), dropReceipts },
  noteGuess: { fingerprint: fc.constantFrom(...'vwxyz'), note: fc.constantFrom(...'vwxyz'), expiresAtSeconds },
  revoke: { atMs: small, expiresAtSeconds },
  publish: { policy, version: small },
  recordVersion: { version: small, policy: optional(policy) },
  probe: {},
};

/** The kinds that meet on one item, with the commoner ones repeated. */
const ITEMS = [
  [
    'reserve',
    'reserve',
    'restart',
    'restart',
    'lock',
    'release',
    'remember',
    'excuse',
    'withdrawTickets',
    'tidyTickets',
  ],
  ['reserve', 'reserve', 'reserve', 'restart', 'release'],
  ['spend', 'spend', 'spend', 'refund', 'refund', 'withdrawSpend', 'withdrawSpend', 'tidySlices'],
  ['noteGuess'],
  ['revoke'],
  ['publish'],
  ['recordVersion'],
  ['probe'],
];

const changeOf = (kind) =>
  fc
    .record({ kind: fc.constant(kind), ...FIELDS[kind] })
    // DynamoDB refuses an update that names one attribute twice, and the limiters never send one.
    .filter((one) => !one.dropReceipts?.includes(one.receipt) && !one.dropSlices?.includes(one.slice));

function resolved(value, item) {
  if (typeof value === 'function') return value(item);
  if (typeof value !== 'object' || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([name, inner]) => [name, resolved(inner, item)]));
}

const comparable = ({ applied, item }) => ({ applied, item: { ...item, tokens: item.tokens?.toSorted() } });

/** The fields of each interface in `src/store`, with those that it inherits. */
function declaredFields() {
  const files = readdirSync('src/store').filter((file) => file.endsWith('.ts'));
  const source = files.map((file) => readFileSync(`src/store/${file}`, 'utf8')).join('\n');
  const interfaces = [...source.matchAll(/interface (\w+)(?: extends ([\w, ]+))? \{\n(.*?)\n\}/gs)];
  function fieldsOf(wanted) {
    const [, , parents, body] = interfaces.find(([, name]) => name === wanted);
    const own = [...body.matchAll(/^ {2}readonly (\w+)/gm)].map(([, field]) => field);
    return [...own, ...(parents?.split(', ').flatMap(fieldsOf) ?? [])];
  }
  const changes = interfaces.flatMap(([, name, , body]) => {
    const kind = /readonly kind: '(\w+)'/.exec(body)?.[1];
    return kind ? [[kind, fieldsOf(name).filter((field) => field !== 'kind')]] : [];
  });
  return { ofItem: fieldsOf('Item'), byKind: Object.fromEntries(changes) };
}

test('every field of every kind of change is generated', () => {
  const generated = Object.entries(FIELDS).map(([kind, fields]) => [kind, new Set(Object.keys(fields))]);
  const declared = Object.entries(declaredFields().byKind).map(([kind, fields]) => [kind, new Set(fields)]);
  expect(Object.fromEntries(generated)).toEqual(Object.fromEntries(declared));
});

test('the two agree on any sequence of changes', async () => {
  const [real, memory] = [dynamo.store(), memoryStore()];
  const [appliedKinds, storedFields] = [new Set(), new Set()];
  let run = 0;
  async function compare(changes) {
    const key = { partition: 'p', sort: `${run++}` };
    for (const template of changes) {
      const change = resolved(template, await memory.read(key));
      const result = await memory.write(key, change);
      expect(comparable(await real.write(key, change))).toEqual(comparable(result));
      if (result.applied) appliedKinds.add(change.kind);
      for (const [field, value] of Object.entries(result.item)) if (value !== undefined) storedFields.add(field);
    }
  }
  for (const kinds of ITEMS) {
    const changes = fc.array(fc.oneof(...kinds.map(changeOf)), { minLength: 10, maxLength: 15 });
    await fc.assert(fc.asyncProperty(changes, compare), { seed: 1, numRuns: kinds.length > 1 ? 30 : 5 });
  }
  // A probe never applies.
  expect(appliedKinds.add('probe')).toEqual(new Set(Object.keys(FIELDS)));
  expect(storedFields).toEqual(new Set(declaredFields().ofItem));
});
