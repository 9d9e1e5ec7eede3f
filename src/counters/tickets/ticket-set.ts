import { without } from '../../base/lists.js';
import { applyChange } from '../../store/changes.js';
import type { Change, Item, WriteResult } from '../../store/contract.js';
import type { Planned } from '../../store/receipts.js';
import { type Release, type Reserve, type Restart, ticketsIn, type WithdrawTickets } from '../../store/tickets.js';
import { PendingRemoval } from '../calls/pending-write.js';
import type { Ask, StoreCalls } from '../calls/store-calls.js';
import { Claim, type ClaimPlan, isThrottle } from '../claim.js';
import { StoredItem } from '../stored-item.js';
import { isNearlyEmpty, readInMemory, type TicketSetName, updateOwnTickets, writeInMemory } from './in-memory.js';
import { timeOf } from './ticket.js';

/** Old tickets and receipts are removed once there are this many, which keeps an item small. */
const MAX_CLUTTER = 16;

type Addition = Reserve | Restart;

/** Returns the write that adds the ticket to this item, or undefined if the item has no room. */
export type AdditionPlan = (item: Item) => Planned<Addition> | undefined;

/** One request's use of a set of tickets. The request adds its ticket, and later leaves it there or takes it out. */
export class TicketSet extends StoredItem<TicketSetName> {
  readonly #claim: Claim<Addition>;
  /** Where this request's ticket is. It is `'uncounted'` if an outage let the request through under `'allow'`. */
  #place: 'nowhere' | 'store' | 'memory' | 'uncounted' = 'nowhere';

  constructor(
    calls: StoreCalls,
    name: TicketSetName,
    readonly ticket: string,
  ) {
    super(calls, name);
    this.#claim = new Claim(calls, name);
  }

  /** Whether the set gave this request room. */
  get isHeld(): boolean {
    return this.#place !== 'nowhere';
  }

  /** False if the request got its room without any limit being applied. */
  get isEnforced(): boolean {
    return this.#place !== 'uncounted';
  }

  /**
   * Adds the ticket if there is room, and returns the item as it then stands. `start` is the item to plan the first
   * write from. Throws an error for `reasonFor` if the request has to be refused, and then leaves nothing behind.
   */
  addOrRefuse(start: Item, plan: AdditionPlan): Promise<Item> {
    return this.#add(this.calls.askOrRefuse, start, plan);
  }

  /** The same for a ticket that cannot change the decision. Never throws. */
  add(start: Item, plan: AdditionPlan): Promise<Item> {
    return this.#add(this.calls.ask, start, plan);
  }

