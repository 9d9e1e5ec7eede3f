// The changes to a counter of units. Each function gives the item afterwards, or undefined if its condition fails.
import { changed, type Expiring, type Item, omit } from './item.js';
import { type DropsReceipts, hasReceipt, type LeavesReceipt, withoutReceipts, withReceipt } from './receipts.js';

/** Adds units to a slice. */
export interface Spend extends LeavesReceipt, Expiring {
  readonly kind: 'spend';
  readonly slice: number;
  readonly units: number;
  /** The most that the slice may hold beforehand. Absent for a charge, which may overdraw. */
  readonly ifAtMost?: number;
  readonly dropSlices: readonly number[];
  readonly nowSeconds: number;
}

/** Takes units off slices, if each slice holds that many. */
export interface Refund extends LeavesReceipt {
  readonly kind: 'refund';
  readonly units: Readonly<Record<number, number>>;
  /** The refund is rejected once the item has had more writes, because a duplicate could no longer be detected. */
  readonly untilWrites: number;
}

/** Undoes the spend that has this receipt. If the spend arrives later, it finds the receipt and does not apply. */
export interface WithdrawSpend extends LeavesReceipt, Expiring {
  readonly kind: 'withdrawSpend';
  readonly slice: number;
}

/** Drops old slices and receipts from an item that exists. */
export interface TidySlices extends DropsReceipts {
  readonly kind: 'tidySlices';
  readonly dropSlices: readonly number[];
}

export type UnitChange = Spend | Refund | WithdrawSpend | TidySlices;

/** The units of the spend that left this receipt. Zero for any other write, and once the spend is withdrawn. */
export function unitsOf({ receipts }: Item, receipt: string): number {
  return receipts?.[receipt]?.[1] ?? 0;
}

export function spend(item: Item, change: Spend): Item | undefined {
  const { slice, units, ifAtMost = Number.POSITIVE_INFINITY, expiresAtSeconds } = change;
  const before = item.counts?.[slice];
  if (hasReceipt(item, change.receipt) || (before !== undefined && before > ifAtMost)) return undefined;
  const counts = omit(item.counts, change.dropSlices) ?? {};
  counts[slice] = (before ?? 0) + units;
  return withReceipt(changed(item, { counts, expiresAtSeconds }), change, units);
}

export function refund(item: Item, change: Refund): Item | undefined {
  if (hasReceipt(item, change.receipt) || (item.writes ?? 0) > change.untilWrites) return undefined;
  const counts: Record<string, number> = { ...item.counts };
  for (const [slice, units] of Object.entries(change.units)) {
    const left = (counts[slice] ?? 0) - units;
    if (left < 0) return undefined;
    counts[slice] = left;
  }
  return withReceipt({ ...item, counts }, change);
}

export function withdrawSpend(item: Item, change: WithdrawSpend): Item | undefined {
  const before = item.counts?.[change.slice];
  const units = item.receipts?.[change.receipt]?.[1];
  // A refund has taken these units already.
  if (before !== undefined && units !== undefined && before < units) return undefined;
  const { expiresAtSeconds = change.expiresAtSeconds } = item;
  const counts = { ...item.counts, [change.slice]: (before ?? 0) - (units ?? 0) };
  return withReceipt({ ...item, counts, expiresAtSeconds }, change, 0);
}

export function tidySlices(item: Item, change: TidySlices): Item | undefined {
  if (item.expiresAtSeconds === undefined) return undefined;
  return withoutReceipts({ ...item, counts: omit(item.counts, change.dropSlices) }, change);
}
