import { OUTAGE_PAUSE_MS } from '../../base/refusal.js';

const FAILURES_BEFORE_PAUSE = 2;

// A first call also pays for DNS, TLS, credentials and the secret, on a cold CPU.
const FIRST_CONNECTION_EXTRA_MS = 1500;

/** Decides whether the store is worth asking, and for how long. */
export class StoreHealth {
  readonly timeoutMs: number;
  readonly #now: () => number;
  #isWarm = false;
  #failures = 0;
  #pausedUntilMs = 0;

  constructor(timeoutMs: number, now: () => number) {
    this.timeoutMs = timeoutMs;
    this.#now = now;
  }

  get allowanceMs(): number {
    return this.timeoutMs + (this.#isWarm ? 0 : FIRST_CONNECTION_EXTRA_MS);
  }

  /** During an outage, lets one decision through as a probe after each pause. */
  admit(): boolean {
    if (this.#failures < FAILURES_BEFORE_PAUSE) return true;
    if (this.#now() < this.#pausedUntilMs) return false;
    this.#pausedUntilMs = this.#now() + OUTAGE_PAUSE_MS;
    return true;
  }

  answered(): void {
    this.#isWarm = true;
    this.#failures = 0;
  }

  failed(): void {
    this.#isWarm = true;
    this.#failures += 1;
    this.#pausedUntilMs = this.#now() + OUTAGE_PAUSE_MS;
  }
}
