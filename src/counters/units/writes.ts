// The writes to a rate counter, as pure functions of what is known of its item and the time.
import { type Item, secondAfter } from '../../store/item.js';
import { MAX_DROPS, type Planned } from '../../store/receipts.js';
import type { Spend } from '../../store/units.js';
import { currentSlice, longSlice, type Quota, roomIn, SLICES_IN_WINDOW, sliceLengthMs, slicesOf } from './slices.js';

/** How long after a slice ends a write may still be on its way to it. */
const LATE_WRITE_MS = 5000;

/** DynamoDB conditions have no arithmetic, so the bound on the current slice is computed here, from `known`. */
export function spending(known: Item, quota: Quota, nowMs: number, units: number): Planned<Spend> {
  const slice = currentSlice(quota, nowMs);
  const ifAtMost = (known.counts?.[slice] ?? 0) + roomIn(known, quota, nowMs) - units;
  // An unlimited plan has infinite room, and DynamoDB has no number for that.
  return { ifAtMost: Math.min(ifAtMost, Number.MAX_SAFE_INTEGER), ...charging(known, quota, nowMs, units, slice) };
}

/** The slice for units that belong to no take. No limit bounds how many slices those fill, so they may have to share. */
export function sliceForAdjustment(known: Item, quota: Quota, nowMs: number): number {
  const isCrowded = Object.keys(known.counts ?? {}).length >= SLICES_IN_WINDOW;
  return isCrowded ? longSlice(quota, nowMs) : currentSlice(quota, nowMs);
}

/** Slices that have expired, or that refunds have emptied. `item` must be fresh, or an empty slice may have filled. */
export function oldSlices(item: Item, quota: Quota, nowMs: number): number[] {
  const emptied = slicesOf(item, quota, nowMs)
    .filter(
      ({ units, leavesAtMs }) => units <= 0 && !quota.period && leavesAtMs - quota.windowMs + LATE_WRITE_MS <= nowMs,
    )
    .map(({ name }) => name);
  return fewOf([...expired(item, quota, nowMs), ...emptied]);
}

/** Adds units whatever the limit. The write also drops the slices that are known to be old. */
export function charging(known: Item, quota: Quota, nowMs: number, units: number, slice: number): Planned<Spend> {
  // A write may arrive up to a window late, and even then must not make the item expire while units are in view.
  const neededUntilMs = nowMs + 2 * quota.windowMs + quota.windowMs / SLICES_IN_WINDOW;
  // A caller's own period can be longer than that.
  const periodEndsMs = quota.period ? [slice, ...slicesOf(known, quota, nowMs).map(({ name }) => name)] : [];
  return {
    kind: 'spend',
    slice,
    units,
    dropSlices: fewOf([...justExpired(quota, nowMs), ...expired(known, quota, nowMs)]),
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
