import { causedBy } from '../../base/errors.js';
import { endsWithin, timedOut } from '../../base/timeout.js';
import type { StoreHealth } from './health.js';

/**
 * The time that one decision has for the store. A flood queues on one key, and taking that for an outage would
 * hand out guesses. So a call that is still waiting at half time sends a probe to another key. When time is up,
 * the call throws STORE_BUSY if the store has answered meanwhile, and otherwise TIMEOUT.
 */
export class Deadline {
  readonly #halfwayAtTick: number;
  /** Set when the probe is sent, so that a stalled process does not lose the second half. */
  #endsAtTick: number | undefined;
  #ownWrites = 0;
  #otherWritesAtProbe = 0;

  constructor(
    private readonly health: StoreHealth,
    readonly allowanceMs: number = health.allowanceMs(),
  ) {
    this.#halfwayAtTick = performance.now() + allowanceMs / 2;
  }

  async wait<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    if (this.hasPassed()) throw this.#timeIsUp();
    const controller = new AbortController();
    const reply = work(controller.signal);
    if (await endsWithin(this.#halfwayAtTick - performance.now(), reply)) return reply;
    this.#endsAtTick ??= this.#probeAndStartSecondHalf();
    if (await endsWithin(this.#endsAtTick - performance.now(), reply)) return reply;
    controller.abort();
    throw this.#timeIsUp();
  }

  /** Waits for a call to the store, and tells `health` of its answer. */
  async call<T>(kind: 'read' | 'write', work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const answer = await this.wait(work);
    this.health.answered(kind);
    if (kind === 'write') this.#ownWrites += 1;
    return answer;
  }

  hasPassed(): boolean {
    return this.#endsAtTick !== undefined && performance.now() >= this.#endsAtTick;
  }

  /** Returns when the second half ends. */
  #probeAndStartSecondHalf(): number {
    this.#otherWritesAtProbe = this.#otherWrites();
    this.health.probe().catch(() => {});
    return performance.now() + this.allowanceMs / 2;
  }

  /**
   * Counts the answers that show the store to be up. Parallel decisions' writes count beside the probe, which may have
   * to queue for a connection. This decision's own do not: a store that is too slow on every key answers the first.
   */
  #otherWrites(): number {
    return this.health.writesAnswered - this.#ownWrites;
  }

  #timeIsUp(): Error {
    const timeout = timedOut('the store', this.allowanceMs);
    const isStoreUp = this.#otherWrites() > this.#otherWritesAtProbe;
    return isStoreUp ? causedBy(timeout, 'STORE_BUSY', 'one key is slow; its clients are told to retry.') : timeout;
  }
}
