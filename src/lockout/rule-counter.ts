import { without } from '../base/lists.js';
import { reasonFor } from '../counters/calls/store-calls.js';
import { spellingOf, timeOf } from '../counters/tickets/ticket.js';
import type { AdditionPlan, TicketSet } from '../counters/tickets/ticket-set.js';
import type { Item } from '../store/contract.js';
import { newReceipt } from '../store/receipts.js';
import { ticketsIn } from '../store/tickets.js';
import type { Rule } from './rules.js';
import {
  isFull,
  isOnLastStrike,
  judge,
  locking,
  remembering,
  reserving,
  ticketsInWindow,
  type Verdict,
  writtenLockEndMs,
} from './verdict.js';

/** How a counter stands once an attempt has been settled in it. */
export interface Remaining {
  readonly failuresLeft: number;
  /** Present if the counter is now locked. */
  readonly lockedUntilMs?: number;
  /** This attempt wrote that lock. */
  readonly beganLock?: boolean;
}

/** One rule's counter, as one attempt uses it. The ticket is reserved, and then kept as a failure or given back. */
export class RuleCounter {
  /** The counter as this attempt last saw it. */
  item: Item = {};
  /** What the counter last said to this attempt. */
  verdict: Verdict | { readonly state: 'unavailable'; readonly untilMs?: undefined } = { state: 'open' };
  /** The tickets that were there before this attempt's own write dropped them as old. */
  #ticketsBefore: readonly string[] = [];
  /** When the attempt began. */
  readonly #atMs: number;

  /** `client` is the hash that a pair counter stores of its client. */
  constructor(
    readonly rule: Rule,
    readonly tickets: TicketSet,
    private readonly client: string | undefined,
  ) {
    this.#atMs = timeOf(tickets.ticket);
  }

  /** Whether the attempt's ticket is in the counter. */
  get isHeld(): boolean {
    return this.tickets.isHeld;
  }

  /** Whether the counter was closed when this instance last saw it, and would be still. */
  seemsClosed(): boolean {
    const { state } = this.#judge(this.tickets.known());
    return state === 'locked' || state === 'revoked';
  }

  isOnLastStrike(): boolean {
    return isOnLastStrike(this.item, this.rule);
  }

