import { randomUUID } from 'node:crypto';
import { isWithin } from '../../base/duration.js';
import { hasCode, messageOf } from '../../base/errors.js';
import type { OnStoreError } from '../../base/events.js';
import { OUTAGE_PAUSE_MS } from '../../base/refusal.js';
import type { Report } from '../../base/reporter.js';
import { withTimeout } from '../../base/timeout.js';
import { COUNTER_PREFIX } from '../../identity/keys.js';
import type { Change, ItemKey, Store } from '../contract.js';

const FAILURES_BEFORE_PAUSE = 2;

// A first call also pays for DNS, TLS, credentials and the secret, on a cold CPU.
const FIRST_CALL_EXTRA_MS = 1500;

/** A write that cannot apply. A read would not show a store that reads and cannot write. */
const PROBE: Change = { kind: 'release', token: 'probe', tokens: ['probe'], forgetStrikes: false };

/** No queue can hold up a call to this. */
function unusedKey(): ItemKey {
  return { partition: COUNTER_PREFIX + randomUUID(), sort: 'probe' };
}

/** What one instance believes about the store: whether it is worth asking, and for how long. */
export class Health {
  #isWarm = false;
  #writesAnswered = 0;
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

  readonly timeoutMs = (): number => this.store.timeoutMs ?? 500;
  readonly allowanceMs = (): number => this.timeoutMs() + (this.#isWarm ? 0 : FIRST_CALL_EXTRA_MS);
  readonly writesAnswered = (): number => this.#writesAnswered;
  readonly isPaused = (): boolean => this.#failures >= FAILURES_BEFORE_PAUSE;

  /**
   * Ends a pause that has run out, if `trial` succeeds. Parallel decisions all wait for that: one that went on
   * from memory could be given the same last guess as one that asked the store.
   */
  async resume(trial: () => Promise<void>): Promise<void> {
    if (isWithin(OUTAGE_PAUSE_MS, this.#failedAtMs, this.now())) return;
    const run = async (): Promise<void> => {
      await trial();
      this.#failures = 0;
    };
    this.#trial ??= run().catch((error: unknown) => this.failed(error));
    await this.#trial;
    this.#trial = undefined;
  }

  /** Reads a key that nobody uses, so that the first real call finds an open connection. */
  async warmUp(): Promise<void> {
    if (this.#isWarm) return;
    await withTimeout('the store', this.allowanceMs(), (signal) => this.store.read(unusedKey(), signal)).catch(
      () => {},
    );
  }

  async probe(): Promise<void> {
    await withTimeout('the store', this.allowanceMs(), (signal) => this.store.write(unusedKey(), PROBE, signal)).catch(
      (error: unknown) => hasCode(error, 'STORE_BUSY') || Promise.reject(error),
    );
    this.#writesAnswered += 1;
  }

  answered(call: 'read' | 'write'): void {
    this.#isWarm = true;
    if (call === 'write') [this.#writesAnswered, this.#failures] = [this.#writesAnswered + 1, 0];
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
}
