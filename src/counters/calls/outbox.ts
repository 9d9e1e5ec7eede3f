import { isWithin } from '../../base/duration.js';
import { hasCode } from '../../base/errors.js';
import type { Report } from '../../base/events.js';
import { endsWithin, retrying, withTimeout } from '../../base/timeout.js';
import { DEFAULT_TIMEOUT_MS, type Item, type ItemKey, type Store } from '../../store/contract.js';
import type { KeyQueues } from './key-queues.js';
import type { ItemAccess, PendingWrite } from './pending-write.js';
import type { UnansweredWrites } from './unanswered.js';

/** The most writes that are kept with no request waiting for them. */
const MAX_BACKLOG = 5000;

/** How many counters' writes go out with one decision. */
const COUNTERS_AT_A_TIME = 8;

/** How many of one counter's writes are sent again at once. */
const WRITES_AT_A_TIME = 8;

/** After this long, a write that has no answer is sent again. */
const RESEND_AFTER_MS = 500;

/** For this long, requests for other keys do not wait again for a write that was slow. */
const REST_AFTER_SLOW_MS = 5000;

/** A call is given up after the store's own deadline and this much more. */
const EXTRA_PATIENCE_MS = 1500;

/**
 * Time for a write to leave the process before Lambda freezes it, on a new connection if need be. The wait is in
 * steps, so that a process that stalls for a moment does not lose all of it.
 */
const SEND_STEPS_MS = [10, 10, 10, 10, 10];

/** The pauses before a call's second and third try. */
const RETRY_PAUSES_MS = [0, 40];

/** Holds each pending write until the store has answered it. */
export class Outbox {
  /** By counter, oldest first. */
  readonly #writes = new Map<string, Set<PendingWrite>>();
  /** How many of the writes no request is waiting for. */
  #backlog = 0;

  constructor(
    private readonly store: Store,
    private readonly queues: KeyQueues,
    private readonly unanswered: UnansweredWrites,
    private readonly now: () => number,
    private readonly report: Report,
  ) {}

