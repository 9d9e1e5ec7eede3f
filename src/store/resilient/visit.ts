// All that a limiter knows of the store that survives faults.
import { hasCode } from '../../base/errors.js';
import type { CounterName } from '../../identity/keys.js';
import type { Change, Item, ItemKey, WriteResult } from '../contract.js';

/** One item in the store, reached directly. */
export interface StoredItem {
  /** Reads the item, or another one if given its key. */
  read(other?: ItemKey): Promise<Item>;
  write(change: Change): Promise<WriteResult>;
}

export interface Counter extends CounterName {
  /**
   * Adds to the stored item what this instance counted without the store. If `missed` has a lock, that only says
   * that there was one in memory: whether there is one now is judged from the stored item.
   */
  readonly restore?: (stored: StoredItem, missed: Item) => Promise<void>;
}

/**
 * The store calls of one decision, under one deadline. In an outage they are answered from this instance's
 * memory. They throw only if the key is busy, or in an outage under `onStoreError: 'deny'`.
 */
export interface Visit {
  /** Some call could not be answered by the store. */
  degraded: boolean;
  /** That happened, and `onStoreError` is `'allow'`: go on counting, but refuse nobody. */
  isWaived: boolean;
  /** Time spent waiting for the store. Absent if it was not asked. */
  storeMs: number | undefined;
  /** What this instance last knew, however long ago. */
  known(counter: Counter): Item;
  /** What the store said within the last two seconds, which is recent enough to refuse on. */
  recent(counter: Counter): Item | undefined;
  read(counter: Counter): Promise<Item>;
  write(counter: Counter, change: Change): Promise<WriteResult>;
  /** A new deadline, for calls that cannot change the answer. These never throw. */
  followUp(): Visit;
}

export interface ResilientStore {
  visit(): Visit & {
    /** Fetches something that counting needs, with `wait` to keep it within the deadline. A failure is an outage. */
    require(load: (wait: (work: Promise<void>) => Promise<void>) => Promise<void>): Promise<void>;
    /** Lends a way to read that leaves time for counting, and whose failure is no outage. */
    consult(use: (read: (key: ItemKey) => Promise<Item>) => Promise<void>): Promise<void>;
  };
  /** Drops what this instance remembers of the counters whose ids begin so. */
  forget(idPrefix: string): void;
}

/** Turns an error from a visit into the reason to refuse with. Any other error is thrown on. */
export function reasonFor(error: unknown): 'busy' | 'unavailable' {
  if (hasCode(error, 'STORE_BUSY')) return 'busy';
  if (hasCode(error, 'STORE_UNAVAILABLE')) return 'unavailable';
  throw error;
}
