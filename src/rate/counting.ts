import type { Item } from '../store/contract.js';
import { newReceipt, oldReceipts, oldReceiptsWithoutUnits, wasDeletedSince } from '../store/receipts.js';
import type { Counter, Visit } from '../store/resilient/visit.js';
import type { Quota } from './quota.js';
import { currentSlice, hasShortSlices, inView, newestUnits, roomIn } from './slices.js';
import { adding, charging, oldSlices, spending } from './writes.js';

/** Above these, a second write tidies the item. They keep it under 1 kB, for one more write in eight at worst. */
const MAX_OLD_RECEIPTS = 8;
const MAX_CLUTTER = 14;

export interface Spent {
  /** Zero if there was no room. */
  readonly units: number;
  readonly slice: number;
  /** The counter afterwards. */
  readonly item: Item;
  /** The units came out of a lease, with no write. */
  readonly wasLeased?: boolean;
}

/** One request's steps on one key's counter. */
export class QuotaCounter {
  readonly quota: Quota;

  constructor(
    readonly counter: Counter & { readonly quota: Quota },
    readonly visit: Visit,
    readonly now: () => number,
  ) {
    this.quota = counter.quota;
  }

  known(): Item {
    return this.visit.known(this.counter);
  }

  recent(): Item | undefined {
    return this.visit.recent(this.counter);
  }

  read(): Promise<Item> {
    return this.visit.read(this.counter);
  }

  /** The item as it stands. The cached item is trusted only when it says that the quota is spent. */
  async look(): Promise<Item> {
    const recent = this.recent();
    return recent && roomIn(recent, this.quota, this.now()) <= 0 ? recent : this.read();
  }

  /**
   * Spends up to `most` units, or none if fewer than `least` fit. The write's reply shows everyone who came before,
   * so an instance that knew too little finds out there, and withdraws its spend.
   */
  async spend(least: number, most: number = least): Promise<Spent> {
    const { counter, quota, visit } = this;
    const nowMs = this.now();
    const slice = currentSlice(quota, nowMs);
    const known = this.known();
    // A write that fails is billed as a write, so a quota that is probably spent is checked with a read.
    const first = roomIn(known, quota, nowMs) < least ? await this.look() : known;
    const { item, units } = await visit.claim(counter, first, (seen, receipt, mayHoldSpare) => {
      const fitting = Math.min(mayHoldSpare ? most : least, roomIn(seen, quota, nowMs));
      return fitting < least ? undefined : spending(seen, quota, nowMs, fitting, receipt);
    });
    if (units === 0 || roomIn(item, quota, nowMs) >= 0) return { units, slice, item };
    const afterwards = await this.withdraw();
    return units > least ? this.spend(least) : { units: 0, slice, item: afterwards };
  }

  /** Takes back this request's spend. Returns the item afterwards. */
  async withdraw(): Promise<Item> {
    const item = await this.visit.withdraw(this.counter);
    await this.tidy(item, oldReceiptsWithoutUnits(item));
    return item;
  }

  /** Gives back units that an earlier request spent in `slice`. */
  async giveBack(slice: number, units: number): Promise<void> {
    if (!this.#stillCounts(slice)) return;
    const plan = ({ counts }: Item): Record<number, number> =>
      (counts?.[slice] ?? 0) >= units ? { [slice]: units } : {};
    await this.visit.followUp().refund(this.counter, plan);
  }

  /** Makes an earlier spend come to `cost`, in its own slice. Returns the item afterwards. */
  async correct({ slice, units, item: then }: Spent, cost: number): Promise<Item> {
    const { counter, quota, visit } = this;
    if (cost === units || !this.#stillCounts(slice)) return this.known();
    if (cost > units) {
      const rest = { ...adding(this.known(), quota, this.now(), slice), units: cost - units, receipt: newReceipt() };
      return visit.charge(counter, rest);
    }
    return visit.refund(counter, (item) => {
      // After a reset, the units that are there belong to others.
      const back = wasDeletedSince(item, then) ? 0 : Math.min(units - cost, item.counts?.[slice] ?? 0);
      return back > 0 ? { [slice]: back } : {};
    });
  }

  /** Adds `units` whatever the limit or, if they are negative, takes off the newest. Returns the item afterwards. */
  async adjust(units: number): Promise<Item> {
    const { counter, quota, visit } = this;
    const nowMs = this.now();
    if (units === 0) return this.read();
    if (units < 0) return visit.refund(counter, (item) => newestUnits(item, quota, nowMs, this.now(), -units));
    // Short slices can crowd an item, and then the charge has to go to a long one.
    const needsItem = !this.known().counts && hasShortSlices(quota);
    const known = needsItem ? await this.read() : this.known();
    const item = await visit.charge(counter, charging(known, quota, nowMs, units, newReceipt()));
    await this.tidy(item);
    return item;
  }

  /** `item` is the reply to this request's own write. */
  async tidy(item: Item, dropReceipts: readonly string[] = oldReceipts(item)): Promise<void> {
    const dropSlices = oldSlices(item, this.quota, this.now());
    if (dropReceipts.length <= MAX_OLD_RECEIPTS && dropReceipts.length + dropSlices.length <= MAX_CLUTTER) return;
    await this.visit.followUp().write(this.counter, { kind: 'tidy', dropSlices, dropReceipts, dropTickets: [] });
  }

  #stillCounts(slice: number): boolean {
    return inView({ counts: { [slice]: 1 } }, this.quota, this.now()).length > 0;
  }
}
