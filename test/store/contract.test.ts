import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { applyChange, memoryStore } from '../../src/index.js';
import { storeChecks } from '../../src/store/checks.js';
import * as firstRelease from '../fixtures/release-v1.js';
import { useDynamo } from '../support/dynamo.js';
import { outputOf } from '../support/processes.js';

const dynamo = useDynamo();

const reserve = (token, more) => ({
  kind: 'reserve',
  token,
  capacity: 2,
  nowSeconds: 10,
  expiresAtSeconds: 99,
  ...more,
});
const lock = (tokens, more) => ({
  kind: 'lock',
  tokens: [...tokens],
  lockedUntilMs: 50,
  expiresAtSeconds: 99,
  ...more,
});
const release = (token, tokens = [token], forgetStrikes = false) => ({ kind: 'release', token, tokens, forgetStrikes });
const replace = (expected, item) => ({ kind: 'replace', expected, item: { expiresAtSeconds: 99, ...item } });
const adjust = (window, amount) => ({ kind: 'adjust', window, amount, dropWindows: [], expiresAtSeconds: 99 });
const spend = (window, bounds, more) => ({
  ...adjust(window, 1),
  kind: 'spend',
  bounds: bounds.map(([previous, current]) => ({ previous, current })),
  nowSeconds: 10,
  ...more,
});
const sorted = (item) => ({ ...item, tokens: item.tokens?.toSorted() });

describe.each([
  ['memoryStore', () => memoryStore()],
  ["the first release's memoryStore", () => firstRelease.memoryStore()],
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
  const token = fc.constantFrom('a', 'b', 'c');
  const tokens = fc.uniqueArray(token, { minLength: 1 });
  const small = fc.integer({ min: 1, max: 3 });
  const slots = fc.record({ tokens, strikes: small, lockedUntilMs: fc.constant(50) }, { requiredKeys: [] });
  const slotChange = fc.oneof(
    fc.tuple(token, fc.record({ capacity: small, nowSeconds: fc.constantFrom(10, 99) })).map((a) => reserve(...a)),
    fc.tuple(tokens, fc.record({ lockedUntilMs: fc.constantFrom(50, 60) })).map((a) => lock(...a)),
    fc.tuple(token, token, fc.boolean()).map(([own, other, forget]) => release(own, [own, other], forget)),
    fc.tuple(fc.oneof(fc.constant({}), slots), slots).map((args) => replace(...args)),
  );
  const countChange = fc.oneof(
    fc.tuple(small, fc.integer({ min: -2, max: 2 })).map((args) => adjust(...args)),
    fc.tuple(small, fc.nat(2), fc.nat(2)).map(([window, p, c]) =>
      spend(window, [
        [p, c + 2],
        [p + 2, c],
      ]),
    ),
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
  await fc.assert(property, { seed: 1, numRuns: 25 });
});
