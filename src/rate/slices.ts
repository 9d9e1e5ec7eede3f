// The sliding window, as pure functions of an item and the time. An item counts units in slices of time, each
// named by its end in epoch milliseconds. Units stay in view until their slice's end plus the window.
// A calendar period is one slice, which leaves the view when it ends.
import { type Adjust, type Item, type Spend, secondAfter } from '../store/contract.js';
import type { Quota } from './quota.js';

const SLICES_IN_WINDOW = 20;

/** How long after a slice ends a write may still be on its way to it. */
const LATE_WRITE_MS = 5000;

/** Names below this are the window numbers of format version 1, not times. */
const EARLIEST_MS = 1e11;

export interface Slice {
  readonly name: number;
  readonly units: number;
  readonly leavesAtMs: number;
}

/** A small limit fills few slices, so it can afford short ones, which make its waits exact to the second. */
export function sliceLengthMs({ limit, windowMs, period }: Quota): number {
  if (period) return windowMs;
  // At least 2 ms, because `spend` has conditions on the names next to its own.
  const twentieth = Math.max(2, Math.floor(windowMs / SLICES_IN_WINDOW));
  return limit <= SLICES_IN_WINDOW ? Math.min(1000, twentieth) : twentieth;
}

export function longestWaitMs(quota: Quota): number {
  return quota.windowMs + (quota.period ? 0 : sliceLengthMs(quota));
}

function monthStartMs(nowMs: number, monthsAhead: number): number {
  const date = new Date(nowMs);
  return Date.UTC(date.getUTCFullYear(), date.getUTCMonth() + monthsAhead);
}

export function windowLengthMs({ period, windowMs }: Quota, nowMs: number): number {
  return period === 'calendar-month' ? monthStartMs(nowMs, 1) - monthStartMs(nowMs, 0) : windowMs;
}

export function currentSlice(quota: Quota, nowMs: number): number {
  if (quota.period === 'calendar-month') return monthStartMs(nowMs, 1);
  const lengthMs = sliceLengthMs(quota);
  return (Math.floor(nowMs / lengthMs) + 1) * lengthMs;
}

function slicesOf({ counts = {} }: Item, { windowMs, period }: Quota, nowMs: number): Slice[] {
  return Object.entries(counts).map(([key, units]) => {
    const name = Number(key);
    const endMs = name < EARLIEST_MS && nowMs >= EARLIEST_MS ? (name + 1) * windowMs : name;
    return { name, units, leavesAtMs: period ? endMs : endMs + windowMs };
  });
}

/** The slices whose units count now, oldest first. */
export function inView(item: Item, quota: Quota, nowMs: number): Slice[] {
  // An instance whose clock is ahead may have begun the next period.
  const lastName = quota.period ? currentSlice(quota, nowMs) : Number.POSITIVE_INFINITY;
  return slicesOf(item, quota, nowMs)
    .filter(({ name, units, leavesAtMs }) => units > 0 && leavesAtMs > nowMs && name <= lastName)
    .sort((a, b) => a.leavesAtMs - b.leavesAtMs);
}

/** Units that would be admitted now. Negative if the quota is overdrawn. */
export function roomIn(item: Item, quota: Quota, nowMs: number): number {
  return roomBeside(inView(item, quota, nowMs), quota);
}

export function roomBeside(slices: readonly Slice[], quota: Quota): number {
  return slices.reduce((room, { units }) => room - units, quota.limit);
}

/** How long until `missing` more units are free, if nothing else is spent. `slices` are those in view. */
export function waitMs(slices: readonly Slice[], quota: Quota, nowMs: number, missing: number): number {
  if (missing <= 0) return 0;
  for (const { units, leavesAtMs } of slices) {
    missing -= units;
    if (missing <= 0) return leavesAtMs - nowMs;
  }
  return quota.period ? currentSlice(quota, nowMs) - nowMs : quota.windowMs;
}

// A request that began a moment earlier, or on a slower clock, may still need a slice that has just left the view.
function leftTheViewBeforeMs(quota: Quota, nowMs: number): number {
  return nowMs - Math.min(sliceLengthMs(quota), LATE_WRITE_MS);
}

export function expired(item: Item, quota: Quota, nowMs: number): number[] {
  const beforeMs = leftTheViewBeforeMs(quota, nowMs);
  return slicesOf(item, quota, nowMs).flatMap(({ name, leavesAtMs }) => (leavesAtMs <= beforeMs ? name : []));
}

/** Slices that can go: expired, or emptied by refunds. `item` must be fresh, or an empty one may have filled. */
export function droppable(item: Item, quota: Quota, nowMs: number): number[] {
  const emptied = slicesOf(item, quota, nowMs).filter(
    ({ units, leavesAtMs }) => units === 0 && !quota.period && leavesAtMs - quota.windowMs + LATE_WRITE_MS <= nowMs,
  );
  return [...new Set([...expired(item, quota, nowMs), ...emptied.map(({ name }) => name)])];
}

/** Two windows, so that no write, whatever its slice or its clock, makes the item expire while units are in view. */
function expiry({ windowMs }: Quota, nowMs: number): number {
  return secondAfter(nowMs + 2 * windowMs + LATE_WRITE_MS);
}

/** DynamoDB conditions have no arithmetic, so the bound on the current slice is computed here, from `known`. */
export function spending(known: Item, quota: Quota, nowMs: number, amount: number): Spend {
  const slice = currentSlice(quota, nowMs);
  const current = (known.counts?.[slice] ?? 0) + roomIn(known, quota, nowMs) - amount;
  // A cold instance has not seen the item, so it also drops the slices that are due to have expired last.
  const firstKept = currentSlice(quota, leftTheViewBeforeMs(quota, nowMs) - quota.windowMs);
  const due = (quota.period ? [] : [1, 2, 3, 4])
    .map((back) => firstKept - back * sliceLengthMs(quota))
    .filter((name) => name > 0);
  return {
    ...adjustment(quota, nowMs, slice, amount, [...new Set([...expired(known, quota, nowMs), ...due])]),
    kind: 'spend',
    bounds: [{ previous: quota.limit, current }],
    nowSeconds: secondAfter(nowMs),
  };
}

export function adjustment(quota: Quota, nowMs: number, slice: number, amount: number, drop: number[] = []): Adjust {
  return { kind: 'adjust', window: slice, amount, dropWindows: drop, expiresAtSeconds: expiry(quota, nowMs) };
}

/** The write for a cost that was known only afterwards. It may overdraw. */
export function overdraft(known: Item, quota: Quota, nowMs: number, amount: number): Adjust {
  // No limit bounds how many of these there are, so past a point they share the long slices.
  const isCrowded = inView(known, quota, nowMs).length >= SLICES_IN_WINDOW;
  const slice = currentSlice(isCrowded ? { ...quota, limit: SLICES_IN_WINDOW + 1 } : quota, nowMs);
  return adjustment(quota, nowMs, slice, amount, expired(known, quota, nowMs));
}
