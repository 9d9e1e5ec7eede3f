import { type Reason, refusal } from '../base/refusal.js';
import { warn } from '../base/reporter.js';
import { check, wholeNumber } from '../base/validate.js';
import { reasonFor, StoreCalls } from '../counters/calls/store-calls.js';
import { currentSlice, inView, roomIn, SLICES_IN_WINDOW } from '../counters/units/slices.js';
import type { Spent, UnitCounter } from '../counters/units/unit-counter.js';
import { type Context, isEnforced, reportDecision } from '../limiter/context.js';
import type { Item } from '../store/contract.js';
import type { Caller } from './callers.js';
import type { Lease } from './lease.js';
import type { PendingTake } from './pending-take.js';
import { MAX_UNITS, type RateLimits } from './quota.js';
import { type QuotaReport, type RateDecision, statusOf } from './status.js';

export interface RateRequest extends Caller {
  readonly counter: UnitCounter;
  readonly mode: RateLimits['mode'];
  readonly lease: Lease | undefined;
  readonly cost: number;
}

/** Room is ample if this share of the limit would be left, and enough for this many more takes. */
const AMPLE_SHARE = 1 / 4;
const AMPLE_TAKES = 3;

const finalCostSchema = wholeNumber(0, MAX_UNITS);

/** One take from a rate limiter, from its decision to its settlement. */
export class RateTake implements PendingTake<RateDecision> {
  /** The counter as this take last saw it. */
  #item: Item = {};
  /** What the counter gave. Absent for a caller who is not counted, and after a refusal. */
  #spent: Spent | undefined;
  /** Why the counter refused. In shadow mode the take is admitted all the same. */
  #reason: Reason | undefined;
  #settled: Promise<QuotaReport> | undefined;

  constructor(
    private readonly context: Context,
    private readonly request: RateRequest,
  ) {}

  /** A take that is known to refuse goes first. Then short windows, so that a burst never fills a daily quota. */
  order(): number {
    const { counter, denial } = this.request;
    return denial || !this.#fitsIn(counter.recent() ?? {}) ? 0 : counter.quota.windowMs;
  }

  hasAmpleRoom(): boolean {
    const { counter, cost, denial, isCounted } = this.request;
    const { quota } = counter;
    if (!isCounted || quota.limit === Number.POSITIVE_INFINITY) return !denial;
    const lastSeen = counter.recent(Number.POSITIVE_INFINITY);
    if (!lastSeen) return false;
    const roomAfterwards = roomIn(lastSeen, quota, counter.now()) - cost * (1 + counter.spendsWaiting());
    return roomAfterwards > Math.max(quota.limit * AMPLE_SHARE, cost * AMPLE_TAKES);
  }

  async take(): Promise<RateDecision> {
    await this.#ask(() => this.#spend());
    return this.#decision();
  }

  async preview(): Promise<RateDecision> {
    await this.#ask(() => this.#look());
    return this.#decision();
  }

  async undo(): Promise<void> {
    const { counter, lease } = this.request;
    const spent = this.#spent;
    this.#spent = undefined;
    if (spent?.units) await (lease ? lease.undo(counter, spent) : counter.undo(spent));
  }

