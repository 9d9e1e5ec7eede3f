export interface ItemKey {
  readonly partition: string;
  readonly sort: string;
}

/** What a store keeps under one key. An absent item reads as `{}`. */
export interface Item {
  /** Lockouts: one unique token for each failure or attempt in flight. Never an empty list. */
  readonly tokens?: readonly string[];
  readonly lockedUntilMs?: number;
  /** Lockouts: locks already served, for progressive rules. */
  readonly strikes?: number;
  /** Rate limits: the units spent in each slice of time, by the slice's number. */
  readonly counts?: Readonly<Record<number, number>>;
  /** The live policy, as JSON. */
  readonly policy?: string;
  readonly version?: number;
  /** When the item may be deleted. A store may keep it for any time longer. */
  readonly expiresAtSeconds?: number;
}

/** Adds a token if there is room, no lock and no expired strike, or if the token is already there. */
export interface Reserve {
  readonly kind: 'reserve';
  readonly token: string;
  readonly capacity: number;
  readonly nowSeconds: number;
  readonly expiresAtSeconds: number;
}

/** Sets the lock's end if the set is still exactly `tokens`, and has no other lock. */
export interface Lock {
  readonly kind: 'lock';
  readonly tokens: readonly string[];
  readonly lockedUntilMs: number;
  readonly expiresAtSeconds: number;
}

/** Removes `tokens`, and the lock that they helped to cause, if `token` is there. */
export interface Release {
  readonly kind: 'release';
  readonly token: string;
  readonly tokens: readonly string[];
  readonly forgetStrikes: boolean;
}

/** Swaps tokens, lock, strikes and expiry, if the first three are still as expected. */
export interface Replace {
  readonly kind: 'replace';
  readonly expected: Item;
  readonly item: Item;
}

/** Adds to a window's count if the counts are within one of `bounds` and the next window has not begun. */
export interface Spend {
  readonly kind: 'spend';
  readonly window: number;
  readonly amount: number;
  /** At least one, by rising `previous` and falling `current`. */
  readonly bounds: readonly { readonly previous: number; readonly current: number }[];
  readonly dropWindows: readonly number[];
  readonly nowSeconds: number;
  readonly expiresAtSeconds: number;
}

/** Adds to a window's count unless it would fall below zero. A store must never send it twice. */
export interface Adjust {
  readonly kind: 'adjust';
  readonly window: number;
  readonly amount: number;
  readonly dropWindows: readonly number[];
  readonly expiresAtSeconds: number;
}

/** Stores a policy as `version`, if the stored one is the version before. */
export interface Publish {
  readonly kind: 'publish';
  readonly policy: string;
  readonly version: number;
}

export type Change = Reserve | Lock | Release | Replace | Spend | Adjust | Publish;

export interface WriteResult {
  readonly applied: boolean;
  /** The item after the change, or as it stood when the condition failed. */
  readonly item: Item;
}

export interface Page {
  readonly items: readonly { readonly sort: string; readonly item: Item }[];
  /** Pass it as `after` for the next page. Absent on the last. */
  readonly next?: string;
}

export interface ScanPage {
  readonly items: readonly { readonly key: ItemKey; readonly item: Item }[];
  /** Pass it as `after` for the next page. Absent on the last. */
  readonly next?: string;
}

/**
 * Where counters are kept. Each write is atomic, and each read sees every earlier write. If one key is
 * overloaded, throw a `LimiterError` with the code `STORE_BUSY`. Any other error counts as an outage.
 */
export interface Store {
  /** The deadline for all the calls of one decision. Default 500. */
  readonly timeoutMs?: number;
  read(key: ItemKey, signal?: AbortSignal): Promise<Item>;
  write(key: ItemKey, change: Change, signal?: AbortSignal): Promise<WriteResult>;
  list(partition: string, after?: string, signal?: AbortSignal): Promise<Page>;
  remove(key: ItemKey, signal?: AbortSignal): Promise<void>;
  /** Every item of every partition. Only the operator's list of locks needs it. */
  scan?(after?: string, signal?: AbortSignal): Promise<ScanPage>;
}

/** The first whole second after `ms`: DynamoDB's TTL counts seconds. */
export function secondAfter(ms: number): number {
  return Math.floor(ms / 1000) + 1;
}

/** A write that loses a race learns the winner's item, so a few rounds are enough for all but a hot key. */
export const MAX_ROUNDS = 5;
