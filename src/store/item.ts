/** `serial` is the write's place among the item's writes. `units` is what a spend added, until it is withdrawn. */
export type Receipt = readonly [serial: number, units?: number];

/** What a store keeps under one key. An absent item reads as `{}`. */
export interface Item {
  /** The tickets, under their stored name: one for each failure, attempt in flight or slot. Never an empty list. */
  readonly tokens?: readonly string[];
  readonly lockedUntilMs?: number;
  /** How many tickets the lock counted. The lock is void once one of them has been withdrawn. */
  readonly lockedTickets?: number;
  /** Locks already served, for progressive rules. */
  readonly strikes?: number;
  /** When the strikes are forgotten, if that is before the item expires. */
  readonly strikesEndSeconds?: number;
  /** A pair counter's last success, which makes its address familiar. */
  readonly signIn?: string;
  /** Failures since that success whose tickets have been dropped, less those that were only repeats. */
  readonly pastFailures?: number;
  /** The hash of a pair counter's client. Nothing else tells an operator whose counter it is. */
  readonly client?: string;

  /** A counter of units: the units spent in each slice of time, by the slice's end. */
  readonly counts?: Readonly<Record<number, number>>;

  /** The newest writes, by their ids. A write whose id is here does not apply again. */
  readonly receipts?: Readonly<Record<string, Receipt>>;
  /** How many writes have left a receipt. */
  readonly writes?: number;

  /** Notes of an account's last three wrong guesses, newest first. */
  readonly guesses?: readonly string[];

  /** When an account's devices were last revoked. */
  readonly revokedAtMs?: number;

  /** The live policy, as JSON. */
  readonly policy?: string;
  readonly version?: number;

  /** When the item may be deleted. A store may keep it for any time longer. */
  readonly expiresAtSeconds?: number;
}

export interface Expiring {
  readonly expiresAtSeconds: number;
}

/** The first whole second after `ms`: DynamoDB's TTL counts seconds. */
export function secondAfter(ms: number): number {
  return Math.floor(ms / 1000) + 1;
}

/** The same as `{ ...item, ...fields }`, which in V8 is several times slower whenever it adds a field. */
export function changed(item: Item, fields: Item): Item {
  return Object.assign({}, item, fields);
}

/** A copy of one of an item's records without some of its entries. Returns undefined if none is left. */
export function omit<T>(
  record: Readonly<Record<string, T>> | undefined,
  names: readonly (string | number)[],
): Record<string, T> | undefined {
  const unwanted = names.map(String);
  let kept: Record<string, T> | undefined;
  for (const name in record) {
    if (unwanted.includes(name)) continue;
    kept ??= newRecord();
    kept[name] = record[name] as T;
  }
  return kept;
}

/** For names that never repeat, such as receipts. With `{}`, V8 would make a hidden class for each new name. */
export function newRecord<T>(): Record<string, T> {
  return Object.setPrototypeOf(Object.create(null), Object.prototype);
}
