import { isWithin } from '../../base/duration.js';
import { hasCode } from '../../base/errors.js';
import type { Change, Item, ItemKey, Store, WriteResult } from '../../store/contract.js';
import { MAX_DROPS, oldReceiptsIn } from '../../store/receipts.js';

/** No write is on its way for longer than this. */
const LONGEST_DELAY_MS = 30_000;

/**
 * Tracks the writes that may have reached the store unseen, or may yet. This instance never drops the receipts of
 * those, however many writes it makes meanwhile.
 */
export class UnansweredWrites {
  /** By receipt, least recently sent first. */
  readonly #writes = new Map<string, { readonly copies: number; readonly sentAtMs: number }>();

  constructor(
    private readonly store: Store,
    private readonly now: () => number,
  ) {}

  /** Writes to the store. The write counts as unanswered until its one copy has had an answer. */
  async send(key: ItemKey, change: Change, signal: AbortSignal): Promise<WriteResult> {
    if (!('receipt' in change)) return this.store.write(key, change, signal);
    // Counted first, because the deadline may end the wait at any moment.
    this.#count(change.receipt, 1);
    try {
      const result = await this.store.write(key, change, signal);
      if (!result.wasResent && !signal.aborted) this.#count(change.receipt, -1);
      return result;
    } catch (error) {
      if (wasTurnedAway(error)) this.#count(change.receipt, -1);
      throw error;
    }
  }

  has(receipt: string): boolean {
    return this.#writes.has(receipt);
  }

  /** The receipts that this instance's next write to the item may drop. */
  droppableIn(item: Item, mayDrop: (receipt: string) => boolean = () => true): string[] {
    this.#forgetOld();
    return oldReceiptsIn(item)
      .filter((receipt) => !this.has(receipt) && mayDrop(receipt))
      .slice(0, MAX_DROPS);
  }

  #count(receipt: string, change: number): void {
    const copies = (this.#writes.get(receipt)?.copies ?? 0) + change;
    this.#writes.delete(receipt);
    if (copies > 0) this.#writes.set(receipt, { copies, sentAtMs: this.now() });
  }

  #forgetOld(): void {
    for (const [receipt, { sentAtMs }] of this.#writes) {
      if (isWithin(LONGEST_DELAY_MS, sentAtMs, this.now())) return;
      this.#writes.delete(receipt);
    }
  }
}

/** Whether the error shows that no copy of the write was applied. */
function wasTurnedAway(error: unknown): boolean {
  const isRefusal = hasCode(error, 'STORE_BUSY', 'STORE_THROTTLED', 'ACCESS_DENIED', 'TABLE_NOT_FOUND');
  return isRefusal && !hasCode(error.cause, 'TIMEOUT');
}
