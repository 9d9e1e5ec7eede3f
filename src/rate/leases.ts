import { LruMap } from 'toad-cache';
import type { Item } from '../store/contract.js';
import type { Visit } from '../store/resilient/visit.js';
import { sliceLengthMs } from './slices.js';
import { giveBack, type QuotaCounter, type Spent, spend } from './spend.js';

const MAX_LEASES = 10_000;

interface Lease {
  /** The lease is good until this slice ends. */
  readonly slice: number;
  readonly item: Item;
  /** Paid for in the store, and not yet used. */
  units: number;
  /** What this instance has used in this slice, and what it used in the one before. */
  used: number;
  readonly usedBefore: number;
}

/** Units that this instance has paid for ahead, so that most requests need no write. */
export class Leases {
  readonly #leases = new LruMap<Lease>(MAX_LEASES);
  readonly #renewals = new Map<string, Promise<Spent>>();
  readonly #now: () => number;

  constructor(now: () => number) {
    this.#now = now;
  }

  unitsHeld({ id }: QuotaCounter): number {
    const lease = this.#leases.get(id);
    return lease && this.#now() < lease.slice ? lease.units : 0;
  }

  async take(visit: Visit, counter: QuotaCounter, cost: number): Promise<Spent> {
    const { id } = counter;
    // Parallel requests share one renewal.
    while (this.unitsHeld(counter) < cost && this.#renewals.has(id)) await this.#renewals.get(id);
    const lease = this.#leases.get(id);
    if (lease && this.unitsHeld(counter) >= cost) {
      lease.units -= cost;
      lease.used += cost;
      return { units: cost, slice: lease.slice, item: lease.item };
    }
    const renewal = this.#renew(visit, counter, cost).finally(() => this.#renewals.delete(id));
    this.#renewals.set(id, renewal);
    return renewal;
  }

  /** Takes back the units of a request that did not go ahead. */
  async refund(visit: Visit, counter: QuotaCounter, spent: Spent): Promise<void> {
    const lease = this.#leases.get(counter.id);
    if (lease?.slice !== spent.slice) return giveBack(visit, counter, spent, this.#now());
    lease.units += spent.units;
    lease.used -= spent.units;
  }

  /** Returns the unused rest of the lease to the store. */
  async handBack(visit: Visit, counter: QuotaCounter): Promise<void> {
    const lease = this.#leases.get(counter.id);
    if (!lease) return;
    const rest = { slice: lease.slice, units: lease.units };
    lease.units = 0;
    await giveBack(visit, counter, rest, this.#now());
  }

  forget(id: string): void {
    this.#leases.delete(id);
  }

  async #renew(visit: Visit, counter: QuotaCounter, cost: number): Promise<Spent> {
    const old = this.#leases.get(counter.id);
    // A loop, because a parallel request may be refunded during the write.
    while (old && old.units > 0) await this.handBack(visit, counter);
    const nowMs = this.#now();
    const isSameSlice = old !== undefined && nowMs < old.slice;
    const isNextSlice = old !== undefined && nowMs < old.slice + sliceLengthMs(counter.quota);
    const [used, usedBefore] = isSameSlice ? [old.used, old.usedBefore] : [0, isNextSlice ? old.used : 0];
    // Never more than this instance has lately used, so an idle one holds nothing that others need.
    const most = Math.max(cost, Math.min(counter.quota.lease, Math.max(used, usedBefore)));
    const { units, slice, item } = await spend(visit, counter, cost, most, nowMs);
    if (units === 0) return { units, slice, item };
    const refunded = old?.slice === slice ? old.units : 0;
    this.#leases.set(counter.id, { slice, item, units: units - cost + refunded, used: used + cost, usedBefore });
    return { units: cost, slice, item };
  }
}
