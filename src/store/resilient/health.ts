import { randomUUID } from 'node:crypto';
import { isWithin } from '../../base/duration.js';
import { hasCode, messageOf } from '../../base/errors.js';
import type { OnStoreError, Report } from '../../base/events.js';
import { OUTAGE_PAUSE_MS } from '../../base/refusal.js';
import { endsWithin, withTimeout } from '../../base/timeout.js';
import { COUNTER_PREFIX } from '../../identity/keys.js';
import { DEFAULT_TIMEOUT_MS, type ItemKey, type Release, type Store } from '../contract.js';

const FAILURES_BEFORE_PAUSE = 2;
const WARM_UP_PATIENCE_MS = 100;

// A first call also pays for DNS, TLS, credentials and the secret, on a cold CPU.
const FIRST_CALL_EXTRA_MS = 1500;

/** A write that cannot apply. A read would not show a store that reads and cannot write. */
const PROBE: Release = { kind: 'release', ticket: 'probe', tickets: [], forgetStrikes: false, dropReceipts: [] };

/** What one instance believes about the store: whether it is worth asking, and for how long. */
export class Health {
  writesAnswered = 0;
  #isWarm = false;
  #failures = 0;
  #failedAtMs = 0;
  #hasReportedOutage = false;
  #trial: Promise<void> | undefined;

  constructor(
    private readonly store: Store,
    private readonly onStoreError: OnStoreError,
    private readonly now: () => number,
    private readonly report: Report,
  ) {}

  readonly timeoutMs = (): number => this.store.timeoutMs ?? DEFAULT_TIMEOUT_MS;
  readonly allowanceMs = (): number => this.timeoutMs() + (this.#isWarm ? 0 : FIRST_CALL_EXTRA_MS);

  /**
   * False during a pause. One that has run out ends if `trial` succeeds. Parallel decisions all wait for that:
   * one that went on from memory could be given the same last guess as one that asked the store.
   */
  async isWorthAsking(trial = (): Promise<void> => this.probe()): Promise<boolean> {
    if (this.isPaused() && !isWithin(OUTAGE_PAUSE_MS, this.#failedAtMs, this.now())) {
      this.#trial ??= this.#try(trial);
      await this.#trial;
      this.#trial = undefined;
    }
    return !this.isPaused();
  }

  isPaused(): boolean {
    return this.#failures >= FAILURES_BEFORE_PAUSE;
  }

  async probe(): Promise<void> {
    try {
      await this.#callUnusedKey((key, signal) => this.store.write(key, PROBE, signal));
    } catch (error) {
      // A store that turns a write away has answered.
      if (!isContention(error, this.onStoreError)) throw error;
    }
    this.writesAnswered += 1;
  }

  /** If `work` has to wait for the network, opens the first connection to the store meanwhile. */
  async warmUpDuring(work: Promise<void>): Promise<void> {
    if (this.#isWarm || (await endsWithin(0, work))) return work;
    const read = this.#callUnusedKey((key, signal) => this.store.read(key, signal)).catch(() => {});
    await work;
    // A call made before that connection is free would open another.
    await endsWithin(WARM_UP_PATIENCE_MS, read);
  }

  answered(call: 'read' | 'write'): void {
    this.#isWarm = true;
    if (call === 'write') {
      this.writesAnswered += 1;
      this.#failures = 0;
    }
    if (this.#hasReportedOutage && this.#failures === 0) {
      this.#hasReportedOutage = !this.report({ type: 'recovered', message: 'The store answers again.' });
    }
  }

  failed(error: unknown): void {
    this.#isWarm = true;
    this.#failures += 1;
    this.#failedAtMs = this.now();
    const { onStoreError } = this;
    if (this.report({ type: 'degraded', message: messageOf(error), onStoreError })) this.#hasReportedOutage = true;
  }

  async #try(trial: () => Promise<void>): Promise<void> {
    try {
      await trial();
      this.#failures = 0;
    } catch (error) {
      this.failed(error);
    }
  }

  /** Uses a random key, so a hot key cannot delay it. */
  #callUnusedKey<T>(call: (key: ItemKey, signal: AbortSignal) => Promise<T>): Promise<T> {
    const key = { partition: COUNTER_PREFIX + randomUUID(), sort: 'probe' };
    return withTimeout('the store', this.allowanceMs(), (signal) => call(key, signal));
  }
}

/**
 * Whether the store turned a call away because of its load. An attacker can cause that, so it must not hand out
 * guesses from memory as an outage does. A throttled table is an outage only where memory decides nothing.
 */
export function isContention(error: unknown, onStoreError: OnStoreError): boolean {
  return hasCode(error, 'STORE_BUSY') || (hasCode(error, 'STORE_THROTTLED') && onStoreError === 'fallback');
}
