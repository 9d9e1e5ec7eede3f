import { LruMap } from 'toad-cache';
import type { Item } from '../store/contract.js';
import { MIRROR_CAPACITY } from '../store/resilient/mirror.js';
import type { Claim, Wish } from './claim.js';
import type { Quota } from './quota.js';

/** A full quota frees a few units at a time. Without a pause, each of them would cost a write. */
const PAUSE_AFTER_SHORT_LEASE_MS = 1000;

interface Lease {
  readonly window: number;
  readonly item: Item;
  readonly renewAtMs: number;
  units: number;
}

/** Where a request gets more units. */
export interface Supply {
  knownRefusal(): Claim | undefined;
  claim(wish: Wish, hasQueued: boolean): Promise<Claim>;
}

/** Units that this instance has already paid for. They lapse with their window, so none is ever spent twice. */
export class Leases {
  readonly #leases = new LruMap<Lease>(MIRROR_CAPACITY);
  readonly #renewals = new Map<string, Promise<Claim>>();
  readonly #now: () => number;

  constructor(now: () => number) {
    this.#now = now;
  }

  unitsHeld(id: string, quota: Quota): number {
    return this.#live(id, quota)?.units ?? 0;
  }

  async take(id: string, quota: Quota, cost: number, supply: Supply): Promise<Claim> {
    let hasQueued = false;
    for (;;) {
      const lease = this.#live(id, quota);
      if (lease && lease.units >= cost) {
        lease.units -= cost;
        return { state: 'granted', item: lease.item, window: lease.window, amount: cost };
      }
      if (lease && this.#now() < lease.renewAtMs) return { state: 'rate', item: lease.item };
      const renewal = this.#renewals.get(id);
      if (!renewal) break;
      hasQueued = true;
      const result = await renewal;
      if (result.state === 'busy' || result.state === 'unavailable') return result;
    }
    // Without a renewal, which the whole queue would wait for again.
    const refused = supply.knownRefusal();
    if (refused) return refused;
    const claim = (wish: Wish): Promise<Claim> => supply.claim(wish, hasQueued);
    const renewal = this.#renew(id, quota, cost, claim).finally(() => this.#renewals.delete(id));
    this.#renewals.set(id, renewal);
    return renewal;
  }

  giveBack(id: string, window: number, units: number): void {
    const lease = this.#leases.get(id);
    if (lease?.window === window) lease.units += units;
  }

  async #renew(id: string, quota: Quota, cost: number, claim: (wish: Wish) => Promise<Claim>): Promise<Claim> {
    // The leftover is set aside for this request, or a cheaper one could spend it during the write.
    const old = this.#live(id, quota);
    const leftover = old?.units ?? 0;
    if (old) old.units = 0;
    const wish = { least: cost - leftover, most: Math.max(cost - leftover, quota.lease) };
    const result = await claim(wish);
    if (result.state !== 'granted') {
      if (old) old.units += leftover;
      return result;
    }
    const { window, item, amount } = result;
    const renewAtMs = amount < wish.most ? this.#now() + PAUSE_AFTER_SHORT_LEASE_MS : 0;
    const givenBack = old?.window === window ? old.units : 0;
    this.#leases.set(id, { window, item, renewAtMs, units: amount - wish.least + givenBack });
    return result;
  }

  #live(id: string, quota: Quota): Lease | undefined {
    const lease = this.#leases.get(id);
    return lease && this.#now() < (lease.window + 1) * quota.windowMs ? lease : undefined;
  }
}
