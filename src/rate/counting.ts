import { LimiterError } from '../base/errors.js';
import type { CounterName } from '../identity/keys.js';
import { type Item, type ItemKey, MAX_ROUNDS } from '../store/contract.js';
import type { Counter, Missed, StoredItem, Visit } from '../store/resilient/visit.js';
import type { Quota } from './quota.js';
import { adjustment, currentSlice, droppable, expired, inView, overdraft, roomIn, spending } from './slices.js';

/** Keeps an item under 1 kB, at one extra write in eight at worst. */
const MAX_DROPPABLE_SLICES = 8;

export interface Spent {
  /** Zero if there was no room. */
  readonly units: number;
  readonly slice: number;
  /** The counter afterwards. */
  readonly item: Item;
}

/** One request's steps on one key's counter. */
export class QuotaCounter implements Counter {
  readonly id: string;
  readonly key: ItemKey | undefined;

  constructor(
    name: CounterName,
    readonly quota: Quota,
    readonly visit: Visit,
    readonly now: () => number,
  ) {
    [this.id, this.key] = [name.id, name.key];
  }

  /**
   * Spends up to `most` units, or none if fewer than `least` fit. The write's reply shows everyone who came before,
   * so an instance that knew too little finds out there, and gives back what does not fit.
   */
  async spend(least: number, most: number = least): Promise<Spent> {
    const [{ quota, visit }, nowMs] = [this, this.now()];
    const slice = currentSlice(quota, nowMs);
    let item = visit.known(this);
    // A write that fails is billed as a write, so a quota that is probably spent is checked with a read.
    if (roomIn(item, quota, nowMs) < least) item = await this.look();
    for (let round = 0; round < MAX_ROUNDS; round++) {
      const amount = Math.min(most, roomIn(item, quota, nowMs));
      if (amount < least) return { units: 0, slice, item };
      const result = await visit.write(this, spending(item, quota, nowMs, amount));
      item = result.item;
      if (!result.applied) continue;

      const fitting = amount + Math.min(0, roomIn(item, quota, nowMs));
      const units = fitting < least ? 0 : fitting;
      const drop = droppable(item, quota, nowMs);
      if (units < amount || drop.length >= MAX_DROPPABLE_SLICES) {
        ({ item } = await visit.followUp().write(this, adjustment(quota, nowMs, slice, units - amount, drop)));
      }
      return { units, slice, item };
    }
    throw new LimiterError('STORE_BUSY', 'other instances kept changing one key.');
  }

  /** The item as it stands. Memory will do only if it shows no room, so that nobody can have spent anything since. */
  async look(): Promise<Item> {
    const recent = this.visit.recent(this);
    return recent && roomIn(recent, this.quota, this.now()) <= 0 ? recent : this.visit.read(this);
  }

  async giveBack(slice: number, units: number): Promise<void> {
    const { quota, visit, now } = this;
    const stillCounts = slice + quota.windowMs > now();
    if (stillCounts) await visit.followUp().write(this, adjustment(quota, now(), slice, -units));
  }

  /** Adds `units` whatever the limit or, if they are negative, takes off the newest. Returns the item afterwards. */
  async adjust(units: number): Promise<Item> {
    const { quota, visit, now } = this;
    let item = units > 0 && visit.known(this).counts ? visit.known(this) : await visit.read(this);
    if (units > 0) return (await visit.write(this, overdraft(item, quota, now(), units))).item;
    for (let left = -units, racesLost = 0; left > 0 && racesLost < MAX_ROUNDS; ) {
      const newest = inView(item, quota, now()).at(-1);
      if (!newest) break;
      const amount = Math.min(left, newest.units);
      const result = await visit.write(this, adjustment(quota, now(), newest.name, -amount));
      item = result.item;
      if (result.applied) left -= amount;
      else racesLost += 1;
    }
    return item;
  }

  /** Stores the units of an outage, except those that have left the window since. */
  async restore(stored: StoredItem, { counts = {} }: Missed): Promise<void> {
    const tooOld = expired({ counts }, this.quota, this.now());
    const changes = Object.entries(counts)
      .map(([slice, units]) => adjustment(this.quota, this.now(), Number(slice), units))
      .filter(({ amount, window }) => amount !== 0 && !tooOld.includes(window));
    await Promise.all(changes.map((change) => stored.write(change)));
  }
}
