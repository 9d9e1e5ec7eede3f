// One item for each account records when its devices were last revoked.
import { DAY_MS } from '../base/duration.js';
import { DEVICE_LIFETIME_MS } from '../identity/keyring.js';
import type { CounterName, Keys } from '../identity/keys.js';
import { type Item, secondAfter } from '../store/item.js';
import type { Revoke } from '../store/records.js';

/** It has to outlive the device tokens that it voids, on any clock. */
const LIFETIME_MS = DEVICE_LIFETIME_MS + DAY_MS;

/** In a partition of its own, so that clearing the account's counters leaves it. */
export function revocationOf(keys: Keys, accountHash: string | undefined): CounterName {
  return keys.counter(keys.subject('mark', accountHash ?? ''), 'revoked', '');
}

/** Zero if the devices were never revoked. Format version 2 has the time as the name of a count. */
export function revokedAt({ revokedAtMs = 0, counts = {} }: Item): number {
  return Math.max(revokedAtMs, ...Object.keys(counts).map(Number));
}

/** The new time is always later than the last, even on a clock that lags. */
export function revoking(item: Item, nowMs: number): Revoke {
  const atMs = Math.max(nowMs, revokedAt(item) + 1);
  return { kind: 'revoke', atMs, expiresAtSeconds: secondAfter(atMs + LIFETIME_MS) };
}
