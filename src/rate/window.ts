// The sliding window counter, as pure functions of an item and the time.
import { type Adjust, type Item, type Spend, secondAfter } from '../store/contract.js';
import type { Quota } from './quota.js';

/** Each step gives up at most a tenth of the limit, so a caller under 90% of it needs one write. */
const STAIRCASE_STEPS = 10;

export interface Usage {
  readonly window: number;
  /** Until this window ends. */
  readonly leftMs: number;
  readonly previous: number;
  readonly current: number;
  /** Units that would be admitted now. Negative after a limit is lowered. */
  readonly room: number;
}

export function usageOf({ counts = {} }: Item, quota: Quota, nowMs: number): Usage {
  const byClock = Math.floor(nowMs / quota.windowMs);
  // Once any instance has opened the next window all follow it, so a closed window's count is final.
  const window = counts[byClock + 1] === undefined ? byClock : byClock + 1;
  const leftMs = (window + 1) * quota.windowMs - nowMs;
  const previous = counts[window - 1] ?? 0;
  const current = counts[window] ?? 0;
  return { window, leftMs, previous, current, room: quota.limit - current - stillInView(previous, leftMs, quota) };
}

function stillInView(previous: number, leftMs: number, { windowMs }: Quota): number {
  return Math.ceil((previous * Math.min(leftMs, windowMs)) / windowMs);
}

/** How long until `cost` fits, if nothing else is spent. */
export function waitMs({ leftMs, previous, current, room }: Usage, quota: Quota, cost: number): number {
  if (cost <= room) return 0;
  const spare = quota.limit - cost;
  if (current <= spare) return leftMs - Math.floor(((spare - current) * quota.windowMs) / previous);
  return leftMs + quota.windowMs - Math.floor((spare * quota.windowMs) / current);
}

export function staleWindows({ counts = {} }: Item, window: number): number[] {
  return Object.keys(counts)
    .map(Number)
    .filter((old) => old < window - 1);
}

function expiry(window: number, quota: Quota): number {
  return secondAfter((window + 2) * quota.windowMs);
}

/**
 * A condition cannot multiply. An instance that knows the previous count sends the exact bound on the current
 * one; any other sends a staircase of safe pairs.
 */
export function spending(item: Item, quota: Quota, nowMs: number, amount: number, knowsPrevious: boolean): Spend {
  const { window, leftMs, previous } = usageOf(item, quota, nowMs);
  const steps = Array.from({ length: knowsPrevious ? 0 : STAIRCASE_STEPS }, (_, index) =>
    Math.ceil((quota.limit * (index + 1)) / STAIRCASE_STEPS),
  );
  const bounds = [...new Set([previous, ...steps.filter((step) => step > previous)])]
    .map((step) => ({ previous: step, current: quota.limit - amount - stillInView(step, leftMs, quota) }))
    .filter((bound) => bound.current >= 0);
  // A steady caller's oldest window is dropped unseen, so cold instances need no second write for it.
  const dropWindows = [...new Set([window - 2, ...staleWindows(item, window)])];
  const nowSeconds = secondAfter(nowMs);
  return { kind: 'spend', window, amount, bounds, dropWindows, nowSeconds, expiresAtSeconds: expiry(window, quota) };
}

export function adjustment(quota: Quota, window: number, amount: number, dropWindows: readonly number[] = []): Adjust {
  // The next window may have begun, and its count must not expire early.
  return { kind: 'adjust', window, amount, dropWindows, expiresAtSeconds: expiry(window + 1, quota) };
}
