import type { ItemKey } from '../identity/keys.js';

export type { ItemKey };

/** `serial` is the write's place among the item's writes. `units` is what a spend added, until it is withdrawn. */
export type Receipt = readonly [serial: number, units?: number];

/** What a store keeps under one key. An absent item reads as `{}`. */
export interface Item {
  /** Lockouts: one ticket for each failure or attempt in flight. Never an empty list. */
  readonly tokens?: readonly string[];
  readonly lockedUntilMs?: number;
  /** How many tickets the lock counted. It is void once one of them has been withdrawn. */
  readonly lockedTickets?: number;
  /** Locks already served, for progressive rules. */
  readonly strikes?: number;
  /** When the strikes are forgotten, if that is before the item expires. */
  readonly strikesEndSeconds?: number;
  /** A pair counter's last success, which makes its address familiar. */
  readonly signIn?: string;
  /** Failures since that success whose tickets have been dropped. */
  readonly pastFailures?: number;
  /** The hash of a pair counter's client. Nothing else tells an operator whose counter it is. */
  readonly client?: string;

  /** Rate limits: the units spent in each slice of time, by the slice's end. */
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

interface Expiring {
  readonly expiresAtSeconds: number;
}

/** Of a lockout's counter. */
export interface Lifetime extends Expiring {
  readonly strikesEndSeconds?: number;
}

interface Trimming {
  /** Receipts that are old enough to go. */
  readonly dropReceipts: readonly string[];
}

/** A change that leaves a receipt under this id, and applies only if there is none yet. */
interface Once extends Trimming {
  readonly receipt: string;
}

/** Adds a ticket if there is room, no lock and no expired strike. */
export interface Reserve extends Once, Lifetime {
  readonly kind: 'reserve';
  readonly ticket: string;
  readonly capacity: number;
  readonly client?: string;
  readonly nowSeconds: number;
}

/** Adds a ticket and drops what no longer counts, if the tickets, the lock and the strikes are still as expected. */
export interface Restart extends Once, Lifetime {
  readonly kind: 'restart';
  readonly ticket: string;
  readonly expected: Pick<Item, 'tokens' | 'lockedUntilMs' | 'strikes'>;
  /** The tickets that stay. */
  readonly kept: readonly string[];
  readonly strikes?: number;
  readonly pastFailures?: number;
  readonly client?: string;
}

/** Sets the lock's end if the tickets are still exactly these, and there is no other lock. */
export interface Lock extends Lifetime {
  readonly kind: 'lock';
  readonly tickets: readonly string[];
  readonly lockedUntilMs: number;
}

/** Removes `tickets`, and the lock that they helped to cause, if `ticket` is there. */
export interface Release extends Trimming {
  readonly kind: 'release';
  readonly ticket: string;
  readonly tickets: readonly string[];
  readonly forgetStrikes: boolean;
  /** A success to record, in place of the last one and the failures since. */
  readonly signIn?: string;
}

/** Records a success that holds no ticket in this counter. */
export interface Remember extends Once, Expiring {
  readonly kind: 'remember';
  readonly signIn: string;
  readonly client?: string;
}

/** Puts `note` before an account's last wrong guesses, unless one of those begins with `fingerprint`. */
export interface NoteGuess extends Expiring {
  readonly kind: 'noteGuess';
  readonly fingerprint: string;
  readonly note: string;
}

/** Adds units to a slice. */
export interface Spend extends Once, Expiring {
  readonly kind: 'spend';
  readonly slice: number;
  readonly units: number;
  /** The most that the slice may hold beforehand. Absent for a charge, which may overdraw. */
  readonly ifAtMost?: number;
  readonly dropSlices: readonly number[];
  readonly nowSeconds: number;
}

/** Takes units off slices, if each holds that many. */
export interface Refund extends Once {
  readonly kind: 'refund';
  readonly units: Readonly<Record<number, number>>;
  /** The refund lapses once the item has had more writes, because its receipt may be gone by then. */
  readonly untilWrites: number;
}

/** Undoes the write that has this receipt. If that write has yet to arrive, it will find the receipt and not apply. */
export interface Withdraw extends Trimming, Expiring {
  readonly kind: 'withdraw';
  readonly receipt: string;
  readonly from: { readonly tickets: readonly string[] } | { readonly slice: number };
}

/** Drops what no longer counts from an item that exists. */
export interface Tidy extends Trimming {
  readonly kind: 'tidy';
  readonly dropTickets: readonly string[];
  readonly dropSlices: readonly number[];
}

/** Records a revocation of devices, unless a later one is recorded. */
export interface Revoke extends Expiring {
  readonly kind: 'revoke';
  readonly atMs: number;
  /** The time of the one before, or zero. */
  readonly previousMs: number;
}

/** Stores a policy as `version`, if the stored one is the version before. */
export interface Publish {
  readonly kind: 'publish';
  readonly policy: string;
  readonly version: number;
}

/** Records a policy's version, with or without its text, unless that version or a later one is recorded. */
export interface RecordVersion {
  readonly kind: 'recordVersion';
  readonly version: number;
  readonly policy?: string;
}

/** Every change is safe to send twice. */
export type Change = LockoutChange | RateChange | Withdraw | Tidy | Publish | RecordVersion;

type LockoutChange = Reserve | Restart | Lock | Release | Remember | NoteGuess | Revoke;
type RateChange = Spend | Refund;

export interface WriteResult {
  readonly applied: boolean;
  /** The item after the change, or as it stood when the condition failed. */
  readonly item: Item;
  /** The store sent the change more than once, so an earlier copy may still be on its way. */
  readonly wasResent?: boolean;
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
 * Where counters are kept. Each write is atomic, and each read sees every earlier write. Throw a `LimiterError`
 * with the code `STORE_BUSY` if one key is overloaded, or `STORE_THROTTLED` if the whole store is. Any other error
 * counts as an outage.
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

export const DEFAULT_TIMEOUT_MS = 500;

/** The first whole second after `ms`: DynamoDB's TTL counts seconds. */
export function secondAfter(ms: number): number {
  return Math.floor(ms / 1000) + 1;
}
