import { without } from '../base/lists.js';
import { ticketsIn } from '../store/changes.js';
import type { Item, Release } from '../store/contract.js';
import { oldReceipts } from '../store/receipts.js';
import type { Counter, Visit } from '../store/resilient/visit.js';
import type { Rule } from './rules.js';
import { spellingOf } from './tickets.js';
import {
  isFull,
  judge,
  lock,
  remembering,
  reservation,
  ticketsInWindow,
  type Verdict,
  writtenLockEndMs,
} from './verdict.js';

/** Old tickets and receipts are removed once there are this many, which keeps an item small. */
const MAX_CLUTTER = 16;

export interface RuleCounter extends Counter {
  readonly rule: Rule;
  /** A pair counter's client, as a hash. */
  readonly client?: string;
}

export interface Settled {
  readonly failuresLeft: number;
  /** Present if the counter is now locked. */
  readonly lockedUntilMs?: number;
  /** This attempt wrote that lock. */
  readonly beganLock?: boolean;
}

/** One attempt's place in one counter. It is reserved, and then kept as a failure or given back. */
export class Place {
  readonly rule: Rule;
  /** The counter as this attempt last saw it. */
  lastSeen: Item = {};
  isHeld = false;

  constructor(
    private readonly counter: RuleCounter,
    private readonly ticket: string,
    /** When the attempt began. */
    private readonly atMs: number,
  ) {
    this.rule = counter.rule;
  }

  /** Whether the counter was closed when this instance last saw it, and would be still. */
  seemsClosed(visit: Visit): boolean {
    return this.#isClosed(visit.known(this.counter));
  }

  /** Judges the counter without a write. */
  async look(visit: Visit): Promise<Verdict> {
    this.lastSeen = visit.recent(this.counter) ?? (await visit.read(this.counter));
    return this.#judge(this.lastSeen);
  }

  /** `'open'` means that the place is held. Usually that takes one write, made without looking first. */
  async reserve(visit: Visit): Promise<Verdict> {
    const { counter, ticket, rule, atMs } = this;
    const known = visit.known(counter);
    // A write that fails is billed as a write, so a lock that is probably still there is checked with a read.
    const first = this.#isClosed(known) ? (visit.recent(counter) ?? (await visit.read(counter))) : {};
    const entry = { ticket, client: counter.client, dropReceipts: oldReceipts(known) };
    const { isGranted, item } = await visit.claim(counter, first, (seen, receipt) =>
      this.#judge(seen).state === 'open' ? reservation(seen, rule, { ...entry, receipt }, atMs) : undefined,
    );
    this.lastSeen = item;
    this.isHeld = isGranted;
    if (isGranted) return { state: 'open' };
    const verdict = this.#judge(item);
    return verdict.state === 'open' ? { state: 'busy' } : verdict;
  }

  /** Gives the place back, for an attempt that does not go ahead. */
  async withdraw(visit: Visit): Promise<void> {
    if (this.isHeld) await visit.withdraw(this.counter);
    this.isHeld = false;
  }

  /** The ticket is already stored, so only the failure that fills the counter has a lock to write. */
  async keep(visit: Visit, nowMs: number): Promise<Settled> {
    const { counter, rule } = this;
    const item = this.lastSeen;
    if (!isFull(item, rule, nowMs)) {
      await this.#tidy(visit, item, nowMs);
      return this.#stillOpen(item, nowMs);
    }
    const { applied, item: after } = await visit.write(counter, lock(item, rule, nowMs));
    const lockedUntilMs = writtenLockEndMs(after) ?? 0;
    if (lockedUntilMs <= nowMs) return this.#stillOpen(after, nowMs);
    return { failuresLeft: 0, lockedUntilMs, beganLock: applied };
  }

  /** Gives the place back, for an attempt that is not to count. */
  release(visit: Visit): Promise<Settled> {
    return this.#release(visit, { tickets: [this.ticket], forgetStrikes: false });
  }

  /**
   * Gives the place back after a success. That may also clear the earlier failures, but not a guess made since the
   * reservation, nor one under another spelling of the name, which may be another account.
   */
  succeed(visit: Visit, signIn?: string): Promise<Settled> {
    if (!this.rule.clearOnSuccess)
      return this.#release(visit, { tickets: [this.ticket], forgetStrikes: false, signIn });
    const all = ticketsIn(this.lastSeen);
    const spelling = spellingOf(this.ticket);
    const tickets = all.filter((ticket) => spellingOf(ticket) === spelling);
    const forgetStrikes = spelling === undefined && tickets.length === all.length;
    return this.#release(visit, { tickets, forgetStrikes, signIn });
  }

  /** Judges the counter without taking a place. A success still clears the earlier failures. */
  async passBy(visit: Visit, isSuccess: boolean): Promise<Verdict> {
    this.lastSeen = await visit.read(this.counter);
    const verdict = this.#judge(this.lastSeen);
    if (isSuccess && this.rule.clearOnSuccess && verdict.state === 'open') await this.succeed(visit);
    return verdict;
  }

  /** Records a success without taking a place. */
  async remember(visit: Visit, signIn: string): Promise<void> {
    const { counter, rule, atMs } = this;
    const { item } = await visit.write(counter, remembering(rule, signIn, counter.client, atMs));
    await this.#tidy(visit, item, atMs);
  }

  /** The failures that a success would clear. */
  earlierFailures(): number {
    if (!this.rule.clearOnSuccess) return 0;
    return without(ticketsInWindow(this.lastSeen, this.rule, this.atMs), [this.ticket]).length;
  }

  async #release(visit: Visit, what: Pick<Release, 'tickets' | 'forgetStrikes' | 'signIn'>): Promise<Settled> {
    const { counter, lastSeen } = this;
    const ticket = what.tickets.includes(this.ticket) ? this.ticket : what.tickets[0];
    if (ticket) await visit.release(counter, { kind: 'release', ticket, ...what, dropReceipts: oldReceipts(lastSeen) });
    return this.#stillOpen({ tokens: without(ticketsIn(lastSeen), what.tickets) }, this.atMs);
  }

  async #tidy(visit: Visit, item: Item, nowMs: number): Promise<void> {
    // Where a sign-in is recorded, old failures still count against it, and only a restart may drop them.
    const dropTickets = item.signIn ? [] : without(ticketsIn(item), ticketsInWindow(item, this.rule, nowMs));
    const dropReceipts = oldReceipts(item);
    if (Math.max(dropTickets.length, dropReceipts.length) < MAX_CLUTTER) return;
    await visit.write(this.counter, { kind: 'tidy', dropTickets, dropReceipts, dropSlices: [] });
  }

  #stillOpen(item: Item, nowMs: number): Settled {
    return { failuresLeft: this.rule.maxFailures - ticketsInWindow(item, this.rule, nowMs).length };
  }

  #isClosed(item: Item): boolean {
    return ['locked', 'revoked'].includes(this.#judge(item).state);
  }

  #judge(item: Item): Verdict {
    return judge(item, this.rule, this.atMs);
  }
}
