import type { Item } from '../store/contract.js';
import { type CatchUp, type Cell, type Counter, MAX_ROUNDS } from '../store/resilient/counter.js';
import type { Decision, Unanswered } from '../store/resilient/decision.js';
import type { Quota } from './quota.js';
import { adjustment, spending, staleWindows, usageOf } from './window.js';

/** Keeps an item under 1 kB, at one extra write in thirty for a caller who only ever meets cold instances. */
const MAX_STALE_WINDOWS = 30;

export type Claim =
  | { readonly state: 'granted'; readonly item: Item; readonly window: number; readonly amount: number }
  | { readonly state: 'rate'; readonly item: Item }
  | Unanswered;

export interface Wish {
  readonly least: number;
  readonly most: number;
}

/** Spends as much of the wish as fits, or nothing. */
export async function claim(
  decision: Decision,
  counter: Counter,
  quota: Quota,
  wish: Wish,
  nowMs: number,
): Promise<Claim> {
  const result = await decision.run(counter, (cell) => spend(cell, quota, wish, nowMs));
  if (result.state === 'granted') {
    const stale = staleWindows(result.item, result.window);
    if (stale.length >= MAX_STALE_WINDOWS) await decision.tidy(counter, adjustment(quota, result.window, 0, stale));
  }
  return result;
}

async function spend(cell: Cell, quota: Quota, { least, most }: Wish, nowMs: number): Promise<Claim> {
  // A write that fails is billed as a write, so a quota that is probably spent is checked with a read.
  let item = usageOf(cell.known, quota, nowMs).room < least ? await cell.read() : cell.known;
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const { room, window } = usageOf(item, quota, nowMs);
    if (room < least) return { state: 'rate', item };
    const amount = Math.min(most, room);
    const knowsPrevious = round > 0 || item.counts?.[window] !== undefined;
    const result = await cell.write(spending(item, quota, nowMs, amount, knowsPrevious));
    item = result.item;
    if (result.applied) return { state: 'granted', item, window, amount };
  }
  return { state: 'busy' };
}

export function catchUpCounts(quota: Quota, now: () => number): CatchUp {
  return async (cell, { base }) => {
    const local = cell.known;
    const { window } = usageOf(local, quota, now());
    let stored: Item | undefined;
    for (const recent of [window - 1, window]) {
      const unreported = (local.counts?.[recent] ?? 0) - (base.counts?.[recent] ?? 0);
      if (unreported > 0) stored = (await cell.write(adjustment(quota, recent, unreported))).item;
    }
    return stored ?? cell.read();
  };
}