  async finish(decision: RateDecision): Promise<void> {
    const { name, report } = this.context;
    const { counter, mode } = this.request;
    const hashes = { key: counter.name.key()?.partition };
    if (this.#reason === 'rate' && mode === 'shadow')
      report({ type: 'would-refuse', rule: name, reason: 'rate', ...hashes });
    reportDecision(report, counter.calls, hashes, decision.allowed ? undefined : decision);

    // Of the takes that shared a write, the last one looks after the item.
    const isLastOfWrite = this.#spent?.laterUnits === 0;
    if (!isLastOfWrite) return;
    if (counter.quota.endsAtMs && inView(this.#item, counter.quota, counter.now()).length > SLICES_IN_WINDOW) {
      const remedy = "give the same time for all of a caller's period, and not one that is counted from now";
      warn(report, 'RESETS_AT_MOVES', `resetsAt keeps changing for one key, whose item grows with it; ${remedy}.`);
    }
    // Tidying waits until now, because parallel requests that are about to be refused still need their receipts.
    await counter.tidy(this.#item);
  }

  /** Records whether the take fits. `spendOrLook` is run only where the counter has a say, and returns whether it fits. */
  async #ask(spendOrLook: () => Promise<boolean>): Promise<void> {
    const { counter, cost, isCounted } = this.request;
    if (!isCounted) {
      this.#item = counter.known();
      return;
    }
    if (counter.quota.limit === 0) {
      // A suspended caller is refused whatever the store says. So this read, for what they have used, has calls of its own.
      this.#reason = 'rate';
      const reader = counter.under(new StoreCalls(counter.calls.instance));
      this.#item = await reader.lookOrRefuse().catch(() => counter.known());
      return;
    }
    try {
      if (!(await spendOrLook())) this.#reason = 'rate';
    } catch (error) {
      const reason = reasonFor(error);
      this.#item = counter.known();
      // A cost of zero always fits.
      if (cost > 0) this.#reason = reason;
    }
  }

  async #spend(): Promise<boolean> {
    const { counter, lease, cost } = this.request;
    if (cost === 0) {
      // There is nothing to write, but a settlement has to know the slice.
      this.#spent = { units: 0, slice: currentSlice(counter.quota, counter.now()), item: {} };
      return this.#look();
    }
    const spent = await (lease ? lease.spendOrRefuse(counter, cost) : counter.spendOrRefuse(cost));
    this.#item = spent.item;
    if (spent.units > 0) this.#spent = spent;
    return spent.units > 0;
  }

  async #look(): Promise<boolean> {
    this.#item = await this.request.counter.lookOrRefuse();
    return this.#fitsIn(this.#item);
  }

  #decision(): RateDecision {
    const { counter, mode, lease, cost, denial, isCounted } = this.request;
    const nowMs = counter.now();
    const reason = this.#reason;
    const status = statusOf(this.#item, counter.quota, nowMs, {
      enforced: isEnforced(counter.calls, mode, isCounted),
      notYetUsed: (lease?.unitsAt(nowMs) ?? 0) + (this.#spent?.laterUnits ?? 0),
      refusedCost: reason === 'rate' ? Math.max(1, cost) : undefined,
    });
    const waitMs = reason === 'rate' ? status.resetSeconds * 1000 : undefined;
    const refused = denial ?? (status.enforced && reason ? refusal(reason, this.context.name, waitMs) : undefined);
    return refused ? { ...status, ...refused } : { allowed: true, ...status, settle: (cost) => this.#settleOnce(cost) };
  }

  async #settleOnce(cost: number): Promise<QuotaReport> {
    check(finalCostSchema, cost, 'INVALID_COST', ['cost']);
    this.#settled ??= this.#settle(cost);
    return this.#settled;
  }

  async #settle(cost: number): Promise<QuotaReport> {
    const { now, startCalls } = this.context;
    const { mode, lease, isCounted } = this.request;
    const calls = await startCalls();
    const counter = this.request.counter.under(calls);
    // An exempt caller was not charged, and nor was one whom shadow mode would have refused.
    const spent = this.#spent;
    if (spent) lease?.noteSettled(spent, cost);
    const item = spent ? await counter.correct(spent, cost) : counter.known();
    const enforced = isEnforced(calls, mode, isCounted);
    const status = statusOf(item, counter.quota, now(), { enforced, notYetUsed: lease?.unitsAt(now()) });
    return { ...status, degraded: calls.degraded };
  }

  #fitsIn(item: Item): boolean {
    const { counter, lease, cost } = this.request;
    const nowMs = counter.now();
    const room = (lease?.unitsAt(nowMs) ?? 0) + Math.max(0, roomIn(item, counter.quota, nowMs));
    return counter.quota.limit > 0 && cost <= room;
  }
}
