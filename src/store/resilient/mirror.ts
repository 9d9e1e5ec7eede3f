import { LruMap } from 'toad-cache';
import { isWithin } from '../../base/duration.js';
import { applyChange, tokensAddedBy, without } from '../changes.js';
import type { Change, Item, WriteResult } from '../contract.js';
import { type Backlog, withChange } from './backlog.js';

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

/** This instance's copy of the items that it has seen most recently. */
export class Mirror {
  // Two tiers, so that a spray of junk names cannot evict a lock.
  readonly #locks = new LruMap<Entry>(CAPACITY);
  readonly #others = new LruMap<Entry>(CAPACITY);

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
    if (tokens.length > 0)
      this.owe(id, (owed) => ({ ...owed, released: [...without(owed?.released, tokens), ...tokens] }));
  }

  /** Changes the backlog and leaves the item. */
  owe(id: string, update: (backlog: Backlog | undefined) => Backlog | undefined): void {
    const { item, backlog } = this.get(id);
    this.#set(id, { item, backlog: update(backlog) });
  }

  forget(idPrefix: string): void {
    for (const tier of [this.#locks, this.#others]) {
      for (const id of [...tier.keys()]) if (id.startsWith(idPrefix)) tier.delete(id);
    }
  }

  #set(id: string, entry: Entry): void {
    const isLock = entry.item.lockedUntilMs !== undefined;
    (isLock ? this.#others : this.#locks).delete(id);
    (isLock ? this.#locks : this.#others).set(id, entry);
  }
}
