import type { CounterName } from '../../identity/keys.js';
import type { Item } from '../../store/contract.js';
import { newReceipt, type Planned, WRITES_SURVIVED } from '../../store/receipts.js';
import { type Spend, unitsOf, type WithdrawSpend } from '../../store/units.js';
import { PendingRemoval, type PendingWrite } from '../calls/pending-write.js';
import type { Ask, StoreCalls } from '../calls/store-calls.js';
import { Claim } from '../claim.js';
import { StoredItem } from '../stored-item.js';
import { Batches } from './batches.js';
import { addToOutageShare } from './outage-share.js';
import { chargesOf, oweCharge, oweRefund } from './owed-units.js';
import { PendingCharge } from './pending-charge.js';
import { fromNewest, fromSlice, placeAll, type RefundPart } from './refund-parts.js';
import { SharedSpend, type SpendRequest, type SpendResult, type Spent } from './shared-spend.js';
import { hasShortSlices, leavesViewAtMs, type Quota, roomIn } from './slices.js';
import { charging, oldSlices, sliceForAdjustment } from './writes.js';

export type { Spent };

/** Above these, a second write tidies the item. They keep it under 1 kB, for one more write in eight at worst. */
const MAX_OLD_RECEIPTS = 8;
const MAX_CLUTTER = 14;

/** The share of its deadline for which a write waits for this process's write before it. */
const PATIENCE_SHARE = 1 / 5;

interface Delivery {
  readonly counter: UnitCounter;
  readonly write: PendingWrite;
}

/** Where one limiter's parallel requests meet to share their writes. */
export interface SharedWrites {
  readonly spends: Batches<SpendRequest, SpendResult>;
  readonly deliveries: Batches<Delivery, Item | undefined>;
}

export function createSharedWrites(): SharedWrites {
  return {
    spends: new Batches((requests) => new SharedSpend(requests).run()),
    deliveries: new Batches(deliverEachOnce),
  };
}

function deliverEachOnce(deliveries: readonly Delivery[]): Promise<(Item | undefined)[]> {
  const items = new Map<PendingWrite, Promise<Item | undefined>>();
  for (const delivery of deliveries) if (!items.has(delivery.write)) items.set(delivery.write, deliver(delivery));
  return Promise.all(deliveries.map(({ write }) => items.get(write)));
}

async function deliver({ counter, write }: Delivery): Promise<Item | undefined> {
  const item = await counter.calls.deliver(write);
  if (item && write instanceof PendingCharge) await counter.tidy(item);
  return item;
}

/** One request's use of a counter of units. A method that changes the count returns the item afterwards. */
export class UnitCounter extends StoredItem {
  constructor(
    calls: StoreCalls,
    name: CounterName,
    readonly quota: Quota,
    private readonly shared: SharedWrites,
  ) {
    super(calls, name);
  }

  /** A call that began within the caller's own period belongs to that period, even if it ends meanwhile. */
  get now(): () => number {
    return clockUntil(this.calls.instance.now, this.quota.endsAtMs);
  }

  /** The same counter, for the calls of a later step. */
  under(calls: StoreCalls): UnitCounter {
    return new UnitCounter(calls, this.name, this.quota, this.shared);
  }

  /** The item as it stands. A recent copy is trusted only when it says that the quota is spent. */
  async lookOrRefuse(): Promise<Item> {
    const recent = this.recent();
    if (recent && roomIn(recent, this.quota, this.now()) <= 0) return recent;
    return this.quota.limit === Number.POSITIVE_INFINITY ? this.peek() : this.readOrRefuse();
  }

