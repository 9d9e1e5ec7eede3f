// The contract of a Store, as checks that any test runner can call.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import type { Change, Item, ItemKey, Store } from './contract.js';
import type { Lock, Release, Reserve, Restart, WithdrawTickets } from './tickets.js';
import type { Refund, Spend, WithdrawSpend } from './units.js';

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

const dropReceipts: string[] = [];

/** Receipts have seven characters. */
function receiptFor(name: string): string {
  return name.padEnd(7, '-');
}

function reserve(ticket: string, more: Partial<Reserve> = {}): Reserve {
  const receipt = receiptFor(ticket);
  return { kind: 'reserve', ticket, receipt, dropReceipts, capacity: 2, nowSeconds: 10, ...expiring, ...more };
}

function restart(ticket: string, expected: Item, strikes?: number): Restart {
  return {
    kind: 'restart',
    ticket,
    receipt: receiptFor(ticket),
    dropReceipts,
    expected,
    kept: [],
    strikes,
    ...expiring,
  };
}

function lock(tickets: string, lockedUntilMs: number = 50): Lock {
  return { kind: 'lock', tickets: [...tickets], lockedUntilMs, ...expiring };
}

function release(ticket: string, tickets: string = ticket, forgetStrikes: boolean = false): Release {
  return { kind: 'release', ticket, tickets: [...tickets], forgetStrikes, dropReceipts };
}

function spend(name: string, units: number, more: Partial<Spend> = {}): Spend {
  const receipt = receiptFor(name);
  return {
    kind: 'spend',
    slice: SLICE,
    units,
    receipt,
    dropReceipts,
    dropSlices: [],
    nowSeconds: 10,
    ...expiring,
    ...more,
  };
}

function refund(name: string, units: number, untilWrites: number = 99): Refund {
  return { kind: 'refund', units: { [SLICE]: units }, untilWrites, receipt: receiptFor(name), dropReceipts };
}

function withdrawTicket(ticket: string): WithdrawTickets {
  return { kind: 'withdrawTickets', receipt: receiptFor(ticket), tickets: [ticket], dropReceipts, ...expiring };
}

function withdrawSpend(name: string): WithdrawSpend {
  return { kind: 'withdrawSpend', receipt: receiptFor(name), slice: SLICE, dropReceipts, ...expiring };
}

/** Compares the fields of `expected`. Tickets have no order, and a field that is `undefined` is the same as none. */
function assertHas(actual: Item | undefined, expected: Item): void {
  const plain = JSON.parse(JSON.stringify({ ...actual, tokens: actual?.tokens?.toSorted() }));
  assert.deepEqual(Object.fromEntries(Object.keys(expected).map((field) => [field, plain[field]])), expected);
}

