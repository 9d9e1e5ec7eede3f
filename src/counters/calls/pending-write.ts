import type { CounterName } from '../../identity/keys.js';
import type { Change, Item, WriteResult } from '../../store/contract.js';

/** One item of the store. */
export interface ItemAccess {
  read(): Promise<Item>;
  write(change: Change): Promise<WriteResult>;
}

/** A write that this instance owes the store. It is safe to send any number of times. */
export abstract class PendingWrite {
  /** Whether to send it even while the store is marked down. */
  abstract readonly isUrgent: boolean;
  /** How many calls it usually takes, one after the other. */
  readonly roundTrips: number = 1;
  /** The store may have it. */
  wasSent = false;
  /** The outbox has given it up. */
  wasDropped = false;
  /** How many requests are waiting for its answer. */
  waiters = 0;
  /** When a request last stopped waiting for its answer. */
  wasSlowAtMs?: number;
  /** The copy that is on its way. */
  inFlight?: { readonly answer: Promise<Item>; readonly sinceMs: number };
  /** The item that the store answered with. */
  answer?: Item;

  /** From `obsoleteAtMs` on, the write could not change any decision. */
  constructor(
    readonly counter: CounterName,
    public obsoleteAtMs: number = Number.POSITIVE_INFINITY,
  ) {}

  /** Returns the item afterwards. It has to set `wasSent` before it writes. */
  abstract send(item: ItemAccess): Promise<Item>;

  /** Is shown the counter's item whenever the store answers any call with it. */
  observe(_item: Item): void {}

  /** Whether an earlier write to the same counter has to be stored first. */
  mustFollow(_earlier: PendingWrite): boolean {
    return false;
  }
}

/** A release or a withdrawal. It is urgent, because a user could stay locked or charged without it. */
export class PendingRemoval extends PendingWrite {
  readonly isUrgent = true;

  constructor(
    counter: CounterName,
    private readonly change: Change,
  ) {
    super(counter);
  }

  async send(item: ItemAccess): Promise<Item> {
    this.wasSent = true;
    return (await item.write(this.change)).item;
  }
}