  /**
   * Spends from `cost` up to `atMost` units, or none if the cost does not fit. Throws an error for `reasonFor` if the
   * request has to be refused for another reason, and then leaves nothing behind.
   */
  async spendOrRefuse(cost: number, atMost: number = cost): Promise<Spent> {
    const { calls, quota } = this;
    const ask: Ask = quota.limit === Number.POSITIVE_INFINITY ? calls.askOrThrowUnderDeny : calls.askOrRefuse;
    const request = { counter: this, ask, cost, atMost };
    calls.startDeadline();
    for (let hasWaited = false; ; ) {
      const { result, overtaken } = await this.shared.spends.join(this.#batchId(), request, this.#patienceMs());
      if (result instanceof Error) throw result;
      if (result === 'again') continue;
      if (result.units > 0 || !overtaken || hasWaited) return result;
      // The slow write before this one may be about to give back the units that were in the way.
      hasWaited = true;
      await overtaken;
    }
  }

  /** How many of this process's other requests are about to spend here. */
  spendsWaiting(): number {
    return this.shared.spends.sizeOf(this.#batchId());
  }

  /** Takes back a spend that has only just been made, for a request that does not go ahead. Never throws. */
  async undo(spent: Spent): Promise<Item> {
    const { units, item, ownWrite, charge } = spent;
    const { outbox } = this.calls.instance;
    const part = this.#partOf(spent, units);
    if (!ownWrite || !this.#canWithdraw(spent)) {
      return (await this.#refundSpent(spent, { ...part, freshItem: charge ? undefined : item })) ?? this.known();
    }
    if (charge) outbox.drop(charge);
    const stored = await this.calls.deliver(outbox.add(new PendingRemoval(this.name, this.withdrawalOf(ownWrite))));
    if (!stored) return this.#refundInMemory(part);
    await this.#tidy(stored, this.#oldReceiptsWithoutUnits(stored));
    return stored;
  }

  /** Gives back a lease's units, without changing what the current decision is told. Never throws. */
  async returnUnused(spent: Spent): Promise<void> {
    if (!this.#stillCounts(spent)) return;
    await this.#refundSpent(spent, this.#partOf(spent, spent.units));
  }

  /** Makes an earlier spend come to `cost`, in its own slice. Never throws. */
  async correct(spent: Spent, cost: number): Promise<Item> {
    const { units, slice } = spent;
    if (cost === units || !this.#stillCounts(spent)) return this.known();
    const correcting =
      cost > units
        ? this.#charge(charging(this.known(), this.quota, this.now(), cost - units, slice))
        : this.#refundSpent(spent, this.#partOf(spent, units - cost));
    return this.#orFromMemory(await correcting);
  }

  /**
   * Adds units that belong to no spend, whatever the limit. Negative units take off the newest. Throws only under
   * `onStoreError: 'deny'`, and then nothing has changed.
   */
  adjust(units: number): Promise<Item> {
    return units > 0 ? this.#addUnits(units) : this.#removeUnits(-units);
  }

  async #addUnits(units: number): Promise<Item> {
    const { quota } = this;
    const nowMs = this.now();
    // Short slices can crowd an item, and then the charge has to go to a long one.
    const known = !this.known().counts && hasShortSlices(quota) ? await this.peek() : this.known();
    const charge = charging(known, quota, nowMs, units, sliceForAdjustment(known, quota, nowMs));
    return this.#orFromMemory(await (this.#mayThrow() ? this.#chargeOrThrow(charge) : this.#charge(charge)));
  }

  async #removeUnits(units: number): Promise<Item> {
    const part = fromNewest(units, this.quota, this.now);
    if (this.#mayThrow()) await this.peek();
    return this.#orFromMemory(await this.#refund(part, chargesOf(this.calls.instance, this.name).reverse()));
  }

  /** Drops old slices and receipts, if there are enough to be worth a write. `item` is the reply to a write. */
  tidy(item: Item): Promise<void> {
    return this.#tidy(item, this.calls.instance.unanswered.droppableIn(item));
  }

  withdrawalOf({ receipt, slice, expiresAtSeconds }: Spend): WithdrawSpend {
    const dropReceipts = this.#oldReceiptsWithoutUnits(this.known()).filter((other) => other !== receipt);
    return { kind: 'withdrawSpend', receipt, slice, dropReceipts, expiresAtSeconds };
  }

  /** A withdrawal finds its units in the spend's receipt, which this process's own later writes may be dropping. */
  #canWithdraw({ item, charge }: Spent): boolean {
    if (charge) return !charge.wasDropped;
    return (this.known().writes ?? 0) - (item.writes ?? 0) < WRITES_SURVIVED / 2;
  }

  /** Units that were given from memory reach the store with their charge, so a reset is looked for since that. */
  #partOf({ slice, item, charge }: Spent, units: number): RefundPart {
    return fromSlice(slice, units, charge ? (charge.answer ?? {}) : item, this.quota);
  }

  /** Returns undefined if the store did not confirm it. */
  async #charge(charge: Planned<Spend>): Promise<Item | undefined> {
    const { instance } = this.calls;
    const item = await this.#deliver(oweCharge(instance, this.name, this.quota, charge));
    if (item) return item;
    addToOutageShare(instance, this.name.id, this.quota, charge.units);
    this.writeInMemory({ ...charge, receipt: newReceipt(), dropReceipts: [] });
    return undefined;
  }

  /** A caller who gets an error will try again, so this charge must not wait in the outbox. */
  async #chargeOrThrow(charge: Planned<Spend>): Promise<Item | undefined> {
    const claim = new Claim<Spend>(this.calls, this.name);
    try {
      const result = await claim.make(this.calls.askOrRefuse, {}, (_, receipts) => ({ ...charge, ...receipts }));
      if (result) await this.tidy(result.item);
      return result?.item;
    } catch (error) {
      const [write] = claim.writes;
      if (write && claim.isInDoubt) await claim.withdrawBeforeReply(this.withdrawalOf(write));
      throw error;
    }
  }

