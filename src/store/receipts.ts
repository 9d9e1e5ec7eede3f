// A receipt records that a write has reached an item. It makes that write safe to send again, and to withdraw.
import { randomId } from '../base/random.js';
import { changed, type Item, newRecord, omit, type Receipt } from './item.js';

/** A receipt stays while at most this many other writes follow it. More would push a counter of units past 1 kB. */
export const WRITES_SURVIVED = 16;

/** The most receipts, and the most slices, that one write drops. DynamoDB takes expressions of up to 4 kB. */
export const MAX_DROPS = 50;

export interface DropsReceipts {
  /** Receipts that are old enough to go. */
  readonly dropReceipts: readonly string[];
}

export interface LeavesReceipt extends DropsReceipts {
  readonly receipt: string;
}

/** A change as a rule plans it. The receipts are added when it is sent. */
export type Planned<Change> = Change extends unknown ? Omit<Change, keyof LeavesReceipt> : never;

export function newReceipt(): string {
  return randomId();
}

export function hasReceipt({ receipts }: Item, receipt: string): boolean {
  return receipts?.[receipt] !== undefined;
}

/** The receipts that more than `WRITES_SURVIVED` writes will have followed after the item's next write. */
export function oldReceiptsIn({ receipts = {}, writes = 0 }: Item): string[] {
  if (writes < WRITES_SURVIVED) return [];
  return Object.keys(receipts).filter((receipt) => writes - (receipts[receipt]?.[0] ?? 0) >= WRITES_SURVIVED);
}

export function withReceipt(item: Item, { receipt, dropReceipts }: LeavesReceipt, units?: number): Item {
  const writes = (item.writes ?? 0) + 1;
  const entry: Receipt = units === undefined ? [writes] : [writes, units];
  const receipts = omit(item.receipts, dropReceipts) ?? newRecord<Receipt>();
  receipts[receipt] = entry;
  return changed(item, { writes, receipts });
}

export function withoutReceipts(item: Item, { dropReceipts }: DropsReceipts): Item {
  return dropReceipts.length > 0 ? { ...item, receipts: omit(item.receipts, dropReceipts) } : item;
}
