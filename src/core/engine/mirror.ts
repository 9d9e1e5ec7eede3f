import { LruMap } from 'toad-cache';
import { applyChange, without } from '../changes.js';
import type { Change, Item, WriteResult } from '../store.js';

/** Of each tier: locks, and everything else. */
export const MIRROR_CAPACITY = 10_000;

/** Long enough to absorb a flood, short enough for an unlock to arrive. */
export const TRUST_FOR_MS = 2000;

const MAX_RELEASED = 100;

/** What this instance did to an item without the store. */
export interface Backlog {
  /** The item as the store last gave it. */
  readonly base: Item;
  /** Tokens that the store may hold and should not. */
  readonly released: readonly string[];
}

export interface Entry {
  readonly item: Item;
  readonly confirmedAtMs?: number;
  readonly backlog?: Backlog;
}

/** What the store last said about each item, in bounded memory: the deny cache, and the fallback in an outage. */
export class Mirror {
  // Two tiers, so that a spray of junk names cannot evict a lock.
  readonly #locks = new LruMap<Entry>(MIRROR_CAPACITY);
  readonly #counts = new LruMap<Entry>(MIRROR_CAPACITY);

  get size(): number {
    return this.#locks.size + this.#counts.size;
  }

  get(id: string): Entry {
    return this.#locks.get(id) ?? this.#counts.get(id) ?? { item: {} };
  }

  /** The item, if the store confirmed it recently enough to refuse on. */
  confirmed(id: string, nowMs: number): Item | undefined {
    const { item, confirmedAtMs = Number.NEGATIVE_INFINITY } = this.get(id);
    return Math.abs(nowMs - confirmedAtMs) < TRUST_FOR_MS ? item : undefined;
  }

  /** Takes the store's word, unless that would lose a backlog other than the one just `delivered`. */
  learn(id: string, item: Item, nowMs: number, delivered?: Backlog): void {
    if (this.get(id).backlog !== delivered) return;
    if (item.tokens || item.counts || item.strikes) this.#set(id, { item, confirmedAtMs: nowMs });
    else this.#delete(id);
  }

  /** Applies a change here alone, and keeps what the store will need to catch up. */
  write(id: string, change: Change): WriteResult {
    const entry = this.get(id);
    const item = applyChange(entry.item, change);
    if (change.kind === 'release') {
      const neverStored = without(entry.item.tokens, (entry.backlog?.base ?? entry.item).tokens);
      this.#diverge(id, entry, item ?? entry.item, without(change.tokens, neverStored));
    } else if (item) {
      this.#diverge(id, entry, item, []);
    }
    return { applied: item !== undefined, item: item ?? entry.item };
  }

  /** Notes a token whose write went unanswered, and so may be in the store without an attempt behind it. */
  withdraw(id: string, token: string): void {
    const entry = this.get(id);
    this.#diverge(id, entry, entry.item, [token]);
  }

  forget(matches: (id: string) => boolean): void {
    for (const id of [...this.#locks.keys(), ...this.#counts.keys()].filter(matches)) this.#delete(id);
  }

  #diverge(id: string, entry: Entry, item: Item, released: readonly string[]): void {
    const earlier = entry.backlog ?? { base: entry.item, released: [] };
    const backlog = { base: earlier.base, released: earlier.released.concat(released).slice(-MAX_RELEASED) };
    this.#set(id, { item, backlog });
  }

  #set(id: string, entry: Entry): void {
    const [tier, other] =
      entry.item.lockedUntilMs === undefined ? [this.#counts, this.#locks] : [this.#locks, this.#counts];
    other.delete(id);
    tier.set(id, entry);
  }

  #delete(id: string): void {
    this.#locks.delete(id);
    this.#counts.delete(id);
  }
}
