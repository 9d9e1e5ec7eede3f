// The contract of a Store, as checks that any test runner can call.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import type { Adjust, Change, Item, ItemKey, Lock, Release, Replace, Reserve, Spend, Store } from './contract.js';

export interface StoreCheck {
  readonly name: string;
  /** Rejects if the store breaks the contract. It uses keys of its own, so the store need not be empty. */
  run(store: Store): Promise<void>;
}

interface Subject {
  readonly store: Store;
  readonly key: ItemKey;
  /** Makes the changes in turn, and asserts which of them applied. */
  expectApplied(expected: readonly boolean[], ...changes: Change[]): Promise<void>;
  expectItem(expected: Item): Promise<void>;
}

// In the year 2100, so that a store with a real TTL keeps the items while they are checked.
const EXPIRY = 4_102_444_800;
const SLICE = 1_700_000_003_000;
const expiring = { expiresAtSeconds: EXPIRY };

function reserve(token: string, more: Partial<Reserve> = {}): Reserve {
  return { kind: 'reserve', token, capacity: 2, nowSeconds: 10, ...expiring, ...more };
}

function lock(tokens: string, lockedUntilMs: number = 50): Lock {
  return { kind: 'lock', tokens: [...tokens], lockedUntilMs, ...expiring };
}

function release(token: string, tokens: string = token, forgetStrikes: boolean = false): Release {
  return { kind: 'release', token, tokens: [...tokens], forgetStrikes };
}

function replace(expected: Item, item: Item): Replace {
  return { kind: 'replace', expected, item: { ...expiring, ...item } };
}

function adjust(window: number, amount: number, dropWindows: number[] = []): Adjust {
  return { kind: 'adjust', window, amount, dropWindows, ...expiring };
}

function spend(window: number, bounds: [number, number][], dropWindows: number[] = []): Spend {
  const pairs = bounds.map(([previous, current]) => ({ previous, current }));
  return { ...adjust(window, 1, dropWindows), kind: 'spend', bounds: pairs, nowSeconds: 10 };
}

/** Tokens have no order, and a field that is `undefined` is the same as none. */
function assertSameItem(actual: Item | undefined, expected: Item): void {
  assert.deepEqual(JSON.parse(JSON.stringify({ ...actual, tokens: actual?.tokens?.toSorted() })), expected);
}