const CHECKS: Readonly<Record<string, (subject: Subject) => Promise<void>>> = {
  async 'reads an absent item as empty'({ store, key }) {
    assert.equal(JSON.stringify(await store.read(key)), '{}');
  },

  async 'reserves up to the capacity, and answers a refusal with the item as it stands'({ store, key, expectApplied }) {
    await expectApplied([true, true], reserve('a'), reserve('b', { client: 'hash' }));
    const refused = await store.write(key, reserve('c', { expiresAtSeconds: EXPIRY + 1 }));
    assert.equal(refused.applied, false);
    assertHas(refused.item, { tokens: ['a', 'b'], client: 'hash', ...expiring });
  },

  async 'takes a resent reservation once, even after its release'({ expectApplied, expectItem }) {
    await expectApplied([true, false, true, false], reserve('a'), reserve('a'), release('a'), reserve('a'));
    await expectItem({ tokens: undefined });
  },

  async 'is atomic under parallel reservations'({ store, key }) {
    const writes = Array.from({ length: 30 }, (_, index) => store.write(key, reserve(`t${index}`, { capacity: 5 })));
    assert.equal((await Promise.all(writes)).filter(({ applied }) => applied).length, 5);
  },

  async 'locks only the tickets that were seen, and only once'({ expectApplied, expectItem }) {
    await expectApplied([true, false, true, false], reserve('a'), lock('ab'), reserve('b'), lock('ac'));
    await expectApplied(
      [true, false, false, false],
      lock('ba'),
      lock('ab'),
      lock('ab', 60),
      reserve('c', { capacity: 9 }),
    );
    await expectItem({ lockedUntilMs: 50, lockedTickets: 2 });
  },

  async 'releases tickets together with their lock'({ expectApplied, expectItem }) {
    await expectApplied([true, true, true, false], reserve('a'), reserve('b'), lock('ab'), release('c', 'abc'));
    await expectApplied([true], release('a'));
    await expectItem({ tokens: ['b'], lockedUntilMs: undefined });
  },

  async 'withdraws a ticket before or after it arrives'({ expectApplied, expectItem }) {
    await expectApplied([true, false], withdrawTicket('a'), reserve('a'));
    await expectApplied([true, true, true], reserve('b'), reserve('c'), withdrawTicket('b'));
    await expectItem({ tokens: ['c'], ...expiring });
  },

  async 'never creates an item for a release, a refund or a probe'({ store, key, expectApplied }) {
    await expectApplied([false, false, false], release('a'), refund('a', 1), { kind: 'probe' });
    assert.deepEqual((await store.list(key.partition)).items, []);
  },

  async 'restarts only what was expected, and keeps strikes until told to forget them'({ expectApplied, expectItem }) {
    await expectApplied([true, true, false], reserve('a'), reserve('b'), restart('z', { tokens: ['a'] }, 1));
    await expectApplied([true, true, true], restart('z', { tokens: ['b', 'a'] }, 1), reserve('y'), release('z'));
    await expectItem({ tokens: ['y'], strikes: 1 });
    await expectApplied([true], release('y', 'y', true));
    await expectItem({ tokens: undefined, strikes: undefined });
  },

  async 'does not revive expired strikes by a reservation'({ expectApplied }) {
    const at = (nowSeconds: number): Reserve => reserve('a', { nowSeconds });
    await expectApplied([true, false, true], restart('z', {}, 2), at(EXPIRY), at(EXPIRY - 1));
  },

  async 'records a sign-in, in place of the failures since the last'({ expectApplied, expectItem }) {
    const remember: Change = { kind: 'remember', signIn: 'two', receipt: receiptFor('r'), dropReceipts, ...expiring };
    await expectApplied([true, true], { ...restart('a', {}), pastFailures: 3 }, { ...release('a'), signIn: 'one' });
    await expectItem({ signIn: 'one', pastFailures: undefined });
    await expectApplied([true, true, false], { ...restart('b', {}), pastFailures: 3 }, remember, remember);
    await expectItem({ signIn: 'two', pastFailures: undefined, tokens: ['b'] });
  },

  async 'notes the last three guesses, each once'({ expectApplied, expectItem }) {
    const note = (fingerprint: string): Change => ({
      kind: 'noteGuess',
      fingerprint,
      note: `${fingerprint}1`,
      ...expiring,
    });
    await expectApplied([true, false, true], note('a'), note('a'), note('b'));
    await expectItem({ guesses: ['b1', 'a1'] });
    await expectApplied([true, false, true, true], note('c'), note('a'), note('d'), note('a'));
    await expectItem({ guesses: ['a1', 'd1', 'c1'] });
  },

  async 'spends once, and only within the bound'({ expectApplied, expectItem }) {
    await expectApplied([true, false], spend('a', 5, { ifAtMost: 0 }), spend('a', 5));
    await expectApplied([false, true], spend('b', 1, { ifAtMost: 4 }), spend('b', 1, { ifAtMost: 5 }));
    await expectItem({ counts: { [SLICE]: 6 }, receipts: { 'a------': [1, 5], 'b------': [2, 1] }, writes: 2 });
  },

  async 'withdraws a spend once, before or after it arrives'({ expectApplied, expectItem }) {
    await expectApplied([true, false], withdrawSpend('a'), spend('a', 5));
    await expectApplied([true, true, true, true], spend('b', 2), spend('c', 3), withdrawSpend('b'), withdrawSpend('b'));
    await expectItem({ counts: { [SLICE]: 3 } });
  },

  async 'refunds once, never below zero, and not after too many writes'({ expectApplied, expectItem }) {
    await expectApplied([true, false, true, false], spend('a', 5), refund('b', 6), refund('b', 2), refund('b', 2));
    await expectApplied([false, true], refund('c', 1, 1), refund('c', 1, 2));
    await expectItem({ counts: { [SLICE]: 2 } });
  },

  async 'drops the slices and the receipts that a write names'({ expectApplied, expectItem }) {
    const dropping = { dropSlices: [7, 8], dropReceipts: [receiptFor('a'), receiptFor('z')] };
    await expectApplied([true, true], spend('a', 1, { slice: 7 }), spend('b', 1, dropping));
    await expectItem({ counts: { [SLICE]: 1 }, receipts: { 'b------': [2, 1] } });
  },

  async 'keeps the latest revocation'({ expectApplied, expectItem }) {
    const revoke = (atMs: number): Change => ({ kind: 'revoke', atMs, ...expiring });
    await expectApplied([true, false, true], revoke(20), revoke(10), revoke(30));
    await expectItem({ revokedAtMs: 30 });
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
    assertHas(items[0]?.item, { tokens: ['a'], ...expiring });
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
      expectItem: async (item) => assertHas(await store.read(key), item),
    });
  },
}));
