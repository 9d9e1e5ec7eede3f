// A receipt records that a write has reached an item. It makes that write safe to send again, and to withdraw.
import { randomUUID } from 'node:crypto';
import type { Item } from './contract.js';

/** A receipt stays while at most this many other writes follow it. More would push a rate counter past 1 kB. */
export const WRITES_SURVIVED = 16;

/** The most receipts, and the most slices, that one write drops. DynamoDB takes expressions of up to 4 kB. */
export const MAX_DROPS = 50;

/** Has 42 random bits. It only has to differ from the few other receipts of one item. */
export function newReceipt(): string {
  return Buffer.from(randomUUID().slice(-12), 'hex').toString('base64url').slice(0, 7);
}

export function hasReceipt({ receipts }: Item, receipt: string): boolean {
  return receipts?.[receipt] !== undefined;
}

/** The units that a spend holds. Undefined for any other write, and zero once it is withdrawn. */
export function unitsOf({ receipts }: Item, receipt: string): number | undefined {
  return receipts?.[receipt]?.[1];
}

/** The receipts that the item's next write may drop. */
export function oldReceipts(item: Item): string[] {
  return allOldReceipts(item).slice(0, MAX_DROPS);
}

/** What a refused request may drop. Others who are refused in the same flood need their receipts to withdraw. */
export function oldReceiptsWithoutUnits(item: Item): string[] {
  return allOldReceipts(item)
    .filter((receipt) => !unitsOf(item, receipt))
    .slice(0, MAX_DROPS);
}

function allOldReceipts({ receipts = {}, writes = 0 }: Item): string[] {
  return Object.entries(receipts)
    .filter(([, [serial]]) => writes - serial >= WRITES_SURVIVED)
    .map(([receipt]) => receipt);
}

/** Whether the item still has the receipt of every write after its first `earlierWrites`. */
export function hasEveryReceiptSince({ receipts = {}, writes = 0 }: Item, earlierWrites: number): boolean {
  const laterWrites = writes - earlierWrites;
  if (laterWrites <= WRITES_SURVIVED) return true;
  return Object.values(receipts).filter(([serial]) => serial > earlierWrites).length === laterWrites;
}

/** Whether the item was deleted after it was `earlier`. It says no after `WRITES_SURVIVED` more writes. */
export function wasDeletedSince(item: Item, earlier: Item): boolean {
  const laterWrites = (item.writes ?? 0) - (earlier.writes ?? 0);
  const [newest] = Object.entries(earlier.receipts ?? {}).find(([, [serial]]) => serial === earlier.writes) ?? [];
  return laterWrites < 0 || (newest !== undefined && laterWrites < WRITES_SURVIVED && !hasReceipt(item, newest));
}
