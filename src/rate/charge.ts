import type { Report } from '../base/events.js';
import { type Refusal, refusal } from '../base/refusal.js';
import { reportDecision } from '../limiter/set-up.js';
import type { Item } from '../store/contract.js';
import { reasonFor, type Visit } from '../store/resilient/visit.js';
import { giveBack, look, type QuotaCounter, type Spent, spend } from './counting.js';
import type { Leases } from './lease.js';
import { roomIn } from './slices.js';
import { type RateDecision, statusOf } from './status.js';

/** One limiter's part in a decision that several may share. */
export interface Charge {
  /** Charges are tried in this order, so that a doomed burst does not fill a daily quota even for a moment. */
  readonly order: number;
  apply(): Promise<RateDecision>;
  /** Finds out whether it would refuse, and spends nothing. */
  preview(): Promise<RateDecision | undefined>;
  refund(): Promise<unknown>;
  /** Reports the decision as it stands. */
  close(): void;
}

export interface RateRequest {
  readonly limiter: string;
  readonly counter: QuotaCounter;
  readonly cost: number;
  /** The policy's own refusal, if it has one. */
  readonly denial: Refusal | undefined;
  readonly isExempt: boolean;
}

export function createCharge(
  { limiter, counter, cost, denial, isExempt }: RateRequest,
  visit: Visit,
  leases: Leases,
  now: () => number,
  report: Report,
): Charge {
  const { quota } = counter;
  const isLeased = quota.lease > 1;
  const isCounted = !denial && !isExempt;
  const lacksRoom = (item: Item): boolean => cost > leases.unitsHeld(counter) + Math.max(0, roomIn(item, quota, now()));
  let spent: Spent | undefined;
  let reason: Refusal['reason'] | undefined;
  let refused: Refusal | undefined;

  /** `ask` gives the counter's item, and says whether the request fits. */
  async function decide(ask: () => Promise<{ item: Item; fits: boolean }>): Promise<RateDecision> {
    let item = visit.known(counter);
    try {
      const answer = isCounted ? await ask() : { item, fits: true };
      item = answer.item;
      reason = answer.fits ? undefined : 'rate';
    } catch (error) {
      const cause = reasonFor(error);
      reason = cost === 0 ? undefined : cause;
    }
    const enforced = isCounted && quota.mode === 'enforce' && !visit.isWaived;
    const refusedCost = reason === 'rate' ? cost : undefined;
    const status = statusOf(item, quota, now(), { held: leases.unitsHeld(counter), enforced, refusedCost });
    const waitMs = refusedCost && status.resetSeconds * 1000;
    refused = denial ?? (enforced && reason ? refusal(reason, limiter, waitMs) : undefined);
    return refused ? { ...status, ...refused } : { allowed: true, ...status };
  }

  async function take(): Promise<{ item: Item; fits: boolean }> {
    spent = await (isLeased ? leases.take(visit, counter, cost) : spend(visit, counter, cost, cost, now()));
    return { item: spent.item, fits: spent.units > 0 };
  }

  async function preview(): Promise<{ item: Item; fits: boolean }> {
    const item = await look(visit, counter, now());
    return { item, fits: !lacksRoom(item) };
  }

  const recent = visit.recent(counter);
  return {
    order: denial || (recent && lacksRoom(recent)) ? 0 : quota.windowMs,
    apply: () => decide(cost === 0 ? preview : take),
    preview: () => decide(preview),
    async refund() {
      if (spent?.units)
        await (isLeased ? leases.refund(visit, counter, spent) : giveBack(visit, counter, spent, now()));
    },
    close() {
      const hashes = { key: counter.key?.partition };
      if (reason === 'rate' && quota.mode === 'shadow')
        report({ type: 'would-refuse', rule: limiter, reason, ...hashes });
      reportDecision(report, visit, hashes, refused);
    },
  };
}
