// All that a limiter knows of the store that survives faults.
import { hasCode } from '../../base/errors.js';
import type { CounterName, Keys } from '../../identity/keys.js';
import type {
  Item,
  ItemKey,
  Lock,
  NoteGuess,
  Release,
  Remember,
  Reserve,
  Restart,
  Spend,
  Tidy,
  WriteResult,
} from '../contract.js';
import type { RefundPlan } from '../refund.js';

export interface Counter extends CounterName {
  /** Counters of one family share a budget on an instance that has to decide alone. */
  readonly family?: string;
  /** How many tickets fill a lockout's counter. */
  readonly capacity?: number;
  /** It counts the failures of everyone at one address. */
  readonly isShared?: boolean;
  /** A rate counter's limit. */
  readonly quota?: { readonly limit: number; readonly windowMs: number };
}

/** A write that asks for a place in a counter, or for units of it. */
export type Claim = Reserve | Restart | Spend;

/**
 * Returns the claim to make on this item, or undefined if the item has no room. It must use `receipt`. Only if
 * `mayHoldSpare` may it ask for more units than the request needs.
 */
export type ClaimPlan = (item: Item, receipt: string, mayHoldSpare: boolean) => Claim | undefined;

export interface ClaimResult {
  readonly isGranted: boolean;
  /** The item with the claim in it, or the item that had no room. */
  readonly item: Item;
  /** The units that a spend was granted, and otherwise zero. */
  readonly units: number;
}

/** How a decision came about. It is for events and results, and no rule depends on it. */
export interface Circumstances {
  /** Some call could not be answered by the store. */
  readonly degraded: boolean;
  /** That happened, and `onStoreError` is `'allow'`, so every claim is granted. */
  readonly isWaived: boolean;
  /** Time spent waiting for the store. Absent if it was not asked. */
  readonly storeMs: number | undefined;
}

/**
 * The store calls of one decision, under one deadline. A call either has its effect or throws an error for
 * `reasonFor`, and then leaves nothing behind.
 */
export interface Visit extends Circumstances {
  /** What this instance last knew, however long ago. */
  known(counter: Counter): Item;
  /** What the store said within the last two seconds, which is recent enough to refuse on. */
  recent(counter: Counter): Item | undefined;
  /** `assumed` is the answer if the store gives none. The default is what this instance knows. */
  read(counter: Counter, assumed?: Item): Promise<Item>;

  /** Makes the claim that `plan` gives for `item`. If that loses a race, it plans again from the winner's item. */
  claim(counter: Counter, item: Item, plan: ClaimPlan): Promise<ClaimResult>;
  /** Undoes the claim that this decision was granted. Returns the item afterwards, and never throws. */
  withdraw(counter: Counter): Promise<Item>;
  /** Gives back tickets. Never throws. */
  release(counter: Counter, release: Release): Promise<void>;
  /** Adds units whatever the limit. Returns the item afterwards. */
  charge(counter: Counter, charge: Spend): Promise<Item>;
  /** Takes units off. Returns the item afterwards. */
  refund(counter: Counter, plan: RefundPlan): Promise<Item>;
  /** For a change that nothing depends on, so it is tried only once. */
  write(counter: Counter, change: Lock | NoteGuess | Remember | Tidy): Promise<WriteResult>;

  /** Runs slow work that is not the store's, and then starts the deadline again. */
  aside<T>(work: () => Promise<T>): Promise<T>;
  /** A new deadline, for calls that cannot change the answer. These never throw. */
  followUp(): Visit;
}

/** A decision's first visit. What counting needs is fetched under the same deadline. */
export interface FirstVisit extends Visit {
  /** A failure is an outage, because no item can be found without the secret. */
  loadSecret(keys: Keys): Promise<void>;
  /** Lends `refresh` a way to read that leaves time for counting. A failure is no outage. */
  loadPolicy(refresh: (read: (key: ItemKey) => Promise<Item>) => Promise<void>): Promise<void>;
  /** The visit for a call that has no way to refuse. It throws only under `onStoreError: 'deny'`. */
  withoutRefusals(): Visit;
}

/** Turns an error from a visit into the reason to refuse with. Any other error is thrown on. */
export function reasonFor(error: unknown): 'busy' | 'unavailable' {
  if (hasCode(error, 'STORE_BUSY', 'STORE_THROTTLED')) return 'busy';
  if (hasCode(error, 'STORE_UNAVAILABLE')) return 'unavailable';
  throw error;
}
