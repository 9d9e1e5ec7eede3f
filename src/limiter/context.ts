import type { Hashes, Report } from '../base/events.js';
import type { Refusal } from '../base/refusal.js';
import { createReporter, logEvent } from '../base/reporter.js';
import { patiently } from '../base/timeout.js';
import { createInstance } from '../counters/calls/instance.js';
import { StoreCalls } from '../counters/calls/store-calls.js';
import { type Address, clientOf, DEFAULT_IPV6_PREFIX, UNKNOWN_CLIENT } from '../identity/address.js';
import type { Keys } from '../identity/keys.js';
import type { Overrides } from '../policy/document.js';
import type { InForce } from '../policy/live.js';
import type { Store } from '../store/contract.js';
import type { CheckedOptions } from './options.js';
import { keepSecret } from './secret-keeper.js';

/** A refresh of the secret may take this share of `timeoutMs`, which leaves a healthy store enough time. */
const REFRESH_SHARE_OF_DEADLINE = 0.75;

/** What every kind of limiter works with. `Limits` are its rules, or its quota. */
export interface Context<Limits = unknown> {
  readonly name: string;
  readonly now: () => number;
  readonly report: Report;
  readonly keys: Keys;
  /** The limits and the address lists under the live policy. */
  readonly inForce: () => InForce<Limits>;
  /** Starts a decision, with the secret and the live policy at hand if they can be had. */
  readonly startCalls: () => Promise<StoreCalls>;
  /** The client that an address counts as. An unreadable address is reported. */
  readonly clientAt: (address: Address | undefined) => string;

  /** For an operator's calls, where an error is better than an answer from memory. */
  readonly store: Store;
  /** Fetches the secret and the policy for an operator's call. Throws if the secret cannot be had. */
  readonly loadPatiently: () => Promise<void>;
  /** Drops what this instance remembers of the counters whose ids begin so. */
  readonly forget: (idPrefix: string) => void;
}

/** `resolve` gives the limiter's limits under a policy's overrides. */
export function createContext<Limits>(
  options: CheckedOptions,
  resolve: (overrides: Overrides) => Limits,
): Context<Limits> {
  const { name, store, now: clock = () => Date.now(), ipv6Prefix = DEFAULT_IPV6_PREFIX } = options;
  const now = (): number => Math.floor(clock());
  const report = createReporter(name, options.onEvent ?? logEvent, now);
  const instance = createInstance(store, options.onStoreError ?? 'fallback', now, report);
  const secret = keepSecret(name, options.secret, now, report, () => instance.mirror.forget(''));
  const { keys } = secret;
  const asCoded: InForce<Limits> = { limits: resolve({}), isAllowed: () => false, refusalFor: () => undefined };
  const inForce =
    options.policy?.follow({ name, resolve, keyring: () => keys.keyring, now, report }) ?? (() => asCoded);

  async function startCalls(): Promise<StoreCalls> {
    const calls = new StoreCalls(instance);
    const needed = secret.check();
    if (needed === 'fetch') await calls.loadSecret(secret.fetch);
    // Before the store's deadline starts, so that a slow refresh cannot look like an outage.
    if (needed === 'refresh') await secret.refresh(instance.health.timeoutMs() * REFRESH_SHARE_OF_DEADLINE);
    const { refresh } = inForce();
    if (refresh) await calls.loadPolicy(refresh);
    return calls;
  }

  function clientAt(address: Address | undefined): string {
    if (address) return clientOf(address, ipv6Prefix);
    const message =
      "The client's address is unreadable, so it counts as 'unknown'. Check the guard's address option, and that no " +
      "earlier middleware has replaced the event by its body, as Powertools' parser does when given an envelope.";
    report({ type: 'unknown-address', message });
    return UNKNOWN_CLIENT;
  }

  async function loadPatiently(): Promise<void> {
    await secret.update(instance.health.timeoutMs());
    await inForce().refresh?.((key) => patiently((signal) => store.read(key, signal)));
  }

  function forget(idPrefix: string): void {
    instance.mirror.forget(idPrefix);
    instance.outbox.forget(idPrefix);
  }

  return { name, now, report, keys, inForce, startCalls, clientAt, store, loadPatiently, forget };
}

export function reportDecision(
  report: Report,
  { degraded, storeMs }: StoreCalls,
  { key, client }: Hashes,
  refused?: Refusal,
): void {
  if (refused) {
    const { rule, reason, retryAfterSeconds } = refused;
    report({ type: 'refused', rule, reason, retryAfterSeconds, key, client, degraded, storeMs });
  } else {
    report({ type: 'allowed', key, client, degraded, storeMs });
  }
}

/**
 * The `enforced` of a result. Nothing is enforced in shadow mode, on a caller who is not counted, or while an outage
 * lets everything through.
 */
export function isEnforced(calls: StoreCalls, mode: 'enforce' | 'shadow', isCounted: boolean): boolean {
  return isCounted && mode === 'enforce' && !calls.isFailingOpen;
}
