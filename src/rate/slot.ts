// A slot is a ticket in a counter, as a lockout's attempt is. Here the ticket's time is when it stops counting.
import { DAY_MS, toWaitSeconds } from '../base/duration.js';
import type { Report } from '../base/events.js';
import { type Reason, refusal } from '../base/refusal.js';
import { reportDecision } from '../limiter/set-up.js';
import { newTicket, timeOf } from '../lockout/tickets.js';
import { ticketsIn } from '../store/changes.js';
import { type Item, type Reserve, type Restart, secondAfter } from '../store/contract.js';
import { oldReceipts } from '../store/receipts.js';
import { type Counter, reasonFor, type Visit } from '../store/resilient/visit.js';
import type { Standing } from './callers.js';
import type { Share } from './share.js';
import type { QuotaStatus, SlotDecision } from './status.js';

/** Nobody knows when a holder will finish, so a refused caller is told to ask again after this long. */
const RETRY_AFTER_MS = 1000;

export interface Cap {
  readonly limit: number;
  readonly maxHoldMs: number;
  readonly mode: 'enforce' | 'shadow';
}

export interface SlotRequest extends Standing {
  readonly limiter: string;
  readonly counter: Counter;
  readonly cap: Cap;
  readonly visit: Visit;
  readonly nowMs: number;
}

/** One take from a concurrency limiter, from its decision to its release. */
export class Slot implements Share<SlotDecision> {
  readonly #ticket: string;
  /** The counter as this take last saw it. */
  #item: Item = {};
  #isHeld = false;
  #wasFull = false;
  #released: Promise<void> | undefined;

  constructor(
    private readonly request: SlotRequest,
    private readonly report: Report,
  ) {
    this.#ticket = newTicket(request.nowMs + request.cap.maxHoldMs, undefined);
  }

  /** After a charge that is known to be doomed, and before all others. */
  order(): number {
    return this.request.denial ? 0 : 1;
  }

  apply(): Promise<SlotDecision> {
    return this.#decide(() => this.#reserve());
  }

  preview(): Promise<SlotDecision> {
    // Its wait is the shortest that there is, so it cannot change another limiter's refusal.
    return this.#decide(async () => true);
  }

  async withdraw(): Promise<void> {
    if (this.#isHeld) await this.request.visit.withdraw(this.request.counter);
    this.#isHeld = false;
  }

  async close(decision: SlotDecision): Promise<void> {
    const { limiter, counter, cap, visit } = this.request;
    const hashes = { key: counter.key()?.partition };
    if (this.#wasFull && cap.mode === 'shadow') {
      this.report({ type: 'would-refuse', rule: limiter, reason: 'busy', ...hashes });
    }
    reportDecision(this.report, visit, hashes, decision.allowed ? undefined : decision);
  }

  async #decide(hasRoom: () => Promise<boolean>): Promise<SlotDecision> {
    const { limiter, cap, visit, nowMs, denial, isCounted } = this.request;
    let reason: Reason | undefined;
    try {
      const hasCap = isCounted && cap.limit !== Number.POSITIVE_INFINITY;
      this.#wasFull = hasCap && (cap.limit === 0 || !(await hasRoom()));
      reason = this.#wasFull ? 'busy' : undefined;
    } catch (error) {
      reason = reasonFor(error);
    }
    const enforced = isCounted && cap.mode === 'enforce' && !visit.isWaived;
    const status = slotStatus(this.#item, cap, nowMs, enforced);
    const refused = denial ?? (enforced && reason ? refusal(reason, limiter) : undefined);
    if (refused) return { ...status, ...refused };
    return { allowed: true, ...status, release: () => (this.#released ??= this.#release()) };
  }

  async #reserve(): Promise<boolean> {
    const { counter, cap, visit, nowMs } = this.request;
    // A release has to be seen at once, so memory refuses nobody. But a read costs less than a write that fails.
    const seemsFull = heldIn(visit.recent(counter) ?? {}, nowMs).length >= cap.limit;
    const first = seemsFull ? await visit.read(counter) : {};
    const { isGranted, item } = await visit.claim(counter, first, (seen, receipt) => this.#claimOn(seen, receipt));
    this.#item = item;
    this.#isHeld = isGranted;
    return isGranted;
  }

  #claimOn(item: Item, receipt: string): Reserve | Restart | undefined {
    const { counter, cap, visit, nowMs } = this.request;
    const held = heldIn(item, nowMs);
    if (held.length >= cap.limit) return undefined;
    const dropReceipts = oldReceipts(visit.known(counter));
    // With a day to spare, for a slot that was taken under a longer `maxHold`.
    const expiresAtSeconds = secondAfter(nowMs + cap.maxHoldMs + DAY_MS);
    const entry = { ticket: this.#ticket, receipt, dropReceipts, expiresAtSeconds };
    if (ticketsIn(item).length < cap.limit) {
      return { kind: 'reserve', ...entry, capacity: cap.limit, nowSeconds: secondAfter(nowMs) };
    }
    // Only the slots of crashed holders are in the way.
    return { kind: 'restart', ...entry, expected: { tokens: item.tokens }, kept: held };
  }

  async #release(): Promise<void> {
    if (!this.#isHeld) return;
    const { counter, visit } = this.request;
    const ticket = this.#ticket;
    const dropReceipts = oldReceipts(this.#item);
    await visit
      .followUp()
      .release(counter, { kind: 'release', ticket, tickets: [ticket], forgetStrikes: false, dropReceipts });
  }
}

function heldIn(item: Item, nowMs: number): string[] {
  return ticketsIn(item).filter((ticket) => timeOf(ticket) > nowMs);
}

export function slotStatus(item: Item, { limit, maxHoldMs }: Cap, nowMs: number, enforced: boolean): QuotaStatus {
  return {
    limit,
    windowSeconds: toWaitSeconds(maxHoldMs),
    remaining: Math.max(0, limit - heldIn(item, nowMs).length),
    resetSeconds: toWaitSeconds(RETRY_AFTER_MS),
    resetAtMs: nowMs + RETRY_AFTER_MS,
    enforced,
  };
}
