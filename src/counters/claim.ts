import { hasCode } from '../base/errors.js';
import { retrying } from '../base/timeout.js';
import type { CounterName } from '../identity/keys.js';
import type { Change, Item, ItemKey, WriteResult } from '../store/contract.js';
import { hasReceipt, type LeavesReceipt } from '../store/receipts.js';
import { PendingRemoval } from './calls/pending-write.js';
import type { Ask, StoreCalls } from './calls/store-calls.js';

/** A claim that loses a race learns the winner's item, so a few rounds are enough for all but a hot key. */
const MAX_ROUNDS = 5;

/** The longest pauses before a claim is sent again to a throttled table. */
const THROTTLE_PAUSES_MS = [50, 100, 200];

/** Returns the write to make on this item, or undefined if the item has no room. */
export type ClaimPlan<Write> = (item: Item, receipts: LeavesReceipt) => Write | undefined;

export interface ClaimResult {
  /** `'raced'` means that the item has room, but other instances kept changing it first. */
  readonly outcome: 'granted' | 'full' | 'raced';
  readonly item: Item;
}

/** Asks the store for room in a counter: for a ticket, or for units. */
export class Claim<Write extends Change> {
  /** All rounds share the receipt, so that at most one of them can ever apply. */
  readonly receipt: string;
  /** The write of each round so far. */
  readonly writes: Write[] = [];
  /** Some copy of a write got no answer. It may have reached the store, or may yet. */
  isInDoubt = false;

  constructor(
    private readonly calls: StoreCalls,
    private readonly counter: CounterName,
  ) {
    this.receipt = calls.newId();
  }

  /**
   * Makes the write that `plan` gives for `start`. If that loses a race, it plans again from the winner's item.
   * Returns undefined if the store gave no answer. `isIn` recognises the write in an item that has lost its receipt.
   */
  async make(
    ask: Ask,
    start: Item,
    plan: ClaimPlan<Write>,
    isIn?: (item: Item) => boolean,
  ): Promise<ClaimResult | undefined> {
    const { mirror, unanswered } = this.calls.instance;
    let item = start;
    try {
      for (let round = 0; ; round++) {
        const dropReceipts = unanswered.droppableIn(mirror.get(this.counter.id).item);
        const receipts = { receipt: this.receipt, dropReceipts };
        const write = plan(item, receipts);
        if (!write) return { outcome: 'full', item };
        if (round === MAX_ROUNDS) return { outcome: 'raced', item };
        this.writes.push(write);
        const result = await ask(this.counter, {
          kind: 'write',
          send: (key, signal) => this.#send(key, write, signal),
          isAnsweredBy: (newer) => !plan(newer, receipts),
        });
        if (!result) return undefined;
        ({ item } = result);
        // When the SDK resends a write, the second copy fails on the receipt of the first.
        if (result.applied || hasReceipt(item, this.receipt) || isIn?.(item)) return { outcome: 'granted', item };
      }
    } finally {
      this.isInDoubt = unanswered.has(this.receipt);
    }
  }

  /** For a claim that is in doubt, and whose request does not go ahead. Never throws. */
  async withdrawBeforeReply(withdrawal: Change): Promise<void> {
    const { outbox } = this.calls.instance;
    await outbox.sendBeforeReply([outbox.add(new PendingRemoval(this.counter, withdrawal))]);
  }

  #send(key: ItemKey, write: Write, signal: AbortSignal): Promise<WriteResult> {
    // Once a decision has met a throttle, its other claims go only once, which leaves time to read their counters.
    const pausesMs = this.calls.degraded ? [] : THROTTLE_PAUSES_MS;
    return retrying(pausesMs, isThrottle, () => {
      signal.throwIfAborted();
      return this.calls.instance.unanswered.send(key, write, signal);
    });
  }
}

export function isThrottle(error: unknown): boolean {
  return hasCode(error, 'STORE_THROTTLED');
}
