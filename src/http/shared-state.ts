import type { NamedQuota, Part, Take } from '../rate/take-all.js';
import type { Reply } from './outcome.js';

export interface MeteredTake extends Take {
  readonly finalCost?: (reply: Reply) => Promise<number | undefined>;
}

export interface Charged {
  readonly take: MeteredTake;
  readonly part: Part;
  readonly guard: object;
}

/** What the guards around one request have done so far. */
export interface SharedState {
  charged: readonly Charged[];
  /** By limiter, for the RateLimit headers. */
  readonly quotas: Map<string, NamedQuota>;
  /** The lockout guards that have begun an attempt. */
  readonly lockoutGuards: Set<object>;
  /** The status with which a guard stopped the request. */
  stoppedWith?: number;
}

// It is kept on an object of the request's, because the guards may come from two copies of this package.
export const SHARED_STATE: unique symbol = Symbol.for('lambda-limiter.shared-state');

export function newSharedState(): SharedState {
  return { charged: [], quotas: new Map(), lockoutGuards: new Set() };
}

/** `scope` lives as long as the request, and is the same object for all the guards around it. */
export function sharedStateOf(scope: object, create: () => SharedState = newSharedState): SharedState {
  if (!(SHARED_STATE in scope)) Reflect.set(scope, SHARED_STATE, create());
  return Reflect.get(scope, SHARED_STATE);
}

/** Guards in another app find the state on the Request. It is there only for now, since a Request may be served again. */
export async function whileSharing<T>(request: object, shared: SharedState, run: () => T | Promise<T>): Promise<T> {
  if (SHARED_STATE in request) return run();
  Reflect.set(request, SHARED_STATE, shared);
  try {
    return await run();
  } finally {
    Reflect.deleteProperty(request, SHARED_STATE);
  }
}
