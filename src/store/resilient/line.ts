import { causedBy, messageOf } from '../../base/errors.js';
import type { OnStoreError, Report } from '../../base/events.js';
import type { ItemKey } from '../contract.js';
import { Deadline } from './deadline.js';
import { type Health, isContention } from './health.js';
import type { Circumstances, Counter } from './visit.js';

export interface LineParts {
  readonly health: Health;
  readonly onStoreError: OnStoreError;
  readonly report: Report;
}

/** One visit's line to the store. It decides what a failure means: a refusal, an outage, or only a warning. */
export class Line implements Circumstances {
  degraded = false;
  storeMs: number | undefined;
  #isDown: boolean;
  #deadline: Deadline | undefined;

  /** `decision` is given for a follow-up: the line of the visit that it follows. */
  constructor(
    private readonly parts: LineParts,
    private readonly decision?: Line,
  ) {
    // Nobody waits twice for a store that is down.
    this.#isDown = decision ? decision.#isDown : false;
  }

  get isFollowUp(): boolean {
    return this.decision !== undefined;
  }

  get isWaived(): boolean {
    return this.degraded && this.parts.onStoreError === 'allow';
  }

  /** Starts with the first call. */
  get deadline(): Deadline {
    this.#deadline ??= new Deadline(this.parts.health);
    return this.#deadline;
  }

  restartDeadline(): void {
    this.#deadline = undefined;
  }

  /** `trial` is what ends a pause, in place of a probe. */
  async isUp(trial?: () => Promise<void>): Promise<boolean> {
    if (!this.#isDown && !(await this.parts.health.isWorthAsking(trial))) this.#isDown = true;
    return !this.#isDown;
  }

  markDown(error: unknown): void {
    if (!this.#isDown) this.parts.health.failed(error);
    this.#isDown = true;
  }

  /** Returns the store's answer, or undefined if this instance has to answer alone. Throws to refuse the request. */
  async ask<T>(counter: Counter, call: (key: ItemKey) => Promise<T>): Promise<T | undefined> {
    const key = counter.key();
    let cause: unknown;
    if (key && (await this.isUp())) {
      const startedAtTick = performance.now();
      const earlierMs = this.storeMs ?? 0;
      try {
        return await call(key);
      } catch (error) {
        cause = error;
        this.#onError(error);
      } finally {
        this.storeMs = earlierMs + performance.now() - startedAtTick;
      }
    }
    this.degraded = true;
    if (this.parts.onStoreError !== 'deny' || this.isFollowUp) return undefined;
    throw causedBy(cause, 'STORE_UNAVAILABLE', "the store is down and onStoreError is 'deny'; try again shortly.");
  }

  #onError(error: unknown): void {
    const { report, onStoreError } = this.parts;
    const isContended = isContention(error, onStoreError);
    if (this.decision) {
      report({ type: 'cleanup-failed', message: messageOf(error) });
      // If the store answered the decision, trouble with one item in its follow-up is no outage.
      if (!isContended && this.decision.storeMs === undefined) this.markDown(error);
    } else if (isContended) {
      report({ type: 'contended', message: messageOf(error) });
      throw error;
    } else {
      this.markDown(error);
    }
  }
}
