import { LruMap } from 'toad-cache';
import { isWithin } from '../../base/duration.js';
import { hasCode } from '../../base/errors.js';
import { applyChange, tokensAddedBy, without } from '../changes.js';
import type { Change, Item, WriteResult } from '../contract.js';
import { type Backlog, send, withChange } from './backlog.js';
import type { Counter, StoredItem } from './visit.js';

/** Of each tier: locks, and everything else. */
const CAPACITY = 10_000;

/** Long enough to absorb a flood, and short enough for an unlock to arrive. */
const RECENT_MS = 2000;

interface Entry {
  /** What the store last said, with the backlog applied. */
  readonly item: Item;
  /** When the store said it. Absent while there is a backlog. */
  readonly confirmedAtMs?: number;
  readonly backlog?: Backlog;
}

/** This instance's copy of the items that it has seen most recently, each with its backlog. */
export class Mirror {
  // Two tiers, so that a spray of junk names cannot evict a lock.
  readonly #locks = new LruMap<Entry>(CAPACITY);
  readonly #others = new LruMap<Entry>(CAPACITY);
  readonly #deliveries = new Map<string, Promise<void>>();

  constructor(private readonly now: () => number) {}

  get(id: string): Entry {
    return this.#locks.get(id) ?? this.#others.get(id) ?? { item: {} };
  }

  recent(id: string): Item | undefined {
    const { item, confirmedAtMs } = this.get(id);
    return isWithin(RECENT_MS, confirmedAtMs, this.now()) ? item : undefined;
  }

  /** Takes the store's word, unless that would lose a backlog. */
  learn(id: string, item: Item): void {
    if (!this.get(id).backlog) this.#set(id, { item, confirmedAtMs: this.now() });
  }

  /** Applies a change here alone. `isInDoubt` says that the store may have applied it too. */
  write(id: string, change: Change, isInDoubt: boolean): WriteResult {
    const { item: before, backlog } = this.get(id);
    const after = applyChange(before, change);
    // Units in doubt are counted here and never sent again. A release is owed even if its token is not known here.
    const isOwed = 'amount' in change ? after && !isInDoubt : after || change.kind === 'release';
    const item = after ?? before;
    this.#set(id, { item, backlog: isOwed ? withChange(backlog, change, before, item) : backlog });
    return { applied: after !== undefined, item };
  }

  /** A write went unanswered, so its token may be in the store with no attempt behind it. */
  doubt(id: string, change: Change): void {
    const tokens = tokensAddedBy(change);
    const { backlog } = this.get(id);
    if (tokens.length > 0) this.#owe(id, { ...backlog, released: [...without(backlog?.released, tokens), ...tokens] });
  }

  /** Sends a counter's backlog. Parallel decisions all wait for that, or they would get guesses that it uses up. */
  deliver(counter: Counter, stored: StoredItem): Promise<void> {
    const { id } = counter;
    const delivery =
      this.#deliveries.get(id) ?? this.#deliver(counter, stored).finally(() => this.#deliveries.delete(id));
    this.#deliveries.set(id, delivery);
    return delivery;
  }

  forget(idPrefix: string): void {
    for (const tier of [this.#locks, this.#others]) {
      for (const id of [...tier.keys()]) if (id.startsWith(idPrefix)) tier.delete(id);
    }
  }

  async #deliver(counter: Counter, stored: StoredItem): Promise<void> {
    const { id } = counter;
    const { item, backlog: owed = {} } = this.get(id);
    // Units are struck off first. If the reply were lost, sending them again would charge them twice.
    const sending: Backlog = { tokens: owed.tokens, released: owed.released, strikes: owed.strikes };
    this.#owe(id, sending);
    // A parallel decision may write to the mirror during the delivery.
    const isUntouched = (): boolean => this.get(id).backlog === sending;
    await send(owed, counter, stored, item.lockedUntilMs !== undefined).catch((error: unknown) => {
      const noneLanded = Object.keys(owed.counts ?? {}).length === 1 && !mayHaveLanded(error);
      if (noneLanded && isUntouched()) this.#owe(id, owed);
      throw error;
    });
    const { backlog: now } = this.get(id);
    if (!now || isUntouched()) return this.#owe(id, undefined);
    this.#owe(id, { ...now, tokens: without(now.tokens, owed.tokens), released: without(now.released, owed.released) });
  }

  #owe(id: string, backlog: Backlog | undefined): void {
    this.#set(id, { item: this.get(id).item, backlog });
  }

  #set(id: string, entry: Entry): void {
    const isLock = entry.item.lockedUntilMs !== undefined;
    (isLock ? this.#others : this.#locks).delete(id);
    (isLock ? this.#locks : this.#others).set(id, entry);
  }
}

/** Whether a write that ended in `error` may have been applied all the same. */
export function mayHaveLanded(error: unknown): boolean {
  if (hasCode(error, 'STORE_BUSY')) return hasCode(error.cause, 'TIMEOUT');
  return !hasCode(error, 'ACCESS_DENIED', 'TABLE_NOT_FOUND', 'STORE_THROTTLED');
}
