import { randomUUID } from 'node:crypto';
import { LruMap } from 'toad-cache';
import { createReporter, logEvent, type Report } from '../../base/reporter.js';
import { type Address, clientOf } from '../../identity/address.js';
import { Keyring, type Subject } from '../../identity/keyring.js';
import { SecretKeys } from '../../identity/secret.js';
import type { LimiterOptions } from '../../limiter/options.js';
import type { LivePolicy } from '../../policy/live.js';
import type { ItemKey, Store } from '../contract.js';
import type { CatchUp, Counter } from './counter.js';
import { StoreHealth } from './health.js';
import { Mirror } from './mirror.js';

const DEFAULT_TIMEOUT_MS = 500;

export const UNKNOWN_CLIENT = 'unknown';

/** All that one limiter keeps between decisions. Lockouts and rate limiters run on the same engine. */
export class Engine {
  readonly store: Store;
  readonly now: () => number;
  readonly onStoreError: 'fallback' | 'allow' | 'deny';
  readonly policy: LivePolicy | undefined;
  readonly report: Report;
  readonly secret: SecretKeys;
  readonly health: StoreHealth;
  readonly mirror: Mirror = new Mirror();
  /** Hashes the mirror's ids, which bounds their size. */
  readonly localKeyring: Keyring;
  /** When the store last answered a write, for the keys where that happened most recently. */
  readonly answeredAtTick = new LruMap<number>(256);
  readonly catchUpsInFlight = new Map<string, Promise<void>>();
  readonly #ipv6Prefix: number;
  #hasReportedOutage = false;

  constructor(options: LimiterOptions) {
    this.store = options.store;
    const clock = options.now ?? (() => Date.now());
    this.now = () => Math.floor(clock());
    this.onStoreError = options.onStoreError ?? 'fallback';
    this.policy = options.policy;
    this.report = createReporter(options.name, options.onEvent ?? logEvent, this.now);
    this.secret = new SecretKeys(options.name, options.secret);
    this.health = new StoreHealth(options.store.timeoutMs ?? DEFAULT_TIMEOUT_MS, this.now);
    this.localKeyring = new Keyring(options.name, randomUUID());
    this.#ipv6Prefix = options.ipv6Prefix ?? 56;
  }

  counter(subject: Subject, rule: string, client: string, catchUp: CatchUp): Counter {
    const id = toMirrorId(this.localKeyring.itemKey(subject, rule, client));
    return { id, key: this.secret.keyring?.itemKey(subject, rule, client), catchUp };
  }

  clientOf(address: Address | undefined): string {
    if (address) return clientOf(address, this.#ipv6Prefix);
    const message = "The client's address is unreadable, so it counts as 'unknown'; check the guard's address option.";
    this.report({ type: 'unknown-address', message });
    return UNKNOWN_CLIENT;
  }

  reportOutage(message: string): void {
    if (this.report({ type: 'degraded', message, onStoreError: this.onStoreError })) this.#hasReportedOutage = true;
  }

  reportHealthy(): void {
    if (this.#hasReportedOutage && this.report({ type: 'recovered', message: 'The store answers again.' })) {
      this.#hasReportedOutage = false;
    }
  }
}

export function toMirrorId({ partition, sort }: ItemKey): string {
  // join() gives a flat string; a template would keep each of its parts alive.
  return [partition, sort].join(' ');
}