const CHECKS: Readonly<Record<string, (subject: Subject) => Promise<void>>> = {
  'reads an absent item as empty': ({ expectItem }) => expectItem({}),

  async 'reserves up to the capacity, and answers a refusal with the item as it stands'({ store, key, expectApplied }) {
    await expectApplied([true, true], reserve('a'), reserve('b'));
    const refused = await store.write(key, reserve('c', { expiresAtSeconds: EXPIRY + 1 }));
    assert.equal(refused.applied, false);
    assertSameItem(refused.item, { tokens: ['a', 'b'], ...expiring });
  },

  async 'takes a resent reservation or lock once'({ expectApplied, expectItem }) {
    await expectApplied(
      [true, true, true, true, true],
      reserve('a'),
      reserve('b'),
      reserve('b'),
      lock('ab'),
      lock('ab'),
    );
    await expectItem({ tokens: ['a', 'b'], lockedUntilMs: 50, ...expiring });
  },

  async 'is atomic under parallel reservations'({ store, key }) {
    const writes = Array.from({ length: 30 }, (_, index) => store.write(key, reserve(`t${index}`, { capacity: 5 })));
    assert.equal((await Promise.all(writes)).filter(({ applied }) => applied).length, 5);
  },

  async 'locks only the set that was seen, and only once'({ expectApplied }) {
    await expectApplied([true, false, true, false], reserve('a'), lock('ab'), reserve('b'), lock('ac'));
    await expectApplied([true, false, false], lock('ba'), lock('ab', 60), reserve('c', { capacity: 9 }));
  },

  async 'releases tokens together with their lock'({ expectApplied, expectItem }) {
    await expectApplied([true, true, true, false], reserve('a'), reserve('b'), lock('ab'), release('c', 'abc'));
    await expectApplied([true], release('a'));
    await expectItem({ tokens: ['b'], ...expiring });
  },

  async 'never creates an item for a refund'({ store, key, expectApplied }) {
    await expectApplied([false, false], release('a'), adjust(7, -1));
    assert.deepEqual((await store.list(key.partition)).items, []);
  },

  async 'replaces only what was expected, and keeps strikes until told to forget them'({ expectApplied, expectItem }) {
    const next = { tokens: ['z'], strikes: 1 };
    await expectApplied([true, true, false], reserve('a'), reserve('b'), replace({ tokens: ['a'] }, next));
    await expectApplied([true, true, true], replace({ tokens: ['b', 'a'] }, next), reserve('y'), release('z'));
    await expectItem({ tokens: ['y'], strikes: 1, ...expiring });
    await expectApplied([true], release('y', 'y', true));
    await expectItem(expiring);
  },

  async 'does not revive expired strikes by a reservation'({ expectApplied }) {
    const at = (nowSeconds: number): Reserve => reserve('a', { nowSeconds });
    await expectApplied([true, false, true], replace({}, { strikes: 2 }), at(EXPIRY), at(EXPIRY - 1));
  },

  async 'spends within any one of the bounds, and never before a later window'({ expectApplied, expectItem }) {
    const twice = spend(7, [
      [4, 9],
      [5, 1],
    ]);
    await expectApplied([true, false, true, true, false], adjust(6, 5), spend(7, [[4, 9]]), twice, twice, twice);
    await expectApplied([false, true], spend(6, [[99, 99]]), spend(8, [[9, 9]], [6]));
    await expectItem({ counts: { 7: 2, 8: 1 }, ...expiring });
  },

  async 'keeps counts under names as large as a time, and never below zero'({ expectApplied, expectItem }) {
    await expectApplied([true, true, false], adjust(7, 1), spend(SLICE, [[0, 0]]), adjust(SLICE, -2));
    await expectApplied([true], adjust(SLICE, -1, [7, 8]));
    await expectItem({ counts: { [SLICE]: 0 }, ...expiring });
  },

  async 'publishes each version once, and in order'({ expectApplied, expectItem }) {
    const publish = (version: number): Change => ({ kind: 'publish', policy: `{"v":${version}}`, version });
    await expectApplied([false, true, false, true], publish(2), publish(1), publish(1), publish(2));
    await expectItem({ policy: '{"v":2}', version: 2 });
  },

  async 'lists and removes within one partition'({ store, key }) {
    const others = [
      { ...key, sort: 'other' },
      { ...key, partition: `${key.partition}x` },
    ];
    for (const one of [key, ...others]) await store.write(one, reserve('a'));
    await store.remove(key);
    const { items } = await store.list(key.partition);
    assert.equal(items.map(({ sort }) => sort).join(), 'other');
    assertSameItem(items[0]?.item, { tokens: ['a'], ...expiring });
  },
};

/**
 * All that the limiters need of a store.
 *
 * @example
 * for (const { name, run } of storeChecks) test(name, () => run(myStore()));
 */
export const storeChecks: readonly StoreCheck[] = Object.entries(CHECKS).map(([name, check]) => ({
  name,
  run(store) {
    const key = { partition: `v1#check-${randomUUID()}`, sort: 'check' };
    async function expectApplied(expected: readonly boolean[], ...changes: Change[]): Promise<void> {
      const applied: boolean[] = [];
      for (const change of changes) applied.push((await store.write(key, change)).applied);
      assert.deepEqual(applied, expected);
    }
    return check({
      store,
      key,
      expectApplied,
      expectItem: async (item) => assertSameItem(await store.read(key), item),
    });
  },
}));
