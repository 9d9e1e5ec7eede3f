import * as v from 'valibot';
import type { LimiterEvent, OnStoreError } from '../base/events.js';
import { callback, label, must, oneOf, wholeNumber, withMethod } from '../base/validate.js';
import type { Secret } from '../identity/secret-source.js';
import { MIN_PLAIN_LENGTH } from '../identity/secret-text.js';
import type { LivePolicy, PolicyReader } from '../policy/live.js';
import type { Store } from '../store/contract.js';

export interface LimiterOptions {
  /** Keeps this limiter's counters apart from others in the same table. */
  readonly name: string;
  readonly store: Store;
  /** At least 32 random characters, or a result of `rotateSecret`. A function is asked again every five minutes. */
  readonly secret: Secret;
  /** Epoch milliseconds. Default `Date.now`. */
  readonly now?: () => number;
  /** Default: one JSON log line for each event above the debug level. */
  readonly onEvent?: (event: LimiterEvent) => void;
  /** What decides while the store is down. Default `'fallback'`: this instance's memory. */
  readonly onStoreError?: OnStoreError;
  /** IPv6 addresses that share this many leading bits are one client. Default 56. */
  readonly ipv6Prefix?: number;
  /** Lets operators override thresholds without a deploy. Default: none. */
  readonly policy?: LivePolicy;
}

export const limiterFields = {
  name: label,
  store: withMethod<Store>('write', 'give dynamoStore({ tableName }) or memoryStore()'),
  secret: must<Secret>(
    (value) => (typeof value === 'string' && value.length >= MIN_PLAIN_LENGTH) || typeof value === 'function',
    'give a random string of at least 32 characters, or an async function that fetches one',
  ),
  now: v.optional(callback<() => number>('give a function that returns epoch milliseconds')),
  onEvent: v.optional(callback<(event: LimiterEvent) => void>('give a function that takes an event')),
  onStoreError: v.optional(oneOf(['fallback', 'allow', 'deny'])),
  ipv6Prefix: v.optional(wholeNumber(1, 128)),
  policy: v.optional(withMethod<PolicyReader>('follow', 'give livePolicy()')),
} satisfies Record<keyof LimiterOptions, unknown>;

/** The options after checking. */
export type CheckedOptions = Omit<LimiterOptions, 'policy'> & { readonly policy?: PolicyReader };
