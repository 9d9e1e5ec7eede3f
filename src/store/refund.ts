import type { Item, Refund, WriteResult } from './contract.js';
import { hasEveryReceiptSince, hasReceipt, newReceipt, oldReceipts, WRITES_SURVIVED } from './receipts.js';

/** Each round lets through at least `WRITES_SURVIVED` of the refunds that race for one key. */
const MAX_ROUNDS = 50;

/** Says how many units to take off each slice of the item as it stands. */
export type RefundPlan = (item: Item) => Refund['units'];

/** One item of the store. */
export interface ItemAccess {
  read(): Promise<Item>;
  write(change: Refund): Promise<WriteResult>;
}

/**
 * One refund, which may be sent any number of times. A refund that counted twice would let units past the limit.
 * So it is sent again only while the item proves that no earlier copy has applied, and otherwise it lapses.
 */
export class PendingRefund {
  readonly #receipt = newReceipt();
  /** The copies that may have applied unseen, each with how many writes the item had when it was sent. */
  readonly #unanswered = new Set<{ readonly afterWrites: number }>();
  #hasApplied = false;
  /** It was given up, and may not have applied. */
  hasLapsed = false;

  constructor(private readonly plan: RefundPlan) {}

  /** Returns the item afterwards. */
  async send(access: ItemAccess): Promise<Item> {
    let item = await access.read();
    // From the first look only: later ones would name the receipts that racing refunds need as their proof.
    const dropReceipts = oldReceipts(item);
    for (let round = 0; ; round++) {
      this.#hasApplied ||= hasReceipt(item, this.#receipt);
      const refund = !this.#hasApplied && this.changeFor(item);
      if (!refund) return item;
      this.hasLapsed = round === MAX_ROUNDS || !this.#hasNoCopyIn(item);
      if (this.hasLapsed) return item;
      const copy = { afterWrites: item.writes ?? 0 };
      this.#unanswered.add(copy);
      const result = await access.write({ ...refund, dropReceipts });
      this.#hasApplied ||= result.applied;
      if (!result.wasResent) this.#unanswered.delete(copy);
      ({ item } = result);
    }
  }

  /** Returns undefined if the item has nothing to give back. */
  changeFor(item: Item): Refund | undefined {
    const units = this.plan(item);
    if (Object.keys(units).length === 0) return undefined;
    const untilWrites = (item.writes ?? 0) + WRITES_SURVIVED;
    return { kind: 'refund', units, untilWrites, receipt: this.#receipt, dropReceipts: [] };
  }

  #hasNoCopyIn(item: Item): boolean {
    return [...this.#unanswered].every(({ afterWrites }) => hasEveryReceiptSince(item, afterWrites));
  }
}
