import type { CounterName } from '../../identity/keys.js';
import type { Item } from '../../store/contract.js';
import { hasReceipt } from '../../store/receipts.js';
import type { Spend } from '../../store/units.js';
import { type ItemAccess, PendingWrite } from '../calls/pending-write.js';
import { leavesViewAtMs, type Quota } from './slices.js';

/** Units that this instance has to add to one slice, whatever the limit. */
export class PendingCharge extends PendingWrite {
  readonly isUrgent = false;
  #charge: Spend;

  /** `after` is a write that has to be stored first. */
  constructor(
    counter: CounterName,
    quota: Quota,
    charge: Spend,
    private readonly after?: PendingWrite,
  ) {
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

  /** Refunds have taken off all that it had. */
  get isEmpty(): boolean {
    return this.#charge.units === 0;
  }

  /** Its units, unless the item has them already. */
  unitsMissingFrom(item: Item): number {
    return hasReceipt(item, this.#charge.receipt) ? 0 : this.#charge.units;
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

  override mustFollow(earlier: PendingWrite): boolean {
    return earlier === this.after;
  }

  async send(item: ItemAccess): Promise<Item> {
    this.wasSent = true;
    return this.isEmpty ? item.read() : (await item.write(this.#charge)).item;
  }
}
