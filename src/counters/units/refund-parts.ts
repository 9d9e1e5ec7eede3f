// What one request gives back. Which slices its units come off is decided only when the item is at hand.
import type { Item } from '../../store/contract.js';
import { hasReceipt, WRITES_SURVIVED } from '../../store/receipts.js';
import { currentSlice, leavesViewAtMs, longSlice, newestUnits, type Quota } from './slices.js';

export type UnitsBySlice = Record<number, number>;

export interface RefundPart {
  /** Parts with the same id differ only in their units, and can be added up. */
  readonly id: string;
  readonly units: number;
  readonly obsoleteAtMs: number;
  readonly isFromNewest?: true;
  /** An item that is fresh enough to plan the refund from, with no read. */
  readonly freshItem?: Item;
  /** Where up to `units` come off the item. */
  placeIn(item: Item, units: number): UnitsBySlice;
}

/** Gives back units of the spend that left the item as `afterSpend`. */
export function fromSlice(slice: number, units: number, afterSpend: Item, quota: Quota): RefundPart {
  const { writes = 0, receipts = {} } = afterSpend;
  const newestReceipt = Object.keys(receipts).find((receipt) => receipts[receipt]?.[0] === writes);
  return {
    id: `${slice} ${writes} ${newestReceipt}`,
    units,
    obsoleteAtMs: leavesViewAtMs(slice, quota),
    placeIn(item, wanted) {
      // After a reset, the units that are there belong to others.
      const found = wasDeletedSince(item, writes, newestReceipt) ? 0 : Math.min(wanted, item.counts?.[slice] ?? 0);
      return found > 0 ? { [slice]: found } : {};
    },
  };
}

/** Gives back the newest of the units that count now. */
export function fromNewest(units: number, quota: Quota, now: () => number): RefundPart {
  const askedAtMs = now();
  return {
    id: `newest ${currentSlice(quota, askedAtMs)}`,
    isFromNewest: true,
    units,
    obsoleteAtMs: leavesViewAtMs(Math.max(currentSlice(quota, askedAtMs), longSlice(quota, askedAtMs)), quota),
    placeIn: (item, wanted) => newestUnits(item, quota, askedAtMs, now(), wanted),
  };
}

/** Places the parts one after the other, so that no two take the same units. */
export function placeAll(parts: Iterable<RefundPart>, item: Item): UnitsBySlice {
  const counts: Record<string, number> = { ...item.counts };
  const placed: Record<string, number> = {};
  for (const part of parts) {
    for (const [slice, units] of Object.entries(part.placeIn({ ...item, counts }, part.units))) {
      counts[slice] = (counts[slice] ?? 0) - units;
      placed[slice] = (placed[slice] ?? 0) + units;
    }
  }
  return placed;
}

/** Whether the item was deleted after its write number `writes`. It cannot tell once that receipt may have gone. */
function wasDeletedSince(item: Item, writes: number, receipt: string | undefined): boolean {
  const laterWrites = (item.writes ?? 0) - writes;
  return laterWrites < 0 || (receipt !== undefined && laterWrites < WRITES_SURVIVED && !hasReceipt(item, receipt));
}
