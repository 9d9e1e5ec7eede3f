import { LimiterError } from '../base/errors.js';
import { type Item, MAX_ROUNDS } from '../store/contract.js';
import type { Counter, Visit } from '../store/resilient/visit.js';
import type { Quota } from './quota.js';
import { adjustment, currentSlice, droppable, expired, inView, overdraft, roomIn, spending } from './slices.js';

/** Keeps an item under 1 kB, at one extra write in eight at worst. */
const MAX_DROPPABLE_SLICES = 8;

export interface QuotaCounter extends Counter {
  readonly quota: Quota;
}

export interface Spent {
  /** Zero if there was no room. */
  readonly units: number;
  readonly slice: number;
  /** The counter afterwards. */
  readonly item: Item;
}

/**
 * Spends up to `most` units, or none if fewer than `least` fit. The write's reply shows everyone who came before,
 * so an instance that knew too little finds out there, and gives back what does not fit.
 */
export async function spend(
  visit: Visit,
  counter: QuotaCounter,
  least: number,
  most: number,
  nowMs: number,
): Promise<Spent> {
  const { quota } = counter;
  const slice = currentSlice(quota, nowMs);
  let item = visit.known(counter);
  // A write that fails is billed as a write, so a quota that is probably spent is checked with a read.
  if (roomIn(item, quota, nowMs) < least) item = await look(visit, counter, nowMs);
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const amount = Math.min(most, roomIn(item, quota, nowMs));
    if (amount < least) return { units: 0, slice, item };
    const result = await visit.write(counter, spending(item, quota, nowMs, amount));
    item = result.item;
    if (!result.applied) continue;

    const fitting = amount + Math.min(0, roomIn(item, quota, nowMs));
    const units = fitting < least ? 0 : fitting;
    const drop = droppable(item, quota, nowMs);
    if (units < amount || drop.length >= MAX_DROPPABLE_SLICES) {
      ({ item } = await visit.followUp().write(counter, adjustment(quota, nowMs, slice, units - amount, drop)));
    }
    return { units, slice, item };
  }
  throw new LimiterError('STORE_BUSY', 'other instances kept changing one key.');
}

/** The item as it stands. Memory will do only if it shows no room, so that nobody can have spent anything since. */
export async function look(visit: Visit, counter: QuotaCounter, nowMs: number): Promise<Item> {
  const recent = visit.recent(counter);
  return recent && roomIn(recent, counter.quota, nowMs) <= 0 ? recent : visit.read(counter);
}

export async function giveBack(
  visit: Visit,
  counter: QuotaCounter,
  { slice, units }: Pick<Spent, 'slice' | 'units'>,
  nowMs: number,
): Promise<void> {
  const { quota } = counter;
  const stillCounts = slice + quota.windowMs > nowMs;
  if (units > 0 && stillCounts) await visit.followUp().write(counter, adjustment(quota, nowMs, slice, -units));
}

/** Adds `units` whatever the limit or, if they are negative, takes off the newest. Returns the item afterwards. */
export async function correct(visit: Visit, counter: QuotaCounter, units: number, nowMs: number): Promise<Item> {
  const { quota } = counter;
  const known = visit.known(counter);
  let item = units > 0 && known.counts ? known : await visit.read(counter);
  if (units > 0) return (await visit.write(counter, overdraft(item, quota, nowMs, units))).item;
  for (let left = -units, racesLost = 0; left > 0 && racesLost < MAX_ROUNDS; ) {
    const newest = inView(item, quota, nowMs).at(-1);
    if (!newest) break;
    const amount = Math.min(left, newest.units);
    const result = await visit.write(counter, adjustment(quota, nowMs, newest.name, -amount));
    item = result.item;
    if (result.applied) left -= amount;
    else racesLost += 1;
  }
  return item;
}

/** Adds the units of an outage to the stored item, except those that have left the window since. */
export function restoreUnits(quota: Quota, now: () => number): Counter['restore'] {
  return async (stored, { counts = {} }) => {
    const tooOld = expired({ counts }, quota, now());
    const changes = Object.entries(counts)
      .map(([slice, units]) => adjustment(quota, now(), Number(slice), units))
      .filter(({ amount, window }) => amount !== 0 && !tooOld.includes(window));
    await Promise.all(changes.map((change) => stored.write(change)));
  };
}