  /** Takes the ticket out again, for a request that does not go ahead. Never throws. */
  async withdraw(): Promise<void> {
    if (!this.isHeld) return;
    const isStored = this.#place === 'store';
    this.#place = 'nowhere';
    const withdrawal = this.#withdrawal([this.ticket]);
    const wasAnswered = (isStored || this.#claim.isInDoubt) && (await this.#deliver(withdrawal));
    if (!wasAnswered || !isStored) this.writeInMemory(withdrawal);
    this.#disown([this.ticket]);
  }

  /** Takes out this request's ticket, or others, with any lock that they caused. Never throws. */
  async release(what: Pick<Release, 'tickets' | 'forgetStrikes' | 'signIn'>): Promise<void> {
    const ticket = what.tickets.includes(this.ticket) ? this.ticket : what.tickets[0];
    if (!ticket) return;
    const release: Release = { kind: 'release', ticket, ...what, dropReceipts: this.#oldReceipts(this.known()) };
    if (this.#place === 'store' || this.#place === 'nowhere') {
      if (!(await this.#deliver(release))) this.writeInMemory(release);
    } else {
      // A release needs its ticket to be in the store. A withdrawal works whether or not the ticket ever arrives.
      if (this.#claim.isInDoubt || what.tickets.length > 1) await this.#deliver(this.#withdrawal(what.tickets));
      this.writeInMemory(release);
    }
    // A success that clears the set also clears the failures of an earlier outage.
    if (what.forgetStrikes) updateOwnTickets(this.calls.instance.mirror, this.name, () => []);
    else this.#disown(what.tickets);
  }

  /** Drops `oldTickets` and the old receipts from `item`, if there are enough of them to be worth a write. */
  async tidy(item: Item, oldTickets: readonly string[]): Promise<void> {
    const dropReceipts = this.#oldReceipts(item);
    if (Math.max(oldTickets.length, dropReceipts.length) < MAX_CLUTTER) return;
    const change = { kind: 'tidyTickets', dropTickets: oldTickets, dropReceipts } as const;
    if (this.recent()) await this.write(change);
    else this.writeInMemory(change);
  }

  protected override fromMemory(): Item {
    return readInMemory(this.calls.instance.mirror, this.name);
  }

  protected override writeInMemory(change: Change): WriteResult {
    return writeInMemory(this.calls.instance.mirror, this.name, change);
  }

  async #add(ask: Ask, start: Item, plan: AdditionPlan): Promise<Item> {
    const planWrite: ClaimPlan<Addition> = (item, { receipt, dropReceipts }) => {
      const addition = plan(item);
      return addition && { receipt, dropReceipts, ...addition };
    };
    try {
      const result = await this.#claim.make(ask, start, planWrite, (item) => ticketsIn(item).includes(this.ticket));
      if (!result) return this.#addInMemory(plan);
      if (result.outcome === 'granted') this.#holdInStore();
      return result.item;
    } catch (error) {
      if (!isThrottle(error)) throw error;
      return await this.#addOnThrottledTable(plan, error);
    } finally {
      if (!this.isHeld && this.#claim.isInDoubt) await this.#claim.withdrawBeforeReply(this.#withdrawal([this.ticket]));
    }
  }

  #holdInStore(): void {
    const { mirror, now } = this.calls.instance;
    this.#place = 'store';
    if (this.name.holds !== 'slots') return;
    // A slot's time is when it stops counting.
    updateOwnTickets(mirror, this.name, (own) => [...own.filter((slot) => timeOf(slot) > now()), this.ticket]);
  }

  #addInMemory(plan: AdditionPlan): Item {
    const { isFailingOpen } = this.calls;
    const item = isFailingOpen ? {} : this.fromMemory();
    const addition = plan(item);
    if (!addition) return item;
    const change = { ...addition, receipt: this.#claim.receipt, dropReceipts: [] };
    this.#place = isFailingOpen ? 'uncounted' : 'memory';
    return isFailingOpen ? (applyChange(item, change) ?? item) : this.writeInMemory(change).item;
  }

  /** A throttled table can still be read. A set that is nearly empty gives room, and any other is busy. */
  async #addOnThrottledTable(plan: AdditionPlan, throttle: unknown): Promise<Item> {
    const { mirror, outbox, now } = this.calls.instance;
    await this.readOrRefuse();
    if (!plan(this.fromMemory())) return this.fromMemory();
    if (outbox.has(this.name.id) || !isNearlyEmpty(mirror, this.name, now())) throw throttle;
    this.calls.degraded = true;
    return this.#addInMemory(plan);
  }

  /** Returns whether the store answered. */
  async #deliver(change: Release | WithdrawTickets): Promise<boolean> {
    const write = this.calls.instance.outbox.add(new PendingRemoval(this.name, change));
    return (await this.calls.deliver(write)) !== undefined;
  }

  #disown(tickets: readonly string[]): void {
    if (this.name.holds !== 'slots') return;
    updateOwnTickets(this.calls.instance.mirror, this.name, (own) => without(own, tickets));
  }

  #withdrawal(tickets: readonly string[]): WithdrawTickets {
    const { receipt, writes } = this.#claim;
    const dropReceipts = without(this.#oldReceipts(this.known()), [receipt]);
    return {
      kind: 'withdrawTickets',
      tickets,
      receipt,
      dropReceipts,
      expiresAtSeconds: writes[0]?.expiresAtSeconds ?? 0,
    };
  }

  #oldReceipts(item: Item): string[] {
    return this.calls.instance.unanswered.droppableIn(item);
  }
}
