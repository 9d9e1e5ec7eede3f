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
  readonly by: 'resource+ip' | 'ip' | 'resource' | 'site' | 'device';
  readonly retryAfterSeconds: number;
}

/** With the type, this is all that a replay needs. */
interface Settled extends Hashes {
  readonly startedAtMs: number;
  /** A hash of the trusted device, if the attempt counted against one. */
  readonly device?: string;
}

interface Trouble {
  readonly message: string;
}

export type WarningCode =
  | 'UNKNOWN_OPTION'
  | 'NO_ENFORCED_RULE'
  | 'NO_GUESS'
  | 'ROUTE_HIDDEN'
  | 'ROUTE_NEVER_MATCHES'
  | 'NO_USER'
  | 'NO_STATUS'
  | 'RESETS_AT_MOVES'
  | 'SHARED_ADDRESS'
  | 'FORGEABLE_ADDRESS'
  | 'ONE_COOKIE'
  | 'BAD_CALLBACK_RESULT';

interface Details {
  allowed: Decided;
  refused: Decided & { readonly rule: string; readonly reason: Reason; readonly retryAfterSeconds: number };
  'would-refuse': Hashes & { readonly rule: string; readonly reason: Reason };
  locked: Tripped;
  /** A rule in shadow, challenge or ration mode reached its threshold. */
  tripped: Tripped;
  /** `repeated` says that the guess was one of the account's last three wrong ones. */
  failed: Settled & { readonly repeated?: true };
  /** `stranger` says that it came from neither a trusted device nor a familiar address. */
  succeeded: Settled & { readonly earlierFailures: number; readonly stranger: boolean };
  unlocked: Hashes & { readonly cleared: number; readonly revokedDevices: boolean };
  degraded: Trouble & { readonly onStoreError: OnStoreError };
  recovered: Trouble;
  contended: Trouble;
  'cleanup-failed': Trouble;
  'unknown-address': Trouble;
  'captcha-failed': Trouble;
  'policy-failed': Trouble;
  /** The secret could not be fetched again. The last one still works. */
  'refresh-failed': Trouble;
  /** The secret was replaced by a damaged or an unrelated one. */
  'bad-secret': Trouble;
  /** Only the login stack sends mail. `cause` is the error's name. */
  'mail-failed': Trouble & { readonly cause: string };
  /** Something that is allowed, and probably not meant. Each is reported once. */
  misconfigured: Trouble & { readonly code: WarningCode };
  /** A function given to a guard threw. */
  'callback-failed': Trouble & { readonly callback: string };
  'policy-changed': { readonly version: number };
}

export type Level = 'debug' | 'info' | 'warn' | 'error';

export type EventBody = { [Type in keyof Details]: { readonly type: Type } & Details[Type] }[keyof Details];

/** Later releases may add types, so ignore the ones that you do not know. */
export type LimiterEvent = EventBody & { readonly limiter: string; readonly level: Level };

/** Returns false for an event that was held back as a repeat. */
export type Report = (event: EventBody) => boolean;
