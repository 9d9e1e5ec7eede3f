import { toWaitSeconds } from '../base/duration.js';
import type { Refusal } from '../base/refusal.js';
import { inView, type Quota, roomBeside, waitMs, windowLengthMs } from '../counters/units/slices.js';
import type { Item } from '../store/contract.js';

export interface QuotaStatus {
  readonly limit: number;
  readonly windowSeconds: number;
  /** What counts against the limit now. It can exceed the limit, and is known on an unlimited plan too. */
  readonly used: number;
  readonly remaining: number;
  /** Until more units are free. For a request that was over the limit, until it would pass. */
  readonly resetSeconds: number;
  /** The same moment, in epoch milliseconds. */
  readonly resetAtMs: number;
  /** False in shadow mode, for allow-listed addresses, and while an outage lets everything through. */
  readonly enforced: boolean;
}

export interface Settleable {
  /** Replaces the take's cost by the true one, in the slice of time that it was charged to. The first call counts. */
  settle(cost: number): Promise<QuotaReport>;
}

export interface Releasable {
  /** Frees the slot. It never throws, and a second call does nothing. */
  release(): Promise<void>;
}

export type RateDecision = QuotaStatus & (({ readonly allowed: true } & Settleable) | Refusal);

export type SlotDecision = QuotaStatus & (({ readonly allowed: true } & Releasable) | Refusal);

export interface QuotaReport extends QuotaStatus {
  /** The store did not confirm it, so this may come from the instance's memory. */
  readonly degraded: boolean;
}

interface StatusOptions {
  readonly enforced: boolean;
  /** Units that the item counts, but that are in this instance's lease or went to later requests. */
  readonly notYetUsed?: number;
  /** A cost that did not fit. */
  readonly refusedCost?: number;
}

export function statusOf(item: Item, quota: Quota, nowMs: number, options: StatusOptions): QuotaStatus {
  const { enforced, notYetUsed = 0, refusedCost } = options;
  const slices = inView(item, quota, nowMs);
  const room = roomBeside(slices, quota);
  const stored = slices.reduce((sum, { units }) => sum + units, 0);
  const missing = refusedCost === undefined ? Math.max(1, 1 - room) : refusedCost - room;
  const untilMs = waitMs(slices, quota, nowMs, missing);
  return {
    limit: quota.limit,
    windowSeconds: toWaitSeconds(windowLengthMs(quota, nowMs)),
    used: Math.max(0, stored - notYetUsed),
    remaining: Math.max(0, Math.min(quota.limit, room + notYetUsed)),
    resetSeconds: toWaitSeconds(untilMs),
    resetAtMs: nowMs + untilMs,
    enforced,
  };
}
