import { LruMap } from 'toad-cache';
import type { Item } from '../store/contract.js';
import type { Visit } from '../store/resilient/visit.js';
import { giveBack, type QuotaCounter, type Spent, spend } from './counting.js';
import { roomIn, sliceLengthMs } from './slices.js';

const MAX_LEASES = 10_000;
const UNCHECKED_MS = 3000;

interface Lease {
  /** The lease is good until this slice ends. */
  readonly slice: number;
  item: Item;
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
    const { id, quota } = counter;
    // A lease for a long slice is checked against the store every few seconds, so that a reset reaches it.
    const isCurrent = (): boolean => sliceLengthMs(quota) <= UNCHECKED_MS || visit.recent(counter) !== undefined;
    for (;;) {
      const spent = isCurrent() ? this.#use(counter, cost) : undefined;
      if (spent) return spent;
      if (!this.#renewals.has(id)) break;
      // Parallel requests share one renewal.
      await this.#renewals.get(id);
    }
    const renew = async (): Promise<Spent> => {
      if (!isCurrent() && this.unitsHeld(counter) > 0) await this.#check(visit, counter);
      return this.#use(counter, cost) ?? this.#renew(visit, counter, cost);
    };
    const renewal = renew().finally(() => this.#renewals.delete(id));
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

  #use(counter: QuotaCounter, cost: number): Spent | undefined {
    const lease = this.#leases.get(counter.id);
    if (!lease) return undefined;
    // Paid units do not help once the quota is overdrawn, or its limit is lowered.
    const overdrawn = Math.min(0, roomIn(lease.item, counter.quota, this.#now()));
    if (this.unitsHeld(counter) + overdrawn < cost) return undefined;
    lease.units -= cost;
    lease.used += cost;
    return { units: cost, slice: lease.slice, item: lease.item };
  }

  async #check(visit: Visit, counter: QuotaCounter): Promise<void> {
    const item = await visit.read(counter);
    const lease = this.#leases.get(counter.id);
    if (!lease) return;
    lease.item = item;
    // The store holds less than this instance paid, so the count was reset, and the lease went with it.
    if ((item.counts?.[lease.slice] ?? 0) < lease.used + lease.units) this.forget(counter.id);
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
