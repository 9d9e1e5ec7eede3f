// A slot is a ticket in a set, as a lockout's attempt is. Here the ticket's time is when it stops counting.
import { DAY_MS, toWaitSeconds } from '../base/duration.js';
import { type Reason, refusal } from '../base/refusal.js';
import { reasonFor, type StoreCalls } from '../counters/calls/store-calls.js';
import { newTicket, timeOf } from '../counters/tickets/ticket.js';
import { type AdditionPlan, TicketSet } from '../counters/tickets/ticket-set.js';
import type { CounterName } from '../identity/keys.js';
import { type Context, isEnforced, reportDecision } from '../limiter/context.js';
import { type Item, secondAfter } from '../store/item.js';
import { ticketsIn } from '../store/tickets.js';
import type { Caller } from './callers.js';
import type { PendingTake } from './pending-take.js';
import type { QuotaStatus, SlotDecision } from './status.js';

/** Nobody knows when a holder will finish, so a refused caller is told to ask again after this long. */
const RETRY_AFTER_MS = 1000;

export interface Cap {
  readonly limit: number;
  readonly maxHoldMs: number;
  readonly mode: 'enforce' | 'shadow';
}

export interface SlotRequest extends Caller {
  readonly calls: StoreCalls;
  readonly counter: CounterName;
  readonly cap: Cap;
}

/** One take from a concurrency limiter, from its decision to its release. */
export class SlotTake implements PendingTake<SlotDecision> {
  readonly #nowMs: number;
  readonly #slots: TicketSet;
  /** The set as this take last saw it. */
  #item: Item = {};
  #wasFull = false;
  #released: Promise<void> | undefined;

  constructor(
    private readonly context: Context,
    private readonly request: SlotRequest,
  ) {
    const { calls, counter, cap } = request;
    this.#nowMs = context.now();
    const name = { ...counter, holds: 'slots', capacity: cap.limit } as const;
    this.#slots = new TicketSet(calls, name, newTicket(this.#nowMs + cap.maxHoldMs, calls.newId()));
  }

  /** After the takes that are known to refuse, and before all others. */
  order(): number {
    return this.request.denial ? 0 : 1;
  }

  hasAmpleRoom(): boolean {
    const { cap, denial, isCounted } = this.request;
    if (!isCounted || cap.limit === Number.POSITIVE_INFINITY) return !denial;
    const lastSeen = this.#slots.recent(Number.POSITIVE_INFINITY);
    return lastSeen !== undefined && heldIn(lastSeen, this.#nowMs).length < cap.limit / 2;
  }

  take(): Promise<SlotDecision> {
    return this.#decide(() => this.#reserve());
  }

  preview(): Promise<SlotDecision> {
    // A slot's wait is the shortest that there is, so it cannot change another limiter's refusal.
    return this.#decide(async () => true);
  }

  undo(): Promise<void> {
    return this.#slots.withdraw();
  }

  async finish(decision: SlotDecision): Promise<void> {
    const { name, report } = this.context;
    const { calls, counter, cap } = this.request;
    const hashes = { key: counter.key()?.partition };
    if (this.#wasFull && cap.mode === 'shadow') report({ type: 'would-refuse', rule: name, reason: 'busy', ...hashes });
    reportDecision(report, calls, hashes, decision.allowed ? undefined : decision);
  }

  async #decide(hasRoom: () => Promise<boolean>): Promise<SlotDecision> {
    const { calls, cap, denial, isCounted } = this.request;
    let reason: Reason | undefined;
    try {
      const hasCap = isCounted && cap.limit !== Number.POSITIVE_INFINITY;
      this.#wasFull = hasCap && (cap.limit === 0 || !(await hasRoom()));
      reason = this.#wasFull ? 'busy' : undefined;
    } catch (error) {
      reason = reasonFor(error);
    }
    const status = slotStatus(this.#item, cap, this.#nowMs, isEnforced(calls, cap.mode, isCounted));
    const refused = denial ?? (status.enforced && reason ? refusal(reason, this.context.name) : undefined);
    if (refused) return { ...status, ...refused };
    return { allowed: true, ...status, release: () => (this.#released ??= this.#release()) };
  }

  async #reserve(): Promise<boolean> {
    const slots = this.#slots;
    const { cap } = this.request;
    // A release has to be seen at once, so memory refuses nobody. But a read costs less than a write that fails.
    const seemsFull = heldIn(slots.recent() ?? {}, this.#nowMs).length >= cap.limit;
    const start = seemsFull ? await slots.readOrRefuse() : {};
    this.#item = await slots.addOrRefuse(start, planSlot(slots.ticket, cap, this.#nowMs));
    return slots.isHeld;
  }

  async #release(): Promise<void> {
    if (this.#slots.isHeld) await this.#slots.release({ tickets: [this.#slots.ticket], forgetStrikes: false });
  }
}

function planSlot(ticket: string, cap: Cap, nowMs: number): AdditionPlan {
  // With a day to spare, for a slot that was taken under a longer `maxHold`.
  const expiresAtSeconds = secondAfter(nowMs + cap.maxHoldMs + DAY_MS);
  return (item) => {
    const held = heldIn(item, nowMs);
    if (held.length >= cap.limit) return undefined;
    if (ticketsIn(item).length < cap.limit) {
      return { kind: 'reserve', ticket, expiresAtSeconds, capacity: cap.limit, nowSeconds: secondAfter(nowMs) };
    }
    // Only the slots of crashed holders are in the way.
    return { kind: 'restart', ticket, expiresAtSeconds, expected: { tokens: item.tokens }, kept: held };
  };
}

function heldIn(item: Item, nowMs: number): string[] {
  return ticketsIn(item).filter((ticket) => timeOf(ticket) > nowMs);
}

export function slotStatus(item: Item, { limit, maxHoldMs }: Cap, nowMs: number, enforced: boolean): QuotaStatus {
  const used = heldIn(item, nowMs).length;
  return {
    limit,
    windowSeconds: toWaitSeconds(maxHoldMs),
    used,
    remaining: Math.max(0, limit - used),
    resetSeconds: toWaitSeconds(RETRY_AFTER_MS),
    resetAtMs: nowMs + RETRY_AFTER_MS,
    enforced,
  };
}
