import { toWaitSeconds } from '../base/duration.js';
import type { Refusal } from '../base/refusal.js';
import type { Item } from '../store/contract.js';
import type { Quota } from './quota.js';
import { roomIn, waitMs, windowLengthMs } from './slices.js';

export interface QuotaStatus {
  readonly limit: number;
  readonly windowSeconds: number;
  readonly remaining: number;
  /** Until more units are free. For a request that was over the limit, until it would pass. */
  readonly resetSeconds: number;
  /** The same moment, in epoch milliseconds. */
  readonly resetAtMs: number;
  /** False in shadow mode, for allow-listed addresses, and while an outage lets everything through. */
  readonly enforced: boolean;
}

export interface Admission extends QuotaStatus {
  readonly allowed: true;
}

export type RateDecision = Admission | (Refusal & QuotaStatus);

export interface QuotaReport extends QuotaStatus {
  /** The store did not answer, so this comes from the instance's memory. */
  readonly degraded: boolean;
}

interface Standing {
  /** Units in this instance's lease. The item counts them as spent. */
  readonly held: number;
  readonly enforced: boolean;
  /** The cost of a request that did not fit. */
  readonly refusedCost?: number;
}

export function statusOf(
  item: Item,
  quota: Quota,
  nowMs: number,
  { held, enforced, refusedCost }: Standing,
): QuotaStatus {
  const room = roomIn(item, quota, nowMs);
  const untilMs = waitMs(item, quota, nowMs, refusedCost ?? Math.max(0, room) + 1);
  return {
    limit: quota.limit,
    windowSeconds: toWaitSeconds(windowLengthMs(quota, nowMs)),
    remaining: Math.max(0, Math.min(quota.limit, room + held)),
    resetSeconds: toWaitSeconds(untilMs),
    resetAtMs: nowMs + untilMs,
    enforced,
  };
}
