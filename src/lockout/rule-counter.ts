import { without } from '../base/lists.js';
import { reasonFor } from '../counters/calls/store-calls.js';
import { spellingOf, timeOf } from '../counters/tickets/ticket.js';
import type { AdditionPlan, TicketSet } from '../counters/tickets/ticket-set.js';
import type { Item } from '../store/contract.js';
import { ticketsIn } from '../store/tickets.js';
import type { Rule } from './rules.js';
import {
  isFull,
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
    const { applied, item: after } = await this.tickets.write(locking(item, rule, nowMs));
    const lockedUntilMs = writtenLockEndMs(after) ?? 0;
    if (lockedUntilMs <= nowMs) return this.#stillOpen(after, nowMs);
    return { failuresLeft: 0, lockedUntilMs, beganLock: applied };
  }

  /** Gives the ticket back, for an attempt that is not to count. */
  giveBack(): Promise<Remaining> {
    return this.#release([this.tickets.ticket], false);
  }

  /**
   * Gives the ticket back after a success, with the earlier failures if the rule clears those. A guess that came after
   * the reservation stays. So does one under another spelling of the name, which may be another account.
   */
  succeed(signIn?: string): Promise<Remaining> {
    const { ticket } = this.tickets;
    if (!this.rule.clearOnSuccess) return this.#release([ticket], false, signIn);
    const all = ticketsIn(this.item);
    const cleared = all.filter((other) => spellingOf(other) === spellingOf(ticket));
    return this.#release(cleared, spellingOf(ticket) === undefined && cleared.length === all.length, signIn);
  }

  /** Records a success that has no ticket here. */
  async remember(signIn: string): Promise<void> {
    const { item } = await this.tickets.write(remembering(this.rule, signIn, this.client, this.#atMs));
    await this.#tidy(item, this.#atMs);
  }

  /** The failures that a success would clear. */
  earlierFailures(): number {
    if (!this.rule.clearOnSuccess) return 0;
    return without(ticketsInWindow(this.item, this.rule, this.#atMs), [this.tickets.ticket]).length;
  }

  readonly #plan: AdditionPlan = (item) => {
    if (this.#judge(item).state !== 'open') return undefined;
    return reserving(item, this.rule, this.tickets.ticket, this.client);
  };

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
    // Where a sign-in is recorded, old failures still count against it, and only a restart may drop them.
    const oldTickets = item.signIn ? [] : without(ticketsIn(item), ticketsInWindow(item, this.rule, nowMs));
    return this.tickets.tidy(item, oldTickets);
  }

  #stillOpen(item: Item, nowMs: number): Remaining {
    return { failuresLeft: this.rule.maxFailures - ticketsInWindow(item, this.rule, nowMs).length };
  }

  #judge(item: Item): Verdict {
    return judge(item, this.rule, this.#atMs);
  }
}
