import { LruMap } from 'toad-cache';
import { applyChange, without } from '../changes.js';
import type { Change, Item, WriteResult } from '../contract.js';

/** Of each tier: locks, and everything else. */
export const MIRROR_CAPACITY = 10_000;

/** Long enough to absorb a flood, short enough for an unlock to arrive. */
export const TRUST_FOR_MS = 2000;

/** Of released tokens that the store was never seen to hold, only this many are kept for an item. */
const RECENT_RELEASES = 16;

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

  /** Takes the store's word, unless that would lose a backlog. */
  learn(id: string, item: Item, nowMs: number): void {
    if (this.get(id).backlog) return;
    if (item.tokens || item.counts || item.strikes) this.#set(id, { item, confirmedAtMs: nowMs });
    else this.#delete(id);
  }

  /** The store now has all that `delivered` held. Only what was done since then is still a backlog. */
  caughtUp(id: string, delivered: Entry, stored: Item, nowMs: number): void {
    const { item, backlog } = this.get(id);
    this.#delete(id);
    if (!backlog || backlog === delivered.backlog) this.learn(id, stored, nowMs);
    else this.#set(id, { item, backlog: { ...backlog, base: delivered.item } });
  }

  /** Applies a change here alone, and keeps what the store will need to catch up. */
  write(id: string, change: Change): WriteResult {
    const before = this.get(id).item;
    const item = applyChange(before, change);
    if (change.kind === 'release') this.#diverge(id, item ?? before, (released) => released.concat(change.tokens));
    // A withdrawn token that is reserved here after all belongs in the store again.
    else if (item) this.#diverge(id, item, (released) => without(released, without(item.tokens, before.tokens)));
    return { applied: item !== undefined, item: item ?? before };
  }

  /** Notes a token whose write went unanswered, and so may be in the store without an attempt behind it. */
  withdraw(id: string, token: string): void {
    this.#diverge(id, this.get(id).item, (released) => released.concat(token));
  }

  forget(matches: (id: string) => boolean): void {
    for (const id of [...this.#locks.keys(), ...this.#counts.keys()].filter(matches)) this.#delete(id);
  }

  #diverge(id: string, item: Item, update: (released: readonly string[]) => string[]): void {
    const entry = this.get(id);
    const { base = entry.item, released: earlier = [] } = entry.backlog ?? {};
    const released = update(earlier).filter(
      (token, index, all) => index >= all.length - RECENT_RELEASES || base.tokens?.includes(token),
    );
    this.#set(id, { item, backlog: { base, released } });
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
