// What an instance decides alone, from its mirror, when the store does not take a write.
import { DAY_MS, HOUR_MS, isWithin } from '../../base/duration.js';
import { LimiterError } from '../../base/errors.js';
import { without } from '../../base/lists.js';
import { applyChange, ticketsIn } from '../changes.js';
import { type Change, type Item, secondAfter, type WriteResult } from '../contract.js';
import type { Mirror } from './mirror.js';
import type { Claim, Counter } from './visit.js';

/** Every new instance starts from nothing, so each may admit only this share of a long quota in an hour. */
const SHARE_OF_LONG_QUOTA = 1 / 20;

/** On a throttled table, a lockout's counter counts as clean below this share of its failures. */
const CLEAN_SHARE = 1 / 5;

export class Fallback {
  constructor(
    private readonly mirror: Mirror,
    private readonly now: () => number,
  ) {}

  /** The item as last known, with the tickets that this instance gave out alone, in any earlier outage too. */
  read(counter: Counter): Item {
    const { item, heardAtMs, ownTickets = [] } = this.mirror.get(this.#idOf(counter));
    // A counter that the store showed full, but not locked, had attempts in flight. They may all have succeeded.
    const isFull = ticketsIn(item).length >= (counter.capacity ?? Number.POSITIVE_INFINITY);
    const wasBusy = isFull && heardAtMs !== undefined && item.lockedUntilMs === undefined;
    const tickets = [...(wasBusy ? [] : without(ticketsIn(item), ownTickets)), ...ownTickets];
    return { ...item, tokens: tickets.length > 0 ? tickets : undefined };
  }

  write(counter: Counter, change: Change): WriteResult {
    const id = this.#idOf(counter);
    const before = this.read(counter);
    const after = applyChange(before, change);
    if (!after) return { applied: false, item: before };
    // The receipts stay as the store gave them, because later writes to the store are planned from them.
    const item = { ...after, receipts: before.receipts, writes: before.writes };
    const own = new Set(this.mirror.get(id).ownTickets);
    if (change.kind === 'reserve' || change.kind === 'restart') own.add(change.ticket);
    const ownTickets = ticketsIn(item).filter((ticket) => own.has(ticket));
    this.mirror.update(id, { item, ownTickets, heardAtMs: undefined });
    return { applied: true, item };
  }

  /** After a success that cleared the counter. */
  forgetOwnTickets(counter: Counter): void {
    const id = this.#idOf(counter);
    if (this.mirror.get(id).ownTickets?.length) this.mirror.update(id, { ownTickets: undefined });
  }

  /** Counts a request against this instance's share of a long quota, and throws if that is used up. */
  ration(counter: Counter, units: number): void {
    const used = this.#ownUnits(counter);
    // The first request passes whatever it costs.
    if (used > 0 && used + units > (counter.quota?.limit ?? 0) * SHARE_OF_LONG_QUOTA) {
      throw new LimiterError(
        'STORE_UNAVAILABLE',
        'the store is down, and this instance has used its share of a quota.',
      );
    }
    this.addOwnUnits(counter, units);
  }

  /** Counts units against that share, even past it. */
  addOwnUnits(counter: Counter, units: number): void {
    if (!counter.quota || counter.quota.windowMs < DAY_MS) return;
    this.mirror.update(counter.id, { ownUnits: { units: this.#ownUnits(counter) + units, lastAtMs: this.now() } });
  }

  /** Whether so little counts against the counter that the claim can be granted without being stored. */
  isClean(counter: Counter, claim: Claim): boolean {
    const ownTickets = this.mirror.get(this.#idOf(counter)).ownTickets?.length ?? 0;
    // No other instance hears of such a failure, so one is enough, except where many users share the counter.
    if (ownTickets > 0 && !counter.isShared) return false;
    const { item } = this.mirror.get(counter.id);
    const stored = (item.expiresAtSeconds ?? 0) < secondAfter(this.now()) ? {} : item;
    if (claim.kind === 'spend') return Object.values(stored.counts ?? {}).every((units) => units <= 0);
    return ticketsIn(stored).length + ownTickets < (counter.capacity ?? 0) * CLEAN_SHARE;
  }

  #ownUnits({ id }: Counter): number {
    const { ownUnits } = this.mirror.get(id);
    return ownUnits && isWithin(HOUR_MS, ownUnits.lastAtMs, this.now()) ? ownUnits.units : 0;
  }

  /** A lock that is known for one member of a family still holds for that member. */
  #idOf({ id, family }: Counter): string {
    return family && this.mirror.get(id).item.lockedUntilMs === undefined ? family : id;
  }
}