  async #refundSpent({ charge }: Spent, part: RefundPart): Promise<Item | undefined> {
    // The units never reached the store, so a refund would take off someone else's.
    if (charge?.wasDropped) return undefined;
    if (charge) addToOutageShare(this.calls.instance, this.name.id, this.quota, -part.units);
    return this.#refund(part, charge ? [charge] : []);
  }

  /** Units that are still in one of `charges` come off there. Returns undefined if the store did not confirm it. */
  async #refund(part: RefundPart, charges: readonly PendingCharge[]): Promise<Item | undefined> {
    let { units } = part;
    for (const charge of charges) units -= charge.takeOff(units);
    const write =
      (units === 0 && charges.find(({ isOpen }) => isOpen)) ||
      oweRefund(this.calls.instance, this.name, { ...part, units }, charges);
    const item = await this.#deliver(write);
    if (!item) this.#refundInMemory(part);
    return write.wasDropped ? undefined : item;
  }

  async #deliver(write: PendingWrite): Promise<Item | undefined> {
    const { calls, name, shared } = this;
    const delivery = { counter: this, write };
    const { result } = await calls.instance.outbox.whileAwaited([write], () =>
      shared.deliveries.join(name.id, delivery, this.#patienceMs()),
    );
    return result;
  }

  #refundInMemory(part: RefundPart): Item {
    const units = placeAll([part], this.known());
    const untilWrites = Number.POSITIVE_INFINITY;
    return this.writeInMemory({ kind: 'refund', units, untilWrites, receipt: newReceipt(), dropReceipts: [] }).item;
  }

  #orFromMemory(confirmed: Item | undefined): Item {
    if (!confirmed) this.calls.degraded = true;
    return confirmed ?? this.known();
  }

  async #tidy(item: Item, dropReceipts: readonly string[]): Promise<void> {
    const dropSlices = oldSlices(item, this.quota, this.now());
    if (dropReceipts.length <= MAX_OLD_RECEIPTS && dropReceipts.length + dropSlices.length <= MAX_CLUTTER) return;
    // An empty slice may have filled since an item that is not recent.
    if (this.recent()) await this.calls.tidy(this.name, { kind: 'tidySlices', dropSlices, dropReceipts });
  }

  /** What a refused request may drop. Others who are refused in the same flood need their receipts to withdraw. */
  #oldReceiptsWithoutUnits(item: Item): string[] {
    return this.calls.instance.unanswered.droppableIn(item, (receipt) => unitsOf(item, receipt) === 0);
  }

  #stillCounts({ slice }: Spent): boolean {
    return leavesViewAtMs(slice, this.quota) > this.calls.instance.now();
  }

  /** Only requests under the same plan can share a write. */
  #batchId(): string {
    return `${this.name.id}${this.quota.limit} ${this.quota.endsAtMs}`;
  }

  #mayThrow(): boolean {
    return this.calls.instance.onStoreError === 'deny';
  }

  #patienceMs(): number {
    return this.calls.instance.health.allowanceMs() * PATIENCE_SHARE;
  }
}

function clockUntil(now: () => number, endMs: number | undefined): () => number {
  return endMs === undefined ? now : () => Math.min(now(), endMs - 1);
}
