import type { CounterName } from '../../identity/keys.js';
import type { Item } from '../../store/contract.js';
import { hasReceipt, newReceipt, WRITES_SURVIVED } from '../../store/receipts.js';
import type { Instance } from '../calls/instance.js';
import { type ItemAccess, PendingWrite } from '../calls/pending-write.js';
import { PendingCharge } from './pending-charge.js';
import { placeAll, type RefundPart } from './refund-parts.js';

/** Each round lets through at least `WRITES_SURVIVED` of the refunds that race for one key. */
const MAX_ROUNDS = 50;

/**
 * Units that this instance has to take off a counter. A refund that counted twice would let units past the limit. So
 * it is sent again only while the item proves that no earlier copy has applied, and otherwise it is given up.
 */
export class PendingRefund extends PendingWrite {
  readonly isUrgent = false;
  override readonly roundTrips = 2;
  /** It takes off whichever units are newest, so a later charge must not be stored before it. */
  takesNewest = false;
  readonly #receipt = newReceipt();
  readonly #parts = new Map<string, RefundPart>();
  /** The copies that may have applied unseen, or may yet. */
  readonly #unanswered = new Set<{ readonly untilWrites: number }>();
  /** None of the item's writes up to this number was the refund. */
  #absentUpToWrite = 0;
  #hasApplied = false;

  constructor(
    counter: CounterName,
    private readonly instance: Instance,
  ) {
    super(counter, 0);
  }

  /** Whether more parts can be added. */
  get isOpen(): boolean {
    return !this.wasSent && !this.inFlight;
  }

  add(part: RefundPart): void {
    this.takesNewest ||= part.isFromNewest === true;
    this.#parts.set(part.id, { ...part, units: part.units + (this.#parts.get(part.id)?.units ?? 0) });
    this.obsoleteAtMs = Math.max(this.obsoleteAtMs, part.obsoleteAtMs);
  }

  /** The units that it gives back may be those of an earlier charge. */
  override mustFollow(earlier: PendingWrite): boolean {
    return earlier instanceof PendingCharge;
  }

  /** Records the last write that is known not to be this refund, before later writes can drop the evidence. */
  override observe(item: Item): void {
    this.#hasApplied ||= hasReceipt(item, this.#receipt);
    if (this.#unanswered.size === 0 || hasEveryReceiptAfter(item, this.#absentUpToWrite)) {
      this.#absentUpToWrite = Math.max(this.#absentUpToWrite, item.writes ?? 0);
    }
  }

  async send(access: ItemAccess): Promise<Item> {
    const freshItem = this.#takeFreshItem();
    let item = freshItem ?? (await access.read());
    // Only from a first read: later items would name the receipts that racing requests still need.
    const dropReceipts = freshItem ? [] : this.instance.unanswered.droppableIn(item, (one) => one !== this.#receipt);
    this.wasSent = true;
    for (let round = 0; ; round++) {
      this.observe(item);
      const units = placeAll(this.#parts.values(), item);
      if (this.#hasApplied || Object.keys(units).length === 0) return item;
      const { writes = 0 } = item;
      if (round === MAX_ROUNDS || this.#mayHaveAppliedBy(writes)) return this.#giveUp(item);
      const copy = { untilWrites: writes + WRITES_SURVIVED };
      this.#unanswered.add(copy);
      const result = await access.write({ kind: 'refund', units, ...copy, receipt: this.#receipt, dropReceipts });
      this.#hasApplied ||= result.applied;
      if (!result.wasResent) this.#unanswered.delete(copy);
      ({ item } = result);
    }
  }

  /** The newest item at hand, if no part needs a read. By a second try it would be stale. */
  #takeFreshItem(): Item | undefined {
    const items = [...this.#parts.values()].map(({ freshItem }) => freshItem);
    if (this.wasSent || items.includes(undefined)) return undefined;
    items.push(this.instance.mirror.recent(this.counter.id));
    return items.toSorted((a, b) => (b?.writes ?? 0) - (a?.writes ?? 0))[0];
  }

  /** Whether a copy could be among the item's writes since the last that is known to be another. */
  #mayHaveAppliedBy(writes: number): boolean {
    const proved = this.#absentUpToWrite;
    return proved < writes && [...this.#unanswered].some(({ untilWrites }) => proved <= untilWrites);
  }

  #giveUp(item: Item): Item {
    this.wasDropped = true;
    const problem = 'too many other writes reached a key to tell whether a refund had';
    const message = `REFUND_DROPPED: ${problem}, so that key may count too much.`;
    this.instance.report({ type: 'cleanup-failed', message });
    return item;
  }
}

/** Whether the item still has the receipt of every write after its first `earlierWrites`. */
function hasEveryReceiptAfter({ receipts = {}, writes = 0 }: Item, earlierWrites: number): boolean {
  const laterWrites = writes - earlierWrites;
  if (laterWrites <= WRITES_SURVIVED) return true;
  return Object.values(receipts).filter(([serial]) => serial > earlierWrites).length === laterWrites;
}
