// The writes to a rate counter, as pure functions of what is known of its item and the time.
import { type Item, type Spend, secondAfter } from '../store/contract.js';
import { MAX_DROPS, oldReceipts } from '../store/receipts.js';
import type { Quota } from './quota.js';
import { currentSlice, longSlice, roomIn, SLICES_IN_WINDOW, sliceLengthMs, slicesOf } from './slices.js';

/** How long after a slice ends a write may still be on its way to it. */
const LATE_WRITE_MS = 5000;

/** DynamoDB conditions have no arithmetic, so the bound on the current slice is computed here, from `known`. */
export function spending(known: Item, quota: Quota, nowMs: number, units: number, receipt: string): Spend {
  const slice = currentSlice(quota, nowMs);
  const ifAtMost = (known.counts?.[slice] ?? 0) + roomIn(known, quota, nowMs) - units;
  return {
    ...adding(known, quota, nowMs, slice),
    units,
    receipt,
    // An unlimited plan has infinite room, and DynamoDB has no number for that.
    ifAtMost: Math.min(ifAtMost, Number.MAX_SAFE_INTEGER),
  };
}

/** The write for a cost that was known only afterwards. It may overdraw. */
export function charging(known: Item, quota: Quota, nowMs: number, units: number, receipt: string): Spend {
  // No limit bounds how many charges there are, so past a point they share the long slices.
  const isCrowded = Object.keys(known.counts ?? {}).length >= SLICES_IN_WINDOW;
  const slice = isCrowded ? longSlice(quota, nowMs) : currentSlice(quota, nowMs);
  return { ...adding(known, quota, nowMs, slice), units, receipt };
}

/** Slices that have expired, or that refunds have emptied. `item` must be fresh, or an empty one may have filled. */
export function oldSlices(item: Item, quota: Quota, nowMs: number): number[] {
  const emptied = slicesOf(item, quota, nowMs)
    .filter(
      ({ units, leavesAtMs }) => units <= 0 && !quota.period && leavesAtMs - quota.windowMs + LATE_WRITE_MS <= nowMs,
    )
    .map(({ name }) => name);
  return fewOf([...expired(item, quota, nowMs), ...emptied]);
}

/** Each write that adds units also drops what it knows to be old. */
export function adding(known: Item, quota: Quota, nowMs: number, slice: number): Omit<Spend, 'units' | 'receipt'> {
  // A write may arrive up to a window late, and even then must not make the item expire while units are in view.
  const neededUntilMs = nowMs + 2 * quota.windowMs + quota.windowMs / SLICES_IN_WINDOW;
  // A caller's own period can be longer than that.
  const periodEndsMs = quota.period ? [slice, ...slicesOf(known, quota, nowMs).map(({ name }) => name)] : [];
  return {
    kind: 'spend',
    slice,
    dropSlices: fewOf([...justExpired(quota, nowMs), ...expired(known, quota, nowMs)]),
    dropReceipts: oldReceipts(known),
    nowSeconds: secondAfter(nowMs),
    expiresAtSeconds: secondAfter(Math.max(neededUntilMs, ...periodEndsMs) + LATE_WRITE_MS),
  };
}

// A request that began a moment earlier, or on a slower clock, may still need a slice that has just left the view.
function expiredBeforeMs(quota: Quota, nowMs: number): number {
  return nowMs - Math.min(sliceLengthMs(quota), LATE_WRITE_MS);
}

function expired(item: Item, quota: Quota, nowMs: number): number[] {
  return slicesOf(item, quota, nowMs)
    .filter(({ leavesAtMs }) => leavesAtMs <= expiredBeforeMs(quota, nowMs))
    .map(({ name }) => name);
}

/** The four slices that expired last. A cold instance has not seen the item, and can still drop these. */
function justExpired(quota: Quota, nowMs: number): number[] {
  if (quota.period) return [];
  const firstKept = currentSlice(quota, expiredBeforeMs(quota, nowMs) - quota.windowMs);
  return [1, 2, 3, 4].map((back) => firstKept - back * sliceLengthMs(quota)).filter((name) => name > 0);
}

function fewOf(slices: readonly number[]): number[] {
  return [...new Set(slices)].slice(0, MAX_DROPS);
}
