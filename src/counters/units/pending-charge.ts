import type { CounterName } from '../../identity/keys.js';
import type { Item } from '../../store/contract.js';
import { newReceipt, type Planned } from '../../store/receipts.js';
import type { Spend } from '../../store/units.js';
import type { Instance } from '../calls/instance.js';
import { type ItemAccess, PendingWrite } from '../calls/pending-write.js';
import { leavesViewAtMs, type Quota } from './slices.js';

/** Units that this instance has to add to one slice, whatever the limit. */
export class PendingCharge extends PendingWrite {
  readonly isUrgent = false;
  #charge: Spend;

  constructor(counter: CounterName, quota: Quota, charge: Spend) {
    super(counter, leavesViewAtMs(charge.slice, quota));
    this.#charge = charge;
  }

  get slice(): number {
    return this.#charge.slice;
  }

  /** Until it is first sent, its amount can change. */
  get isOpen(): boolean {
    return !this.wasSent && !this.wasDropped;
  }

  add(charge: Omit<Spend, 'receipt'>): void {
    this.#charge = { ...charge, receipt: this.#charge.receipt, units: this.#charge.units + charge.units };
  }

  /** Lowers an open charge by up to `units`. Returns by how much. */
  takeOff(units: number): number {
    const taken = this.isOpen ? Math.min(units, this.#charge.units) : 0;
    this.#charge = { ...this.#charge, units: this.#charge.units - taken };
    return taken;
  }

  async send(item: ItemAccess): Promise<Item> {
    this.wasSent = true;
    return this.#charge.units === 0 ? item.read() : (await item.write(this.#charge)).item;
  }
}

/** The counter's charges whose amounts can still change, oldest first. */
export function openCharges({ outbox, now }: Instance, { id }: CounterName): PendingCharge[] {
  const charges = outbox.writesFor(id).filter((write) => write instanceof PendingCharge);
  return charges.filter(({ isOpen, obsoleteAtMs }) => isOpen && obsoleteAtMs > now());
}

/** Puts units in the outbox. They join the slice's open charge, so an outage leaves one amount for each slice. */
export function oweCharge(
  instance: Instance,
  counter: CounterName,
  quota: Quota,
  planned: Planned<Spend>,
): PendingCharge {
  const charge = { ...planned, dropReceipts: instance.unanswered.droppableIn(instance.mirror.get(counter.id).item) };
  const open = openCharges(instance, counter).find(({ slice }) => slice === charge.slice);
  open?.add(charge);
  return open ?? instance.outbox.add(new PendingCharge(counter, quota, { ...charge, receipt: newReceipt() }));
}
