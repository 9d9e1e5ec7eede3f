import { isWithin } from '../../base/duration.js';
import { ticketsIn } from '../changes.js';
import type { Item } from '../contract.js';

const MAX_BYTES = 12 * 2 ** 20;

/** A tier may always keep this much, so that old locks cannot crowd out every new counter. */
const TIER_FLOOR_BYTES = 2 ** 20;

/** What the heap needs for an entry, beside its text. */
const ENTRY_OVERHEAD_BYTES = 160;

/** Tiers 0 to 4 hold counters by their failures, with four or more together. */
const LOCK_TIER = 5;

/** Long enough to absorb a flood, and short enough for an unlock to arrive. */
const RECENT_MS = 2000;

export interface Entry {
  /** What the store last said, and what this instance has done to it alone since. */
  readonly item: Item;
  /** When the store said it. Absent once this instance has changed it alone. */
  readonly heardAtMs?: number;
  /** Tickets that this instance gave out alone. The store never hears of them. */
  readonly ownTickets?: readonly string[];
  /** The units that this instance has lately admitted alone, and when it last did. */
  readonly ownUnits?: { readonly units: number; readonly lastAtMs: number };
}

/** Entries as JSON, least recently written first. Text takes less memory than objects, and its size is known. */
interface Tier {
  readonly entries: Map<string, string>;
  bytes: number;
}

/**
 * This instance's copy of the items that it has seen. When it is full, counters with fewer failures go first, so
 * a spray of junk names cannot make it forget a lock.
 */
export class Mirror {
  readonly #tiers: readonly Tier[] = Array.from({ length: LOCK_TIER + 1 }, () => ({ entries: new Map(), bytes: 0 }));
  #bytes = 0;
  /** One decision asks for the same entry many times, so the last one stays parsed. */
  #last: { readonly json: string; readonly entry: Entry } | undefined;

  constructor(private readonly now: () => number) {}

  get(id: string): Entry {
    const json = this.#tiers.find(({ entries }) => entries.has(id))?.entries.get(id);
    if (json === undefined) return { item: {} };
    if (json !== this.#last?.json) this.#last = { json, entry: JSON.parse(json) };
    return this.#last.entry;
  }

  recent(id: string): Item | undefined {
    const { item, heardAtMs } = this.get(id);
    return isWithin(RECENT_MS, heardAtMs, this.now()) ? item : undefined;
  }

  /** Takes the store's word. */
  learn(id: string, item: Item): void {
    this.update(id, { item, heardAtMs: this.now() });
  }

  update(id: string, changes: Partial<Entry>): void {
    const entry = { ...this.get(id), ...changes };
    for (const tier of this.#tiers) this.#remove(tier, id);
    const tier = this.#tiers[tierOf(entry)];
    if (!tier) return;
    const json = JSON.stringify(entry);
    this.#last = { json, entry };
    tier.entries.set(id, json);
    this.#addBytes(tier, bytesOf(id, json));
    while (this.#bytes > MAX_BYTES) this.#evictOne();
  }

  forget(idPrefix: string): void {
    for (const tier of this.#tiers) {
      for (const id of tier.entries.keys()) if (id.startsWith(idPrefix)) this.#remove(tier, id);
    }
  }

  #evictOne(): void {
    // The floors add up to less than the whole, so some tier is above its own.
    const tier = this.#tiers.find(({ bytes }) => bytes > TIER_FLOOR_BYTES);
    const [oldest] = tier?.entries.keys() ?? [];
    if (tier && oldest !== undefined) this.#remove(tier, oldest);
  }

  #remove(tier: Tier, id: string): void {
    const json = tier.entries.get(id);
    if (json === undefined) return;
    tier.entries.delete(id);
    this.#addBytes(tier, -bytesOf(id, json));
  }

  #addBytes(tier: Tier, bytes: number): void {
    tier.bytes += bytes;
    this.#bytes += bytes;
  }
}

function tierOf({ item, ownTickets = [], ownUnits }: Entry): number {
  if (item.lockedUntilMs !== undefined) return LOCK_TIER;
  return Math.min(LOCK_TIER - 1, Math.max(ticketsIn(item).length, ownTickets.length, ownUnits ? 1 : 0));
}

function bytesOf(id: string, json: string): number {
  return ENTRY_OVERHEAD_BYTES + id.length + json.length;
}