  /** Whether the counter had no room only because other attempts were in flight. */
  wasFilledByOthers(): boolean {
    return !this.isHeld && this.verdict.state === 'busy' && isFull(this.item, this.rule, this.#atMs);
  }

  /** Sets the verdict without a write. */
  look(): Promise<void> {
    return this.#setVerdict(async () => {
      this.item = this.tickets.recent() ?? (await this.tickets.readOrRefuse());
      return this.#judge(this.item);
    });
  }

  /** Adds the ticket if there is room, and sets the verdict. Usually that is one write, with no read before it. */
  reserve(): Promise<void> {
    const { tickets } = this;
    return this.#setVerdict(async () => {
      // A write that fails is billed as a write, so a lock that is probably still there is checked with a read.
      const start = this.seemsClosed() ? (tickets.recent() ?? (await tickets.readOrRefuse())) : {};
      return this.#verdictOnReservation(await tickets.addOrRefuse(start, this.#plan));
    });
  }

  /** The same once the attempt has failed, when no verdict can refuse it any more. */
  async reserveAfterwards(): Promise<void> {
    const { tickets } = this;
    const start = this.seemsClosed() ? (tickets.recent() ?? (await tickets.read())) : {};
    this.verdict = this.#verdictOnReservation(await tickets.add(start, this.#plan));
  }

  /** Sets the verdict once the attempt is over. */
  async lookAfterwards(): Promise<void> {
    this.item = await this.tickets.read();
    this.verdict = this.#judge(this.item);
  }

  /** The ticket is already stored, so only the failure that fills the counter has a lock to write. */
  async keep(nowMs: number): Promise<Remaining> {
    const { item, rule } = this;
    if (!isFull(item, rule, nowMs)) {
      await this.#tidy(item, nowMs);
      return this.#stillOpen(item, nowMs);
    }
    const lock = locking(item, rule, nowMs);
    const { applied, wasResent, item: after } = await this.tickets.write(lock);
    const lockedUntilMs = writtenLockEndMs(after) ?? 0;
    if (lockedUntilMs <= nowMs) return this.#stillOpen(after, nowMs);
    // The second copy of a write that was resent fails on the lock that the first one wrote.
    return {
      failuresLeft: 0,
      lockedUntilMs,
      beganLock: applied || (wasResent && lockedUntilMs === lock.lockedUntilMs),
    };
  }

  /** Gives the ticket back, for an attempt that is not to count. */
  giveBack(): Promise<Remaining> {
    return this.#release([this.tickets.ticket], false);
  }

  /** Keeps the ticket from counting against the address's familiarity. */
  async excuse(): Promise<void> {
    await this.tickets.write({ kind: 'excuse', ticket: this.tickets.ticket, receipt: newReceipt(), dropReceipts: [] });
  }

  /**
   * Gives the ticket back after a success, with those in `forgiven`, or with all the earlier failures if the rule clears
   * them. A guess that came after the reservation stays.
   */
  succeed(forgiven: readonly string[], signIn?: string): Promise<Remaining> {
    if (!this.rule.clearOnSuccess) return this.forgive(forgiven, signIn);
    const all = ticketsIn(this.item);
    const cleared = this.#ofThisSpelling(all);
    const forgetStrikes = spellingOf(this.tickets.ticket) === undefined && cleared.length === all.length;
    return this.#release(cleared, forgetStrikes, signIn);
  }

  /** Takes out those of `tickets` that are here, in the same write as the attempt's own ticket if that is held. */
  forgive(tickets: readonly string[], signIn?: string): Promise<Remaining> {
    const { ticket } = this.tickets;
    const wanted = new Set(tickets);
    const earlier = ticketsIn(this.item).filter((other) => other !== ticket && wanted.has(other));
    return this.#release(this.isHeld ? [ticket, ...earlier] : earlier, false, signIn);
  }

  /** Records a success that has no ticket here. */
  async remember(signIn: string): Promise<void> {
    ({ item: this.item } = await this.tickets.write(remembering(this.rule, signIn, this.client, this.#atMs)));
    await this.#tidy(this.item, this.#atMs);
  }

  /** The tickets that this attempt has seen here, however old. */
  ticketsSeen(): string[] {
    return this.#ofThisSpelling([...this.#ticketsBefore, ...ticketsIn(this.item)]);
  }

  /** The failures that a success would clear. */
  earlierFailures(): number {
    if (!this.rule.clearOnSuccess) return 0;
    return without(ticketsInWindow(this.item, this.rule, this.#atMs), [this.tickets.ticket]).length;
  }

  readonly #plan: AdditionPlan = (item) => {
    if (this.#judge(item).state !== 'open') return undefined;
    this.#ticketsBefore = ticketsIn(item);
    return reserving(item, this.rule, this.tickets.ticket, this.client);
  };

  /** Another spelling of the name may be another account. */
  #ofThisSpelling(tickets: readonly string[]): string[] {
    return tickets.filter((other) => spellingOf(other) === spellingOf(this.tickets.ticket));
  }

  #verdictOnReservation(item: Item): Verdict {
    this.item = item;
    if (this.isHeld) return { state: 'open' };
    const verdict = this.#judge(item);
    // There was room, but other attempts kept winning the race for it.
    return verdict.state === 'open' ? { state: 'busy' } : verdict;
  }

  async #setVerdict(ask: () => Promise<Verdict>): Promise<void> {
    try {
      this.verdict = await ask();
    } catch (error) {
      this.verdict = { state: reasonFor(error) };
    }
  }

  async #release(tickets: readonly string[], forgetStrikes: boolean, signIn?: string): Promise<Remaining> {
    await this.tickets.release({ tickets, forgetStrikes, signIn });
    return this.#stillOpen({ tokens: without(ticketsIn(this.item), tickets) }, this.#atMs);
  }

  #tidy(item: Item, nowMs: number): Promise<void> {
    // Old failures still count against a sign-in and prolong strikes, so there only a restart may drop them.
    const oldTickets =
      item.signIn || item.strikes ? [] : without(ticketsIn(item), ticketsInWindow(item, this.rule, nowMs));
    return this.tickets.tidy(item, oldTickets);
  }

  #stillOpen(item: Item, nowMs: number): Remaining {
    return { failuresLeft: this.rule.maxFailures - ticketsInWindow(item, this.rule, nowMs).length };
  }

  #judge(item: Item): Verdict {
    return judge(item, this.rule, this.#atMs);
  }
}
