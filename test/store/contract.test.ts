import fc from 'fast-check';
import { beforeEach, describe, expect, test } from 'vitest';
import { memoryStore } from '../../src/index.js';
import { useDynamo } from '../support/dynamo.js';
import { inParallel } from '../support/world.js';

const dynamo = useDynamo();
const KEY = { partition: 'p', sort: 's' };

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
  ['dynamoStore', () => dynamo.store()],
  ['dynamoStore on an engine that omits the old item', () => dynamo.store({ endpoint: dynamo.engine.url })],
])('%s', (_, newStore) => {
  let store;
  beforeEach(() => {
    store = newStore();
  });
  async function applied(...changes) {
    const results = [];
    for (const change of changes) results.push((await store.write(KEY, change)).applied);
    return results;
  }
  const stored = async () => sorted(await store.read(KEY));

  test('reads an absent item as empty', async () => {
    expect(await store.read(KEY)).toEqual({});
  });

  test('reserves up to the capacity, and answers a refusal with the item as it stands', async () => {
    expect(await applied(reserve('a'), reserve('b'))).toEqual([true, true]);
    const refused = await store.write(KEY, reserve('c', { expiresAtSeconds: 500 }));
    expect(refused.applied).toBe(false);
    expect(sorted(refused.item)).toEqual({ tokens: ['a', 'b'], expiresAtSeconds: 99 });
  });

  test('takes a resent reservation or lock once', async () => {
    expect(await applied(reserve('a'), reserve('b'), reserve('b'), lock('ab'), lock('ab'))).not.toContain(false);
    expect(await stored()).toEqual({ tokens: ['a', 'b'], lockedUntilMs: 50, expiresAtSeconds: 99 });
  });

  test('is atomic under parallel reservations', async () => {
    const results = await inParallel(30, (index) => store.write(KEY, reserve(`t${index}`, { capacity: 5 })));
    expect(results.filter((result) => result.applied)).toHaveLength(5);
  });

  test('locks only the set that was seen, and only once', async () => {
    expect(await applied(reserve('a'), lock('ab'), reserve('b'), lock('ac'))).toEqual([true, false, true, false]);
    expect(await applied(lock('ba'), lock('ab', { lockedUntilMs: 60 }))).toEqual([true, false]);
    expect(await applied(reserve('c', { capacity: 9 }))).toEqual([false]);
  });

  test('releases tokens together with their lock', async () => {
    await applied(reserve('a'), reserve('b'), lock('ab'), release('a'));
    expect(await stored()).toEqual({ tokens: ['b'], expiresAtSeconds: 99 });
  });

  test('never creates an item for a refund', async () => {
    expect(await applied(release('a'), adjust(7, -1))).toEqual([false, false]);
    expect((await store.list('p')).items).toEqual([]);
  });

  test('replaces only what was expected, and keeps strikes until told to forget them', async () => {
    const next = { tokens: ['z'], strikes: 1 };
    await applied(reserve('a'), reserve('b'));
    expect(await applied(replace({ tokens: ['a'] }, next), replace({ tokens: ['b', 'a'] }, next))).toEqual([
      false,
      true,
    ]);
    await applied(reserve('y'), release('z'));
    expect((await stored()).strikes).toBe(1);
    await applied(release('y', ['y'], true));
    expect(await stored()).toEqual({ expiresAtSeconds: 99 });
  });

  test('does not revive expired strikes by a reservation', async () => {
    await applied(replace({}, { strikes: 2 }));
    expect(await applied(reserve('a', { nowSeconds: 99 }), reserve('a', { nowSeconds: 98 }))).toEqual([false, true]);
  });

  test('spends within any one of the bounds, and never in a closed window', async () => {
    await applied(adjust(6, 5));
    expect(await applied(spend(7, [[4, 9]]))).toEqual([false]);
    const stairs = spend(7, [
      [4, 9],
      [5, 1],
    ]);
    expect(await applied(stairs, stairs, stairs, spend(6, [[99, 99]]))).toEqual([true, true, false, false]);
    await applied(spend(8, [[9, 9]], { dropWindows: [6] }));
    expect((await stored()).counts).toEqual({ 7: 2, 8: 1 });
  });

  test('publishes each version once, and in order', async () => {
    const publish = (version) => ({ kind: 'publish', policy: `{"v":${version}}`, version });
    expect(await applied(publish(2), publish(1), publish(1), publish(2))).toEqual([false, true, false, true]);
    expect(await stored()).toEqual({ policy: '{"v":2}', version: 2 });
  });

  test('lists and removes within one partition', async () => {
    for (const key of [KEY, { ...KEY, sort: 't' }, { ...KEY, partition: 'q' }]) await store.write(key, reserve('a'));
    await store.remove(KEY);
    expect(await store.list('p')).toEqual({ items: [{ sort: 't', item: { tokens: ['a'], expiresAtSeconds: 99 } }] });
  });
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
  await fc.assert(property, { seed: 1, numRuns: 50 });
});
