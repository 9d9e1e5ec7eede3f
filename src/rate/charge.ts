import type { Report } from '../base/events.js';
import { type Reason, type Refusal, refusal } from '../base/refusal.js';
import { reportDecision } from '../limiter/set-up.js';
import type { Item } from '../store/contract.js';
import { reasonFor } from '../store/resilient/visit.js';
import type { QuotaCounter, Spent } from './counting.js';
import type { Lease } from './lease.js';
import { roomIn } from './slices.js';
import { type RateDecision, statusOf } from './status.js';

export interface RateRequest {
  readonly limiter: string;
  readonly counter: QuotaCounter;
  readonly lease: Lease | undefined;
  readonly cost: number;
  /** The policy's own refusal, if it has one. */
  readonly denial: Refusal | undefined;
  /** False if it is denied, or exempt. */
  readonly isCounted: boolean;
}

/** What the counter said. `reason` is present if it would refuse. */
interface Answer {
  readonly item: Item;
  readonly reason?: Reason;
}

/** One limiter's part in a decision that several may share. */
export class Charge {
  #spent: Spent | undefined;
  #reason: Reason | undefined;

  constructor(
    private readonly request: RateRequest,
    private readonly report: Report,
  ) {}

  /** Charges are tried in this order, so that a doomed burst does not fill a daily quota even for a moment. */
  order(): number {
    const { counter, denial } = this.request;
    return denial || !this.#fitsIn(counter.recent() ?? {}) ? 0 : counter.quota.windowMs;
  }

  apply(): Promise<RateDecision> {
    return this.#decide(() => (this.request.cost > 0 ? this.#spend() : this.#look()));
  }

  /** Finds out whether it would refuse, and spends nothing. */
  preview(): Promise<RateDecision> {
    return this.#decide(() => this.#look());
  }

  /** Takes the units back, because another limiter refused. */
  async withdraw(): Promise<void> {
    const { counter, lease } = this.request;
    const spent = this.#spent;
    this.#spent = undefined;
    if (spent) await (lease ? lease.takeBack(counter, spent) : counter.withdraw());
  }

  /** Reports this limiter's decision, once it is final. */
  async close(decision: RateDecision): Promise<void> {
    const { limiter, counter } = this.request;
    const hashes = { key: counter.counter.key()?.partition };
    if (this.#reason === 'rate' && counter.quota.mode === 'shadow') {
      this.report({ type: 'would-refuse', rule: limiter, reason: 'rate', ...hashes });
    }
    reportDecision(this.report, counter.visit, hashes, decision.allowed ? undefined : decision);
    // Not earlier: parallel requests that are about to be refused still need their receipts.
    if (this.#spent && !this.#spent.wasLeased) await counter.tidy(this.#spent.item);
  }

  async #decide(ask: () => Promise<Answer>): Promise<RateDecision> {
    const { limiter, counter, lease, cost, denial, isCounted } = this.request;
    const { quota, visit, now } = counter;
    const { item, reason }: Answer = isCounted ? await this.#answerTo(ask) : { item: counter.known() };
    this.#reason = reason;
    const enforced = isCounted && quota.mode === 'enforce' && !visit.isWaived;
    const status = statusOf(item, quota, now(), enforced, lease?.unitsAt(now()), reason === 'rate' ? cost : undefined);
    const waitMs = reason === 'rate' ? status.resetSeconds * 1000 : undefined;
    const refused = denial ?? (enforced && reason ? refusal(reason, limiter, waitMs) : undefined);
    return refused ? { ...status, ...refused } : { allowed: true, ...status };
  }

  async #answerTo(ask: () => Promise<Answer>): Promise<Answer> {
    try {
      return await ask();
    } catch (error) {
      const reason = reasonFor(error);
      const item = this.request.counter.known();
      // A cost of zero always fits.
      return this.request.cost > 0 ? { item, reason } : { item };
    }
  }

  async #spend(): Promise<Answer> {
    const { counter, lease, cost } = this.request;
    const spent = await (lease ? lease.spend(counter, cost) : counter.spend(cost));
    if (spent.units === 0) return { item: spent.item, reason: 'rate' };
    this.#spent = spent;
    return { item: spent.item };
  }

  async #look(): Promise<Answer> {
    const item = await this.request.counter.look();
    return this.#fitsIn(item) ? { item } : { item, reason: 'rate' };
  }

  #fitsIn(item: Item): boolean {
    const { counter, lease, cost } = this.request;
    const nowMs = counter.now();
    return cost <= (lease?.unitsAt(nowMs) ?? 0) + Math.max(0, roomIn(item, counter.quota, nowMs));
  }
}
