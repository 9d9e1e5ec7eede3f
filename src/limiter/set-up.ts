import type { Hashes, Report } from '../base/events.js';
import type { Refusal } from '../base/refusal.js';
import { createReporter, logEvent } from '../base/reporter.js';
import { patiently } from '../base/timeout.js';
import { type Address, clientOf, DEFAULT_IPV6_PREFIX, UNKNOWN_CLIENT } from '../identity/address.js';
import { Keys } from '../identity/keys.js';
import type { Overrides } from '../policy/document.js';
import type { InForce } from '../policy/live.js';
import { type ResilientStore, resilientStore } from '../store/resilient/resilient-store.js';
import type { Circumstances, FirstVisit } from '../store/resilient/visit.js';
import type { CheckedOptions } from './options.js';

export interface Parts<Limits> {
  readonly now: () => number;
  readonly report: Report;
  readonly keys: Keys;
  readonly inForce: () => InForce<Limits>;
  readonly forget: ResilientStore['forget'];
  /** Starts a decision, with the secret and the live policy at hand if they can be had. */
  readonly openVisit: () => Promise<FirstVisit>;
  /** The same for an operator's call, which throws if the secret cannot be had. */
  readonly loadPatiently: () => Promise<void>;
  /** The client that an address counts as. An unreadable one is reported. */
  readonly clientAt: (address: Address | undefined) => string;
}

/** Builds what both kinds of limiter are made of. `resolve` gives the limiter's limits under a policy. */
export function setUp<Limits>(options: CheckedOptions, resolve: (overrides: Overrides) => Limits): Parts<Limits> {
  const { name, now: clock = () => Date.now(), onStoreError = 'fallback', ipv6Prefix = DEFAULT_IPV6_PREFIX } = options;
  const now = (): number => Math.floor(clock());
  const report = createReporter(name, options.onEvent ?? logEvent, now);
  const keys = new Keys(name, options.secret);
  const store = resilientStore(options.store, onStoreError, now, report);
  const asCoded: InForce<Limits> = { limits: resolve({}), isAllowed: () => false, refusalFor: () => undefined };
  const inForce = options.policy?.follow({ name, resolve, secret: () => keys.secret, now, report }) ?? (() => asCoded);

  async function openVisit(): Promise<FirstVisit> {
    const visit = store.visit();
    if (!keys.secret) await visit.loadSecret(keys);
    const { refresh } = inForce();
    if (refresh) await visit.loadPolicy(refresh);
    return visit;
  }

  async function loadPatiently(): Promise<void> {
    await keys.load((fetching) => patiently(() => fetching));
    await inForce().refresh?.((key) => patiently((signal) => options.store.read(key, signal)));
  }

  function clientAt(address: Address | undefined): string {
    if (address) return clientOf(address, ipv6Prefix);
    const message =
      "The client's address is unreadable, so it counts as 'unknown'. Check the guard's address option, and that no " +
      "earlier middleware has replaced the event by its body, as Powertools' parser does when given an envelope.";
    report({ type: 'unknown-address', message });
    return UNKNOWN_CLIENT;
  }

  return { now, report, keys, inForce, forget: store.forget, openVisit, loadPatiently, clientAt };
}

export function reportDecision(
  report: Report,
  { degraded, storeMs }: Circumstances,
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