  add<Write extends PendingWrite>(write: Write): Write {
    const { id } = write.counter;
    this.#writes.set(id, (this.#writes.get(id) ?? new Set()).add(write));
    this.#backlog += 1;
    while (this.#backlog > MAX_BACKLOG) this.#dropOldestCounter();
    return write;
  }

  drop(write: PendingWrite): void {
    write.wasDropped = true;
    this.#remove(write);
  }

  forget(idPrefix: string): void {
    for (const [id, writes] of this.#writes) {
      if (id.startsWith(idPrefix)) for (const write of writes) this.drop(write);
    }
  }

  has(id: string): boolean {
    return this.#writes.has(id);
  }

  /** Oldest first. */
  writesFor(id: string): PendingWrite[] {
    return [...(this.#writes.get(id) ?? [])];
  }

  /** Shows an answer of the store to the counter's pending writes. */
  observe(id: string, item: Item): void {
    for (const write of this.#writes.get(id) ?? []) write.observe(item);
  }

  /** Returns the item afterwards. If it throws, the write stays for a later decision to send. */
  send(write: PendingWrite): Promise<Item> {
    const { inFlight } = write;
    if (write.answer) return Promise.resolve(write.answer);
    if (inFlight && isWithin(RESEND_AFTER_MS, inFlight.sinceMs, this.now())) return inFlight.answer;
    const answer = this.#sendNewCopy(write).finally(() => {
      if (write.inFlight?.answer === answer) write.inFlight = undefined;
    });
    write.inFlight = { answer, sinceMs: this.now() };
    return answer;
  }

  /** Waits until the writes have left the process, but not for slow answers. Never throws. */
  async sendBeforeReply(writes: readonly PendingWrite[]): Promise<void> {
    if (writes.length === 0) return;
    const sending = this.#sendInGroups(writes);
    await this.whileAwaited(writes, async () => {
      for (const stepMs of SEND_STEPS_MS) if (await endsWithin(stepMs, sending)) return;
      for (const write of writes) write.wasSlowAtMs = this.now();
    });
  }

  /** Sends the writes that earlier requests have left for one counter. */
  sendBacklogOf(id: string): Promise<void> {
    for (const write of this.writesFor(id)) if (write.obsoleteAtMs <= this.now()) this.drop(write);
    return this.sendBeforeReply(this.writesFor(id).filter(({ waiters }) => waiters === 0));
  }

  /** Sends the backlog of the few counters that have waited longest. */
  async sendOldestBacklog(): Promise<void> {
    if (this.#backlog === 0) return;
    const oldest: [string, Set<PendingWrite>][] = [];
    for (const [id, writes] of this.#writes) {
      if ([...writes].some((write) => this.#isDue(write))) oldest.push([id, writes]);
      if (oldest.length === COUNTERS_AT_A_TIME) break;
    }
    // They go to the back, so that a key that never answers cannot block the rest.
    for (const [id, writes] of oldest) {
      this.#writes.delete(id);
      this.#writes.set(id, writes);
    }
    await Promise.all(oldest.map(([id]) => this.sendBacklogOf(id)));
  }

  /** Takes the writes out of the backlog while `wait` runs, so that parallel decisions do not wait for them too. */
  async whileAwaited<T>(writes: readonly PendingWrite[], wait: () => Promise<T>): Promise<T> {
    for (const write of writes) {
      if (write.waiters === 0 && this.#holds(write)) this.#backlog -= 1;
      write.waiters += 1;
    }
    try {
      return await wait();
    } finally {
      for (const write of writes) {
        write.waiters -= 1;
        if (write.waiters === 0 && this.#holds(write)) this.#backlog += 1;
      }
    }
  }

  async #sendInGroups(writes: readonly PendingWrite[]): Promise<void> {
    for (let start = 0; start < writes.length; start += WRITES_AT_A_TIME) {
      const group = writes.slice(start, start + WRITES_AT_A_TIME).filter((write) => this.#holds(write));
      await Promise.all(group.map((write) => this.send(write)));
    }
  }

  async #sendNewCopy(write: PendingWrite): Promise<Item> {
    const { id } = write.counter;
    const key = write.counter.key();
    if (!key) throw new Error('The secret is missing.');
    const writes = this.writesFor(id);
    const first = writes.slice(0, Math.max(0, writes.indexOf(write))).filter((earlier) => write.mustFollow(earlier));
    if (first.length > 0) await this.#sendInGroups(first);
    const access = this.#accessTo(id, key);
    const item = await (write.wasDropped ? access.read() : write.send(access));
    write.answer = item;
    this.#remove(write);
    return item;
  }

  #accessTo(id: string, key: ItemKey): ItemAccess {
    return {
      read: () => this.#callWithRetries(id, (signal) => this.store.read(key, signal)),
      write: async (change) => {
        let copies = 0;
        const result = await this.#callWithRetries(id, (signal) => {
          copies += 1;
          return this.unanswered.send(key, change, signal);
        });
        this.observe(id, result.item);
        return copies > 1 ? { ...result, wasResent: true } : result;
      },
    };
  }

  /** The instance may never run again, so the further tries are made at once. */
  async #callWithRetries<T>(id: string, call: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const isRetryable = (error: unknown): boolean => !hasCode(error, 'ACCESS_DENIED', 'TABLE_NOT_FOUND', 'TIMEOUT');
    const patienceMs = (this.store.timeoutMs ?? DEFAULT_TIMEOUT_MS) + EXTRA_PATIENCE_MS;
    const turn = this.queues.join(id, 'front');
    try {
      if (turn.ready) await turn.ready;
      return await retrying(RETRY_PAUSES_MS, isRetryable, () => withTimeout('the store', patienceMs, call));
    } finally {
      turn.end();
    }
  }

  #isDue({ waiters, wasSlowAtMs }: PendingWrite): boolean {
    return waiters === 0 && !isWithin(REST_AFTER_SLOW_MS, wasSlowAtMs, this.now());
  }

  #holds(write: PendingWrite): boolean {
    return this.#writes.get(write.counter.id)?.has(write) ?? false;
  }

  #remove(write: PendingWrite): void {
    const writes = this.#writes.get(write.counter.id);
    if (!writes?.delete(write)) return;
    if (write.waiters === 0) this.#backlog -= 1;
    if (writes.size === 0) this.#writes.delete(write.counter.id);
  }

  /** A counter's writes are dropped together, because one of them may take back what another adds. */
  #dropOldestCounter(): void {
    const [id = ''] = this.#writes.keys();
    const writes = this.writesFor(id);
    for (const write of writes) this.drop(write);
    if (writes.every(({ obsoleteAtMs }) => obsoleteAtMs <= this.now())) return;
    const problem = `more than ${MAX_BACKLOG} writes are waiting for the store`;
    this.report({ type: 'cleanup-failed', message: `WRITES_DROPPED: ${problem}, so the oldest are being dropped.` });
  }
}
