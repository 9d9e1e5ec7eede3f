import type { Report } from '../base/events.js';
import { type Reason, type Refusal, refusal } from '../base/refusal.js';
import { reportDecision } from '../limiter/set-up.js';
import type { Item } from '../store/contract.js';
import { reasonFor } from '../store/resilient/visit.js';
import type { QuotaCounter, Spent } from './counting.js';
import type { Lease } from './lease.js';
import { roomIn } from './slices.js';
import { type RateDecision, statusOf } from './status.js';

/** One limiter's part in a decision that several may share. */
export interface Charge {
  /** Charges are tried in this order, so that a doomed burst does not fill a daily quota even for a moment. */
  order(): number;
  apply(): Promise<RateDecision>;
  /** Finds out whether it would refuse, and spends nothing. */
  preview?(): Promise<RateDecision>;
  refund(): Promise<unknown>;
  /** Reports the decision as it stands. */
  close?(): void;
}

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

export function createCharge(
  { limiter, counter, lease, cost, denial, isCounted }: RateRequest,
  report: Report,
): Charge {
  const { quota, visit, now } = counter;
  const fitsIn = (item: Item): boolean =>
    cost <= (lease?.unitsAt(now()) ?? 0) + Math.max(0, roomIn(item, quota, now()));
  let spent: Spent | undefined;
  let reason: Reason | undefined;
  let refused: Refusal | undefined;

  async function spend(): Promise<Item> {
    spent = await (lease?.spend(counter, cost) ?? counter.spend(cost));
    if (spent.units === 0) reason = 'rate';
    return spent.item;
  }

  async function look(): Promise<Item> {
    const item = await counter.look();
    if (!fitsIn(item)) reason = 'rate';
    return item;
  }

  async function decide(ask: () => Promise<Item>): Promise<RateDecision> {
    let item = visit.known(counter);
    try {
      if (isCounted) item = await ask();
    } catch (error) {
      const cause = reasonFor(error);
      if (cost > 0) reason = cause;
    }
    const enforced = isCounted && quota.mode === 'enforce' && !visit.isWaived;
    const status = statusOf(item, quota, now(), enforced, lease?.unitsAt(now()), reason === 'rate' ? cost : undefined);
    const waitMs = reason === 'rate' ? status.resetSeconds * 1000 : undefined;
    refused = denial ?? (enforced && reason ? refusal(reason, limiter, waitMs) : undefined);
    return refused ? { ...status, ...refused } : { allowed: true, ...status };
  }

  return {
    order: () => (denial || !fitsIn(visit.recent(counter) ?? {}) ? 0 : quota.windowMs),
    apply: () => decide(cost > 0 ? spend : look),
    preview: () => decide(look),
    async refund() {
      const { slice = 0, units = 0 } = spent ?? {};
      if (units > 0) await (lease?.refund(counter, slice, units) ?? counter.giveBack(slice, units));
    },
    close() {
      const hashes = { key: counter.key?.partition };
      if (reason === 'rate' && quota.mode === 'shadow')
        report({ type: 'would-refuse', rule: limiter, reason, ...hashes });
      reportDecision(report, visit, hashes, refused);
    },
  };
}
