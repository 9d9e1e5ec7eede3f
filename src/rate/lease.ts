import type { QuotaCounter, Spent } from './counting.js';
import { roomIn, sliceLengthMs } from './slices.js';

/** A lease for a longer slice is checked against the store while it is used, so that a reset reaches it. */
const UNCHECKED_MS = 3000;

/** Units of one key that this instance has paid for ahead, so that most requests need no write. */
export class Lease {
  /** The lease is good until this slice ends. */
  #slice = 0;
  /** Paid for in the store, and not yet used. */
  #units = 0;
  /** What this instance has used in that slice. */
  #used = 0;
  #renewal: Promise<Spent> | undefined;

  unitsAt(nowMs: number): number {
    return nowMs < this.#slice ? this.#units : 0;
  }

  async spend(counter: QuotaCounter, cost: number): Promise<Spent> {
    const item = sliceLengthMs(counter.quota) <= UNCHECKED_MS ? counter.known() : counter.recent();
    const isChecked = item?.counts !== undefined;
    const spent = isChecked && this.#use(counter, cost);
    if (spent) return spent;
    // Parallel requests share one renewal.
    if (this.#renewal) return this.#renewal.then(() => this.spend(counter, cost));
    this.#renewal = this.#renew(counter, cost, isChecked).finally(() => (this.#renewal = undefined));
    return this.#renewal;
  }

  /** Takes back the units of a request that did not go ahead. */
  async takeBack(counter: QuotaCounter, { slice, units }: Spent): Promise<void> {
    if (slice !== this.#slice) return counter.giveBack(slice, units);
    this.#units += units;
    this.#used -= units;
  }

  /** A settlement goes straight to the store. The lease has to know, or it would take a refund for a reset. */
  noteSettled({ slice, units }: Spent, cost: number): void {
    if (slice === this.#slice && cost < units) this.#used -= units - cost;
  }

  /** Returns the unused rest to the store. It loops, because a parallel request may be refunded during the write. */
  async handBack(counter: QuotaCounter): Promise<void> {
    for (let rest = this.#units; rest > 0; rest = this.#units) {
      this.#units = 0;
      await counter.giveBack(this.#slice, rest);
    }
  }

  #start(slice: number): void {
    this.#slice = slice;
    this.#units = 0;
    this.#used = 0;
  }

  #use(counter: QuotaCounter, cost: number): Spent | undefined {
    const item = counter.known();
    const nowMs = counter.now();
    const spare = this.unitsAt(nowMs) - cost;
    // Paid units do not help once the quota is overdrawn, or its limit is lowered.
    if (spare < 0 || spare + roomIn(item, counter.quota, nowMs) < 0) return undefined;
    this.#units -= cost;
    this.#used += cost;
    return { units: cost, slice: this.#slice, item, wasLeased: true };
  }

  async #renew(counter: QuotaCounter, cost: number, isChecked: boolean): Promise<Spent> {
    const { quota, now } = counter;
    if (!isChecked && this.unitsAt(now()) > 0) {
      const { counts } = await counter.read();
      // The store holds less than this instance paid, so the count was reset, and the lease went with it.
      if ((counts?.[this.#slice] ?? 0) < this.#used + this.#units) this.#start(0);
      const spent = this.#use(counter, cost);
      if (spent) return spent;
    }
    await this.handBack(counter);
    // Never more than this instance has lately used, so an idle one holds nothing that others need.
    const usedLately = now() < this.#slice + sliceLengthMs(quota) ? this.#used : 0;
    const { units, slice, item } = await counter.spend(cost, Math.max(cost, Math.min(quota.lease, usedLately)));
    if (units === 0) return { units, slice, item };
    if (slice !== this.#slice) this.#start(slice);
    this.#units += units - cost;
    this.#used += cost;
    return { units: cost, slice, item };
  }
}
