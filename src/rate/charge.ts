import type { Report } from '../base/events.js';
import { type Reason, refusal } from '../base/refusal.js';
import { warn } from '../base/reporter.js';
import { check, wholeNumber } from '../base/validate.js';
import { reportDecision } from '../limiter/set-up.js';
import type { Item } from '../store/contract.js';
import { reasonFor } from '../store/resilient/visit.js';
import type { Standing } from './callers.js';
import type { QuotaCounter, Spent } from './counting.js';
import type { Lease } from './lease.js';
import { MAX_UNITS } from './quota.js';
import type { Share } from './share.js';
import { currentSlice, inView, roomIn, SLICES_IN_WINDOW } from './slices.js';
import { type QuotaReport, type RateDecision, statusOf } from './status.js';

export interface RateRequest extends Standing {
  readonly limiter: string;
  readonly counter: QuotaCounter;
  /** The same counter under a new deadline, for a settlement. Its calls never throw. */
  readonly reopen: () => Promise<QuotaCounter>;
  readonly lease: Lease | undefined;
  readonly cost: number;
}

/** What the counter said. `reason` is present if it would refuse. */
interface Answer {
  readonly item: Item;
  readonly reason?: Reason;
}

const finalCostSchema = wholeNumber(0, MAX_UNITS);

/** One take from a rate limiter, from its decision to its settlement. */
export class Charge implements Share<RateDecision> {
  #spent: Spent | undefined;
  #reason: Reason | undefined;
  #settled: Promise<QuotaReport> | undefined;

  constructor(
    private readonly request: RateRequest,
    private readonly report: Report,
  ) {}

  /** A doomed charge goes first and then the shortest window, so that a burst does not fill a daily quota for a moment. */
  order(): number {
    const { counter, denial } = this.request;
    return denial || !this.#fitsIn(counter.recent() ?? {}) ? 0 : counter.quota.windowMs;
  }

  apply(): Promise<RateDecision> {
    return this.#decide(() => this.#spend());
  }

  preview(): Promise<RateDecision> {
    return this.#decide(() => this.#look());
  }

  async withdraw(): Promise<void> {
    const { counter, lease } = this.request;
    const spent = this.#spent;
    this.#spent = undefined;
    if (spent?.units) await (lease ? lease.takeBack(counter, spent) : counter.withdraw());
  }

  async close(decision: RateDecision): Promise<void> {
    const { limiter, counter } = this.request;
    const { quota } = counter;
    const spent = this.#spent;
    const hashes = { key: counter.counter.key()?.partition };
    if (this.#reason === 'rate' && quota.mode === 'shadow') {
      this.report({ type: 'would-refuse', rule: limiter, reason: 'rate', ...hashes });
    }
    reportDecision(this.report, counter.visit, hashes, decision.allowed ? undefined : decision);
    if (!spent?.units || spent.wasLeased) return;
    if (quota.endsAtMs && inView(spent.item, quota, counter.now()).length > SLICES_IN_WINDOW) {
      const remedy = "give the same time for all of a caller's period, and not one that is counted from now";
      warn(this.report, 'RESETS_AT_MOVES', `resetsAt keeps changing for one key, whose item grows with it; ${remedy}.`);
    }
    // Not earlier: parallel requests that are about to be refused still need their receipts.
    await counter.tidy(spent.item);
  }

  async #decide(ask: () => Promise<Answer>): Promise<RateDecision> {
    const { limiter, counter, lease, cost, denial, isCounted } = this.request;
    const { quota, now } = counter;
    const { item, reason }: Answer = isCounted ? await this.#answerTo(ask) : { item: counter.known() };
    this.#reason = reason;
    const enforced = this.#isEnforcedOn(counter);
    const wanted = reason === 'rate' ? Math.max(1, cost) : undefined;
    const status = statusOf(item, quota, now(), enforced, lease?.unitsAt(now()), wanted);
    const waitMs = reason === 'rate' ? status.resetSeconds * 1000 : undefined;
    const refused = denial ?? (enforced && reason ? refusal(reason, limiter, waitMs) : undefined);
    return refused ? { ...status, ...refused } : { allowed: true, ...status, settle: (cost) => this.#settleOnce(cost) };
  }

  async #answerTo(ask: () => Promise<Answer>): Promise<Answer> {
    const { counter, cost } = this.request;
    // The store has no say about a suspended caller.
    if (counter.quota.limit === 0) return { item: {}, reason: 'rate' };
    try {
      return await ask();
    } catch (error) {
      const reason = reasonFor(error);
      // A cost of zero always fits.
      return cost > 0 ? { item: counter.known(), reason } : { item: counter.known() };
    }
  }

  async #spend(): Promise<Answer> {
    const { counter, lease, cost } = this.request;
    if (cost === 0) {
      // There is nothing to write, but a settlement has to know the slice.
      this.#spent = { units: 0, slice: currentSlice(counter.quota, counter.now()), item: {} };
      return this.#look();
    }
    const spent = await (lease ? lease.spend(counter, cost) : counter.spend(cost));
    if (spent.units === 0) return { item: spent.item, reason: 'rate' };
    this.#spent = spent;
    return { item: spent.item };
  }

  async #look(): Promise<Answer> {
    const item = await this.request.counter.look();
    return this.#fitsIn(item) ? { item } : { item, reason: 'rate' };
  }

  async #settleOnce(cost: number): Promise<QuotaReport> {
    check(finalCostSchema, cost, 'INVALID_COST', ['cost']);
    this.#settled ??= this.#settle(cost);
    return this.#settled;
  }

  async #settle(cost: number): Promise<QuotaReport> {
    const { reopen, lease } = this.request;
    // An exempt caller was not charged, and nor was one whom shadow mode would have refused.
    const spent = this.#spent;
    const counter = await reopen();
    const { quota, visit, now } = counter;
    if (spent) lease?.noteSettled(spent, cost);
    const item = spent ? await counter.correct(spent, cost) : counter.known();
    const status = statusOf(item, quota, now(), this.#isEnforcedOn(counter), lease?.unitsAt(now()));
    return { ...status, degraded: visit.degraded };
  }

  #isEnforcedOn({ quota, visit }: QuotaCounter): boolean {
    return this.request.isCounted && quota.mode === 'enforce' && !visit.isWaived;
  }

  #fitsIn(item: Item): boolean {
    const { counter, lease, cost } = this.request;
    const nowMs = counter.now();
    const room = (lease?.unitsAt(nowMs) ?? 0) + Math.max(0, roomIn(item, counter.quota, nowMs));
    return counter.quota.limit > 0 && cost <= room;
  }
}
