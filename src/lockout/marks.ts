// A mark is an item that records when an operator last did something to an account, an address or a pair.
import { DAY_MS } from '../base/duration.js';
import type { CounterName, Keys } from '../identity/keys.js';
import { type Adjust, type Item, secondAfter } from '../store/contract.js';
import { DEVICE_LIFETIME_MS } from './devices.js';

const LIFETIME_MS = {
  /** Earlier failures that an instance still holds from an outage are void. No instance lives for a day. */
  unlocked: DAY_MS,
  /** Earlier device tokens are void. It has to outlive them, on any clock. */
  revoked: DEVICE_LIFETIME_MS + DAY_MS,
} as const;

export type MarkKind = keyof typeof LIFETIME_MS;

/** In a partition of its own, so that clearing the subject's counters leaves it. `clientHash` narrows it to a pair. */
export function markOf(
  keys: Keys,
  subjectHash: string | undefined,
  kind: MarkKind,
  clientHash: string = '',
): CounterName {
  return keys.counter(keys.subject('mark', subjectHash ?? ''), kind, clientHash);
}

/** Zero if there is no mark. The time is kept as the name of a count, which any `Store` can hold. */
export function markedAtMs({ counts = {} }: Item): number {
  return Math.max(0, ...Object.keys(counts).map(Number));
}

/** The new time is always later than the last, even on a clock that lags. */
export function marking(item: Item, kind: MarkKind, nowMs: number): Adjust {
  const atMs = Math.max(nowMs, markedAtMs(item) + 1);
  const dropWindows = Object.keys(item.counts ?? {}).map(Number);
  const expiresAtSeconds = secondAfter(atMs + LIFETIME_MS[kind]);
  return { kind: 'adjust', window: atMs, amount: 1, dropWindows, expiresAtSeconds };
}
