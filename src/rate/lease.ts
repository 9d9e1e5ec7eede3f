import { roomIn, sliceLengthMs } from '../counters/units/slices.js';
import type { Spent, UnitCounter } from '../counters/units/unit-counter.js';

/** A lease for a longer slice is checked against the store while it is used, so that a reset reaches it. */
const UNCHECKED_MS = 3000;

/** Units of one key that this instance has paid for ahead, so that most requests need no write. */
export class Lease {
  /** The most units that one write pays for. The live policy can change it. */
  size = 1;
  /** The write that last paid for the lease. The lease is good until that write's slice ends. */
  #paid: Spent = { units: 0, slice: 0, item: {} };
  /** Paid for in the store, and not yet used. */
  #unused = 0;
  /** What this instance has used in that slice. */
  #used = 0;

  unitsAt(nowMs: number): number {
    return nowMs < this.#paid.slice ? this.#unused : 0;
  }

  async spendOrRefuse(counter: UnitCounter, cost: number): Promise<Spent> {
    if (!this.#isChecked(counter) && this.unitsAt(counter.now()) > 0) await this.#endIfReset(counter);
    return this.#use(counter, cost) ?? this.#renew(counter, cost);
  }

  /** Takes back the units of a request that did not go ahead. */
  async undo(counter: UnitCounter, spent: Spent): Promise<void> {
    const isOfThisSlice = spent.slice === this.#paid.slice;
    if (isOfThisSlice) this.#used -= spent.units;
    // Units that were given from memory are not paid for yet, so they cannot stay in the lease.
    if (isOfThisSlice && !spent.charge) this.#unused += spent.units;
    else await counter.undo(spent);
  }

  /** A settlement goes straight to the store. The lease has to know of a refund, or it would look like a reset. */
  noteSettled({ slice, units }: Spent, cost: number): void {
    if (slice === this.#paid.slice && cost < units) this.#used -= units - cost;
  }

  /** Returns the unused units to the store. It loops, because a parallel request may be undone during the write. */
  async handBack(counter: UnitCounter): Promise<void> {
    for (let units = this.#unused; units > 0; units = this.#unused) {
      this.#unused = 0;
      await counter.returnUnused({ ...this.#paid, units });
    }
  }

  #isChecked(counter: UnitCounter): boolean {
    const item = sliceLengthMs(counter.quota) <= UNCHECKED_MS ? counter.known() : counter.recent();
    return item?.counts !== undefined;
  }

  /** If the store holds less than this instance has paid, the count was reset, and the lease went with it. */
  async #endIfReset(counter: UnitCounter): Promise<void> {
    const paidBefore = this.#used + this.#unused;
    const { counts } = await counter.readOrRefuse();
    if ((counts?.[this.#paid.slice] ?? 0) >= Math.min(paidBefore, this.#used + this.#unused)) return;
    this.#unused = 0;
    this.#used = 0;
  }

  #use(counter: UnitCounter, cost: number): Spent | undefined {
    const item = counter.known();
    const nowMs = counter.now();
    const spare = this.unitsAt(nowMs) - cost;
    // Paid units do not help once the quota is overdrawn, or its limit is lowered.
    if (spare < 0 || spare + roomIn(item, counter.quota, nowMs) < 0) return undefined;
    this.#unused -= cost;
    this.#used += cost;
    return { units: cost, slice: this.#paid.slice, item };
  }

  async #renew(counter: UnitCounter, cost: number): Promise<Spent> {
    if (this.#unused > 0) await this.handBack(counter);
    // Never more than this instance has lately used, so an idle instance holds nothing that others need.
    const usedLately = counter.now() < this.#paid.slice + sliceLengthMs(counter.quota) ? this.#used : 0;
    const spent = await counter.spendOrRefuse(cost, Math.max(cost, Math.min(this.size, usedLately)));
    // A parallel request may have taken the last units for the lease.
    if (spent.units === 0) return this.#use(counter, cost) ?? spent;
    if (spent.slice !== this.#paid.slice) {
      this.#unused = 0;
      this.#used = 0;
    }
    this.#paid = { units: spent.units, slice: spent.slice, item: spent.item };
    this.#unused += spent.units - cost;
    this.#used += cost;
    return { ...spent, units: cost, ownWrite: spent.units === cost ? spent.ownWrite : undefined };
  }
}
