import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { applyChange, memoryStore } from '../../src/index.js';
import { storeChecks } from '../../src/store/checks.js';
import { useDynamo } from '../support/dynamo.js';
import { jsonStore } from '../support/json-store.js';
import { outputOf } from '../support/processes.js';

const dynamo = useDynamo();

const sorted = (item) => ({ ...item, tokens: item.tokens?.toSorted() });

describe.each([
  ['memoryStore', () => memoryStore()],
  ['a store that keeps JSON and runs applyChange', () => jsonStore()],
  ['dynamoStore', () => dynamo.store()],
  ['dynamoStore on an engine that omits the old item', () => dynamo.store({ endpoint: dynamo.engine.url })],
])('%s', (_, newStore) => {
  for (const { name, run } of storeChecks) test(name, () => run(newStore()));
});

test('the checks fail a store whose writes are not atomic', async () => {
  const items = new Map();
  async function write(key, change) {
    const before = await (items.get(key.partition) ?? {});
    const item = applyChange(before, change);
    if (item) items.set(key.partition, item);
    return { applied: item !== undefined, item: item ?? before };
  }
  await expect(storeChecks.find(({ name }) => name.includes('atomic')).run({ write })).rejects.toThrow();
});

test('npm run test:store runs them on the engine that the environment names', async () => {
  const env = { ...process.env, DYNAMODB_TEST_URL: dynamo.proxy.url };
  await outputOf('npm', ['run', '-s', 'test:store'], { env });
  expect(dynamo.proxy.calls.map(({ action }) => action)).toEqual(expect.arrayContaining(['UpdateItem', 'DeleteTable']));
});

test('the expressions and the in-memory rules agree on any sequence of changes', async () => {
  const ticket = fc.constantFrom('a', 'b', 'c');
  const tickets = fc.uniqueArray(ticket, { minLength: 1 });
  const small = fc.integer({ min: 1, max: 3 });
  const receipt = fc.constantFrom(...'abcdef').map((letter) => letter.repeat(7));
  const dropReceipts = fc.uniqueArray(receipt, { maxLength: 1 });
  const optional = (arbitrary) => fc.option(arbitrary, { nil: undefined });
  const change = (kind, fields) =>
    fc
      .record({ kind: fc.constant(kind), ...fields })
      .filter((one) => !one.dropReceipts?.includes(one.receipt) && !one.dropSlices?.includes(one.slice));
  const expiresAtSeconds = fc.constantFrom(98, 99);
  const once = { receipt, dropReceipts, expiresAtSeconds };
  const dropSlices = fc.uniqueArray(small, { maxLength: 1 });
  const expected = fc.record({ tokens: tickets, strikes: small, lockedUntilMs: fc.constant(50) }, { requiredKeys: [] });
  const slotChange = fc.oneof(
    change('reserve', { ...once, ticket, capacity: small, nowSeconds: fc.constantFrom(10, 99) }),
    change('restart', {
      ...once,
      ticket,
      expected: fc.oneof(fc.constant({}), expected),
      kept: tickets,
      strikes: optional(small),
      client: optional(ticket),
    }),
    change('lock', { tickets, lockedUntilMs: fc.constantFrom(50, 60), expiresAtSeconds }),
    change('release', { ticket, tickets, forgetStrikes: fc.boolean(), dropReceipts }),
    change('withdraw', { ...once, from: fc.record({ tickets }) }),
    change('tidy', { dropTickets: tickets, dropSlices, dropReceipts }),
  );
  const spend = change('spend', { ...once, slice: small, units: small, ifAtMost: optional(fc.nat(3)), dropSlices });
  const countChange = fc.oneof(
    spend,
    spend,
    change('refund', {
      receipt,
      dropReceipts,
      units: fc.dictionary(small.map(String), small, { minKeys: 1, maxKeys: 2 }),
      untilWrites: fc.nat(9),
    }),
    change('withdraw', { ...once, from: fc.record({ slice: small }) }),
    change('tidy', { dropTickets: tickets, dropSlices, dropReceipts }),
  );
  const sequence = (change) => fc.array(change, { minLength: 10, maxLength: 15 });
  const [real, memory] = [dynamo.store(), memoryStore()];
  let run = 0;
  const property = fc.asyncProperty(fc.oneof(sequence(slotChange), sequence(countChange)), async (changes) => {
    const key = { partition: 'p', sort: `${run++}` };
    for (const change of changes) {
      const [a, b] = [await real.write(key, change), await memory.write(key, change)];
      expect({ ...a, item: sorted(a.item) }).toEqual({ ...b, item: sorted(b.item) });
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 40 });
});
