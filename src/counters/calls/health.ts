import { isWithin } from '../../base/duration.js';
import { hasCode, messageOf } from '../../base/errors.js';
import type { OnStoreError, Report } from '../../base/events.js';
import { randomId } from '../../base/random.js';
import { OUTAGE_PAUSE_MS } from '../../base/refusal.js';
import { endsWithin, withTimeout } from '../../base/timeout.js';
import { COUNTER_PREFIX } from '../../identity/keys.js';
import { DEFAULT_TIMEOUT_MS, type ItemKey, type Store } from '../../store/contract.js';

const FAILURES_BEFORE_PAUSE = 2;
const WARM_UP_PATIENCE_MS = 100;

// A first call also pays for DNS, TLS, credentials and the secret, on a cold CPU.
const FIRST_CALL_EXTRA_MS = 1500;

/** Decisions that want a probe within this time of each other share one. */
const SHARE_PROBE_FOR_MS = 50;

/** What one instance believes about the store: whether it is worth asking, and for how long. */
export class StoreHealth {
  writesAnswered = 0;
  #isWarm = false;
  #failures = 0;
  #failedAtMs = 0;
  #hasReportedOutage = false;
  #trial: Promise<void> | undefined;
  #probe: { readonly answer: Promise<void>; readonly sentAtTick: number } | undefined;

  constructor(
    private readonly store: Store,
    private readonly onStoreError: OnStoreError,
    private readonly now: () => number,
    private readonly report: Report,
  ) {}

  readonly timeoutMs = (): number => this.store.timeoutMs ?? DEFAULT_TIMEOUT_MS;
  readonly allowanceMs = (): number => this.timeoutMs() + (this.#isWarm ? 0 : FIRST_CALL_EXTRA_MS);

  /**
   * False while the instance leaves a failing store alone. When that pause has run out, `trial` tests the store.
   * Parallel decisions all wait for the trial, or memory and the store could each give out the same last guess.
   */
  async isWorthAsking(trial = (): Promise<void> => this.#sendProbe()): Promise<boolean> {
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

  /** Rejects if the store does not answer a write. */
  probe(): Promise<void> {
    const sentAtTick = performance.now();
    if (this.#probe && sentAtTick - this.#probe.sentAtTick < SHARE_PROBE_FOR_MS) return this.#probe.answer;
    const answer = this.#sendProbe().finally(() => {
      if (this.#probe?.answer === answer) this.#probe = undefined;
    });
    this.#probe = { answer, sentAtTick };
    return answer;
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

  async #sendProbe(): Promise<void> {
    try {
      await this.#callUnusedKey((key, signal) => this.store.write(key, { kind: 'probe' }, signal));
    } catch (error) {
      // A store that turns a write away has answered.
      if (!isContention(error, this.onStoreError)) throw error;
    }
    this.writesAnswered += 1;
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
    const key = { partition: COUNTER_PREFIX + randomId(22), sort: 'probe' };
    return withTimeout('the store', this.allowanceMs(), (signal) => call(key, signal));
  }
}

/**
 * Whether the store turned a call away because of its load. An attacker can cause load, so load must not make an
 * instance hand out guesses from memory. Under 'allow' and 'deny' memory hands out none, and a throttled table counts
 * as an outage.
 */
export function isContention(error: unknown, onStoreError: OnStoreError): boolean {
  return hasCode(error, 'STORE_BUSY') || (hasCode(error, 'STORE_THROTTLED') && onStoreError === 'fallback');
}
