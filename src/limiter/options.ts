import * as v from 'valibot';
import type { LimiterEvent } from '../base/events.js';
import { callback, label, must, oneOf, type Schema, wholeNumber, withMethod } from '../base/validate.js';
import type { LivePolicy } from '../policy/live.js';
import type { Store } from '../store/contract.js';

export type Secret = string | (() => Promise<string>);

export interface LimiterOptions {
  /** Keeps this limiter's counters apart from others in the same table. */
  readonly name: string;
  readonly store: Store;
  /** The HMAC key, of at least 32 characters. A function is called until it succeeds once. */
  readonly secret: Secret;
  /** Epoch milliseconds. Default `Date.now`. */
  readonly now?: () => number;
  /** Default: one JSON log line for each event above the debug level. */
  readonly onEvent?: (event: LimiterEvent) => void;
  /** What decides while the store is down. Default `'fallback'`: this instance's memory. */
  readonly onStoreError?: 'fallback' | 'allow' | 'deny';
  /** IPv6 addresses that share this many leading bits are one client. Default 56. */
  readonly ipv6Prefix?: number;
  /** Lets operators override thresholds without a deploy. Default: none. */
  readonly policy?: LivePolicy;
}

export function isUsableSecret(value: unknown): value is string {
  return typeof value === 'string' && value.length >= 32;
}

export const limiterFields: { readonly [Name in keyof LimiterOptions]-?: Schema<LimiterOptions[Name]> } = {
  name: label,
  store: withMethod('write', 'give dynamoStore({ tableName }) or memoryStore()'),
  secret: must(
    (value) => isUsableSecret(value) || typeof value === 'function',
    'give a random string of at least 32 characters, or an async function that fetches one',
  ),
  now: v.optional(callback<() => number>('give a function that returns epoch milliseconds')),
  onEvent: v.optional(callback<() => void>('give a function that takes an event')),
  onStoreError: v.optional(oneOf(['fallback', 'allow', 'deny'])),
  ipv6Prefix: v.optional(wholeNumber(1, 128)),
  policy: v.optional(withMethod<LivePolicy>('refresh', 'give livePolicy()')),
};
