// The sliding window, as pure functions of an item and the time. An item counts units in slices of time, each
// named by its end in epoch milliseconds. Units stay in view until their slice's end plus the window.
// A calendar period is one slice, which leaves the view when it ends.
import { DAY_MS } from '../../base/duration.js';
import { without } from '../../base/lists.js';
import type { Item } from '../../store/contract.js';
import { MAX_DROPS } from '../../store/receipts.js';

export const SLICES_IN_WINDOW = 20;

/** Names below this are the window numbers of format version 1, not times. */
const EARLIEST_MS = 1e11;

/** AWS refuses the requests of a clock that is further off. */
const MAX_SKEW_MS = 15 * 60_000;

/** How many units a counter admits, and in what span of time. */
export interface Quota {
  readonly limit: number;
  /** For a calendar period, the longest that one can be. */
  readonly windowMs: number;
  readonly period: 'calendar-day' | 'calendar-month' | undefined;
  /** The end of this caller's own period, in place of the calendar's. */
  readonly endsAtMs?: number;
}

export interface Slice {
  readonly name: number;
  readonly units: number;
  readonly leavesAtMs: number;
}

/** A small limit fills few slices, so it can afford short ones, which make its waits exact to the second. */
export function sliceLengthMs(quota: Quota): number {
  const { windowMs, period } = quota;
  if (period) return windowMs;
  const twentieth = Math.max(1, Math.floor(windowMs / SLICES_IN_WINDOW));
  return hasShortSlices(quota) ? Math.min(1000, twentieth) : twentieth;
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
  if (quota.endsAtMs) return quota.endsAtMs;
  if (quota.period === 'calendar-month') return monthStartMs(nowMs, 1);
  const lengthMs = sliceLengthMs(quota);
  return (Math.floor(nowMs / lengthMs) + 1) * lengthMs;
}

export function slicesOf({ counts = {} }: Item, quota: Quota, nowMs: number): Slice[] {
  return Object.entries(counts).map(([key, units]) => {
    const name = Number(key);
    const endMs = name < EARLIEST_MS && nowMs >= EARLIEST_MS ? (name + 1) * quota.windowMs : name;
    return { name, units, leavesAtMs: realRenewalFor(endMs, quota) ?? leavesViewAtMs(endMs, quota) };
  });
}

/**
 * A stale renewal on 28 February rolls forward to 28 March, though the real one may be on the 31st. Once the real date
 * is given, what was used under that guess counts until it.
 */
function realRenewalFor(sliceEndMs: number, { period, endsAtMs = 0 }: Quota): number | undefined {
  const daysLater = (endsAtMs - sliceEndMs) / DAY_MS;
  if (period !== 'calendar-month' || ![1, 2, 3].includes(daysLater)) return undefined;
  const daysInMonthBefore = new Date(monthStartMs(endsAtMs, 0) - 1).getUTCDate();
  return new Date(endsAtMs).getUTCDate() - daysLater === daysInMonthBefore ? endsAtMs : undefined;
}

/** When a slice's units stop counting. */
export function leavesViewAtMs(slice: number, { windowMs, period }: Quota): number {
  return period ? slice : slice + windowMs;
}

/** The slices whose units count now, oldest first. */
export function inView(item: Item, quota: Quota, nowMs: number): Slice[] {
  const nextPeriod = periodBegunEarly(quota, nowMs);
  return slicesOf(item, quota, nowMs)
    .filter(({ name, units, leavesAtMs }) => units > 0 && leavesAtMs > nowMs && name !== nextPeriod)
    .sort((a, b) => a.leavesAtMs - b.leavesAtMs);
}

/**
 * The slice to leave out of view because it belongs to the calendar's next period. An instance whose clock is ahead
 * may have begun that slice, but only near the end of this period. At other times it is a caller's own period.
 */
function periodBegunEarly(quota: Quota, nowMs: number): number | undefined {
  if (!quota.period || quota.endsAtMs) return undefined;
  const endMs = currentSlice(quota, nowMs);
  return endMs - nowMs <= MAX_SKEW_MS ? currentSlice(quota, endMs) : undefined;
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

/** The slice that charges share once an item is crowded with short ones. */
export function longSlice(quota: Quota, nowMs: number): number {
  return currentSlice({ ...quota, limit: SLICES_IN_WINDOW + 1 }, nowMs);
}

/** Up to `wanted` of the units that were in view at `askedAtMs`, newest first, by slice. */
export function newestUnits(
  item: Item,
  quota: Quota,
  askedAtMs: number,
  nowMs: number,
  wanted: number,
): Record<number, number> {
  const slices = inView(item, quota, askedAtMs);
  const endMs = currentSlice(quota, askedAtMs);
  // A refund that is delivered late must not take off what others have spent since.
  const spentByThen = slices.filter(({ name }) => name <= endMs || name === longSlice(quota, askedAtMs));
  // The clock of a call with `resetsAt` stops one millisecond before that time.
  const isStillInPeriod = quota.period !== undefined && nowMs < endMs - 1;
  // Nobody has spent in the next period yet, so a slice that ends later is from before the caller's date moved.
  const underOldDates = isStillInPeriod ? without(slices, spentByThen) : [];

  const found: Record<number, number> = {};
  let missing = wanted;
  for (const { name, units } of [...spentByThen.reverse(), ...underOldDates].slice(0, MAX_DROPS)) {
    if (missing === 0) break;
    found[name] = Math.min(missing, units);
    missing -= found[name];
  }
  return found;
}

/** Whether the quota's slices are shorter than a twentieth of its window. */
export function hasShortSlices({ limit, period }: Quota): boolean {
  return !period && limit <= SLICES_IN_WINDOW;
}
