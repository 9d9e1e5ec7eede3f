// All that a limiter knows of the store that survives faults.
import { hasCode } from '../../base/errors.js';
import type { CounterName, Keys } from '../../identity/keys.js';
import type { Change, Item, ItemKey, WriteResult } from '../contract.js';

/** One item in the store, reached directly. */
export interface StoredItem {
  /** Reads the item, or another one if given its key. */
  read(other?: ItemKey): Promise<Item>;
  write(change: Change): Promise<WriteResult>;
}

/** What an instance counted without the store. */
export interface Missed {
  /** Its own failures. Sending one twice does no harm. */
  readonly tokens?: readonly string[];
  /** Present if the strikes changed. Zero means that a success cleared them. */
  readonly strikes?: number;
  /** Its units, by slice. Each is sent at most once. */
  readonly counts?: Readonly<Record<number, number>>;
}

export interface Counter extends CounterName {
  /** Adds `missed` to the stored item. `wasLocked` says whether there was a lock in memory. */
  readonly restore?: (stored: StoredItem, missed: Missed, wasLocked: boolean) => Promise<void>;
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

/** A decision's first visit. What counting needs is fetched under the same deadline. */
export interface FirstVisit extends Visit {
  /** A failure is an outage, because no item can be found without the secret. */
  loadSecret(keys: Keys): Promise<void>;
  /** Lends `refresh` a way to read that leaves time for counting. A failure is no outage. */
  loadPolicy(refresh: (read: (key: ItemKey) => Promise<Item>) => Promise<void>): Promise<void>;
}

export interface ResilientStore {
  visit(): FirstVisit;
  /** Drops what this instance remembers of the counters whose ids begin so. */
  forget(idPrefix: string): void;
}

/** Turns an error from a visit into the reason to refuse with. Any other error is thrown on. */
export function reasonFor(error: unknown): 'busy' | 'unavailable' {
  if (hasCode(error, 'STORE_BUSY')) return 'busy';
  if (hasCode(error, 'STORE_UNAVAILABLE')) return 'unavailable';
  throw error;
}
