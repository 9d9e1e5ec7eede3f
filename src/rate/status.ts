import { toWaitSeconds } from '../base/duration.js';
import type { Refusal } from '../base/refusal.js';
import type { Item } from '../store/contract.js';
import type { Quota } from './quota.js';
import { inView, roomBeside, waitMs, windowLengthMs } from './slices.js';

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

/** The item counts `leased` units as spent, though this instance can use them. `wanted` is a cost that did not fit. */
export function statusOf(
  item: Item,
  quota: Quota,
  nowMs: number,
  enforced: boolean,
  leased: number = 0,
  wanted?: number,
): QuotaStatus {
  const slices = inView(item, quota, nowMs);
  const room = roomBeside(slices, quota);
  const missing = wanted === undefined ? Math.max(1, 1 - room) : wanted - room;
  const untilMs = waitMs(slices, quota, nowMs, missing);
  return {
    limit: quota.limit,
    windowSeconds: toWaitSeconds(windowLengthMs(quota, nowMs)),
    remaining: Math.max(0, Math.min(quota.limit, room + leased)),
    resetSeconds: toWaitSeconds(untilMs),
    resetAtMs: nowMs + untilMs,
    enforced,
  };
}
