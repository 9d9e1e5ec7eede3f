import { isWithin } from '../../base/duration.js';
import { applyChange } from '../../store/changes.js';
import type { Change, Item, WriteResult } from '../../store/contract.js';
import { hasReceipt, WRITES_SURVIVED } from '../../store/receipts.js';
import { ticketsIn } from '../../store/tickets.js';

const MAX_PACKED_BYTES = 11 * 2 ** 20;

/** A tier may always keep this much, so that old locks cannot crowd out every new counter. */
const TIER_FLOOR_BYTES = 2 ** 20;

/** What the heap needs for an entry, beside its text. */
const ENTRY_OVERHEAD_BYTES = 160;

/** Tiers 0 to 4 hold counters by their failures, with four or more together. */
const LOCK_TIER = 5;

/** The entries in use stay as objects, since turning them into text and back is slow. */
const MAX_UNPACKED_BYTES = 2 ** 20;

/** One decision's entries always fit, however large they are. */
const MIN_UNPACKED = 8;

/** Long enough to absorb a flood, and short enough for an unlock to arrive. */
const RECENT_MS = 2000;

export interface MirrorEntry {
  /** What the store last said, with the changes that this instance has made from memory since. */
  readonly item: Item;
  /** When the store said it. Absent once this instance has changed the item from memory. */
  readonly heardAtMs?: number;
  /** The tickets that count on this instance in an outage, whatever the store says in between. */
  readonly ownTickets?: readonly string[];
  /** The units that this instance has lately admitted from memory, and when it last did. */
  readonly ownUnits?: { readonly units: number; readonly lastAtMs: number };
}

/** Entries as JSON, least recently used first. Text takes less memory than objects, and its size is known. */
interface Tier {
  readonly entries: Map<string, string>;
  bytes: number;
}

const UNKNOWN: MirrorEntry = { item: {} };

/**
 * This instance's copy of the items that it has seen. When the mirror is full, counters with fewer failures go first,
 * so a spray of junk names cannot make it forget a lock.
 */
export class Mirror {
  readonly #unpacked = new Map<string, MirrorEntry>();
  readonly #tiers: readonly Tier[] = Array.from({ length: LOCK_TIER + 1 }, () => ({ entries: new Map(), bytes: 0 }));
  #bytes = 0;
  #unpackedBytes = 0;

  constructor(private readonly now: () => number) {}

  get(id: string): MirrorEntry {
    return this.#unpacked.get(id) ?? this.#unpack(id) ?? UNKNOWN;
  }

  /** The item, if the store gave it within `withinMs`. */
  recent(id: string, withinMs: number = RECENT_MS): Item | undefined {
    const { item, heardAtMs } = this.get(id);
    return isWithin(withinMs, heardAtMs, this.now()) ? item : undefined;
  }

  /** Records an answer of the store, unless a later state of the item has overtaken it. */
  learn(id: string, item: Item): void {
    const recent = this.recent(id);
    if (recent && isEarlierStateOf(recent, item)) return;
    this.update(id, { item, heardAtMs: this.now() });
  }

  /** Makes a change that the store did not take. */
  apply(id: string, change: Change, before: Item = this.get(id).item): WriteResult {
    const after = applyChange(before, change);
    if (!after) return { applied: false, item: before };
    // The receipts stay as the store gave them, because later writes to the store are planned from them.
    const item = { ...after, receipts: before.receipts, writes: before.writes };
    this.update(id, { item, heardAtMs: undefined });
    return { applied: true, item };
  }

  update(id: string, changes: Partial<MirrorEntry>): void {
    this.#keepUnpacked(id, { ...this.get(id), ...changes });
  }

  forget(idPrefix: string): void {
    for (const id of this.#unpacked.keys()) if (id.startsWith(idPrefix)) this.#dropUnpacked(id);
    for (const tier of this.#tiers) {
      for (const id of tier.entries.keys()) if (id.startsWith(idPrefix)) this.#remove(tier, id);
    }
  }

  #unpack(id: string): MirrorEntry | undefined {
    const tier = this.#tiers.find(({ entries }) => entries.has(id));
    if (!tier) return undefined;
    const entry: MirrorEntry = JSON.parse(this.#remove(tier, id));
    this.#keepUnpacked(id, entry);
    return entry;
  }

  #keepUnpacked(id: string, entry: MirrorEntry): void {
    this.#dropUnpacked(id);
    this.#unpacked.set(id, entry);
    this.#unpackedBytes += unpackedBytesOf(entry);
    if (this.#unpackedBytes <= MAX_UNPACKED_BYTES) return;
    for (const [oldId, old] of this.#unpacked) {
      if (this.#unpackedBytes <= MAX_UNPACKED_BYTES || this.#unpacked.size <= MIN_UNPACKED) return;
      this.#pack(oldId, old);
    }
  }

  #dropUnpacked(id: string): void {
    const entry = this.#unpacked.get(id);
    if (entry) this.#unpackedBytes -= unpackedBytesOf(entry);
    this.#unpacked.delete(id);
  }

  #pack(id: string, entry: MirrorEntry): void {
    this.#dropUnpacked(id);
    const tier = this.#tiers[tierOf(entry)];
    if (!tier) return;
    const json = JSON.stringify(entry);
    tier.entries.set(id, json);
    this.#addBytes(tier, bytesOf(id, json));
    while (this.#bytes > MAX_PACKED_BYTES) this.#evictOne();
  }

  #evictOne(): void {
    // The floors add up to less than the whole, so some tier is above its floor.
    const tier = this.#tiers.find(({ bytes }) => bytes > TIER_FLOOR_BYTES);
    const [oldest] = tier?.entries.keys() ?? [];
    if (tier && oldest !== undefined) this.#remove(tier, oldest);
  }

  /** Returns the entry's JSON. */
  #remove(tier: Tier, id: string): string {
    const json = tier.entries.get(id) ?? '';
    tier.entries.delete(id);
    this.#addBytes(tier, -bytesOf(id, json));
    return json;
  }

  #addBytes(tier: Tier, bytes: number): void {
    tier.bytes += bytes;
    this.#bytes += bytes;
  }
}

/** An item that was deleted and begun again also has fewer writes, but shares no receipt with the old one. */
function isEarlierStateOf(known: Item, { writes = 0, receipts = {} }: Item): boolean {
  return writes < (known.writes ?? 0) && Object.keys(receipts).some((receipt) => hasReceipt(known, receipt));
}

function tierOf({ item, ownTickets = [], ownUnits }: MirrorEntry): number {
  if (item.lockedUntilMs !== undefined) return LOCK_TIER;
  return Math.min(LOCK_TIER - 1, Math.max(ticketsIn(item).length, ownTickets.length, ownUnits ? 1 : 0));
}

function bytesOf(id: string, json: string): number {
  return ENTRY_OVERHEAD_BYTES + id.length + json.length;
}

/** A generous estimate. An item has about one receipt and one slice for each of its latest writes. */
function unpackedBytesOf({ item, ownTickets = [] }: MirrorEntry): number {
  const latestWrites = Math.min(item.writes ?? 0, WRITES_SURVIVED);
  return 800 + 64 * (ticketsIn(item).length + ownTickets.length) + 200 * latestWrites;
}
