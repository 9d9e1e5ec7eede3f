import type { Reason } from './refusal.js';

export type OnStoreError = 'fallback' | 'allow' | 'deny';

/** Keyed hashes, never names or addresses. Absent while the secret cannot be fetched. */
export interface Hashes {
  /** The resource, or a rate limiter's key. */
  readonly key?: string;
  /** The client's address. */
  readonly client?: string;
}

interface Decided extends Hashes {
  /** The store did not take part in this decision. */
  readonly degraded: boolean;
  /** Time spent waiting for the store. Absent if it was not asked. */
  readonly storeMs?: number;
}

interface Tripped extends Hashes {
  readonly rule: string;
  readonly by: 'resource+ip' | 'ip' | 'resource' | 'device';
  readonly retryAfterSeconds: number;
}

interface Trouble {
  readonly message: string;
}

interface Details {
  allowed: Decided;
  refused: Decided & { readonly rule: string; readonly reason: Reason; readonly retryAfterSeconds: number };
  'would-refuse': Hashes & { readonly rule: string; readonly reason: Reason };
  locked: Tripped;
  /** A rule in shadow or challenge mode reached its threshold. */
  tripped: Tripped;
  succeeded: Hashes & { readonly earlierFailures: number };
  degraded: Trouble & { readonly onStoreError: OnStoreError };
  recovered: Trouble;
  contended: Trouble;
  'cleanup-failed': Trouble;
  'unknown-address': Trouble;
  'captcha-failed': Trouble;
  'policy-failed': Trouble;
  'policy-changed': { readonly version: number };
}

export type Level = 'debug' | 'info' | 'warn' | 'error';

export type EventBody = { [Type in keyof Details]: { readonly type: Type } & Details[Type] }[keyof Details];

/** Later releases may add types, so ignore the ones that you do not know. */
export type LimiterEvent = EventBody & { readonly limiter: string; readonly level: Level };
