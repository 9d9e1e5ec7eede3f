import { causedBy, hasCode, messageOf } from '../../base/errors.js';
import { ID_LENGTH, randomId } from '../../base/random.js';
import { withTimeout } from '../../base/timeout.js';
import type { CounterName } from '../../identity/keys.js';
import type { Change, Item, ItemKey, WriteResult } from '../../store/contract.js';
import { Deadline } from './deadline.js';
import { isContention } from './health.js';
import type { Instance } from './instance.js';
import type { PendingWrite } from './pending-write.js';

/** One read or write. In a read's result, `applied` is false. */
export interface Call {
  readonly kind: 'read' | 'write';
  send(key: ItemKey, signal: AbortSignal): Promise<WriteResult>;
  /** Whether this item, which arrived while the call was in its key's queue, makes the call needless. */
  isAnsweredBy?(item: Item): boolean;
}

/** Makes a call. Returns undefined if the store gave no answer, and the instance's memory has to. */
export type Ask = (counter: CounterName, call: Call) => Promise<WriteResult | undefined>;

/**
 * The store calls of one decision, under one deadline. This is the one place that decides what a failed call means:
 * a refusal, an outage, or only a warning.
 */
export class StoreCalls {
  /** The store did not answer some call. */
  degraded = false;
  /** Time spent waiting for the store. Absent if it was not asked. */
  storeMs: number | undefined;
  /** Once a call has found the store down, the later ones do not wait for it. */
  #isDown = false;
  #storeHasAnswered = false;
  #hasSentBacklog = false;
  #deadline: Deadline | undefined;
  #unusedIds = '';

  constructor(readonly instance: Instance) {}

  /** For a ticket or a receipt. A draw of random bytes is slow, so one serves several of this decision's ids. */
  newId(): string {
    const ids = this.#unusedIds || randomId(8 * ID_LENGTH);
    this.#unusedIds = ids.slice(ID_LENGTH);
    return ids.slice(0, ID_LENGTH);
  }

  /** The store did not answer, and `onStoreError` is `'allow'`, so nothing is to be refused. */
  get isFailingOpen(): boolean {
    return this.degraded && this.instance.onStoreError === 'allow';
  }

  /** For a call that the decision depends on. Throws an error for `reasonFor` if the request has to be refused. */
  readonly askOrRefuse: Ask = async (counter, call) => {
    const { report, onStoreError } = this.instance;
    let cause: unknown;
    try {
      const result = await this.askInTime(counter, call);
      this.#storeHasAnswered ||= result !== undefined;
      if (result) return result;
    } catch (error) {
      if (isContention(error, onStoreError)) {
        this.#storeHasAnswered = true;
        report({ type: 'contended', message: messageOf(error) });
        throw error;
      }
      cause = error;
      this.#markDown(error);
    }
    this.degraded = true;
    if (onStoreError !== 'deny') return undefined;
    throw causedBy(cause, 'STORE_UNAVAILABLE', "the store is down and onStoreError is 'deny'; try again shortly.");
  };

  /** For a call that cannot change the decision. Never throws. */
  readonly ask: Ask = async (counter, call) => {
    const result = await this.askInTime(counter, call).catch((error) => this.#warnOf(error));
    if (!result) this.degraded = true;
    return result;
  };

  /** For a request that no limit can refuse. It throws only under `onStoreError: 'deny'`. */
  get askOrThrowUnderDeny(): Ask {
    return this.instance.onStoreError === 'deny' ? this.askOrRefuse : this.ask;
  }

  /**
   * Sends a write from the outbox under a deadline of its own, and returns the item afterwards. Never throws. Without
   * an answer, the write stays in the outbox.
   */
  async deliver(write: PendingWrite): Promise<Item | undefined> {
    const { outbox, health, mirror } = this.instance;
    const send = async (): Promise<Item | undefined> => {
      if (!write.counter.key() || !(await this.#isUp())) return undefined;
      await outbox.sendBacklogOf(write.counter.id);
      const allowanceMs = health.allowanceMs() + (write.roundTrips - 1) * health.timeoutMs();
      return new Deadline(health, allowanceMs).call('write', () => outbox.send(write).catch(waitOutTimeout));
    };
    const item = await outbox.whileAwaited([write], send).catch((error) => this.#warnOf(error));
    if (item) {
      mirror.learn(write.counter.id, item);
      return item;
    }
    // Even a store that seems down may apply the write, and Lambda may never run this instance again.
    const isUntried = !write.wasSent && !write.inFlight;
    if (isUntried && (write.isUrgent || !health.isPaused())) await outbox.sendBeforeReply([write]);
    return undefined;
  }

  /** Tries a write that nothing depends on, under a deadline of its own. Never throws. */
  async tidy(counter: CounterName, change: Change): Promise<void> {
    const calls = new StoreCalls(this.instance);
    calls.shareOutcomeOf(this);
    await calls.ask(counter, writing(this.instance, change));
  }

  /** For a request whose write was made by another request's calls. */
  shareOutcomeOf(other: StoreCalls): void {
    this.degraded ||= other.degraded;
    this.storeMs = other.storeMs ?? this.storeMs;
    this.#isDown ||= other.#isDown;
    this.#storeHasAnswered ||= other.#storeHasAnswered;
  }

  /** The first call starts the deadline, unless this has done so earlier. */
  startDeadline(): Deadline {
    this.#deadline ??= new Deadline(this.instance.health);
    return this.#deadline;
  }

  /** For the calls that follow slow work that was not the store's, such as the check of a password. */
  restartDeadline(): void {
    this.#deadline = undefined;
  }

  /** A failure is an outage, because no item can be found without the secret. */
  async loadSecret(fetch: (wait: (fetching: Promise<void>) => Promise<void>) => Promise<void>): Promise<void> {
    const load = (): Promise<void> => fetch((fetching) => this.startDeadline().wait(() => fetching));
    // The secret is what has been failing, so a pause is ended by its fetch and not by a probe.
    if (await this.#isUp(load)) await this.instance.health.warmUpDuring(load()).catch((error) => this.#markDown(error));
  }

  /** Lends `refresh` a way to read that leaves time for counting. A failure is no outage. */
  async loadPolicy(refresh: (read: (key: ItemKey) => Promise<Item>) => Promise<void>): Promise<void> {
    const { store, health } = this.instance;
    if (!(await this.#isUp())) return;
    const deadline = this.startDeadline();
    const endsAtTick = performance.now() + deadline.allowanceMs - health.timeoutMs() / 2;
    await refresh((key) => {
      const leftMs = Math.round(endsAtTick - performance.now());
      return deadline.wait(() => withTimeout('the store', leftMs, (signal) => store.read(key, signal)));
    });
  }

  /**
   * Returns undefined if the store is known to be down, and throws if the call fails. The counter's backlog goes
   * before the call. A little of other counters' backlog goes after the decision's first answer.
   */
  protected async askInTime(counter: CounterName, call: Call): Promise<WriteResult | undefined> {
    const { outbox } = this.instance;
    const key = counter.key();
    if (!key || !(await this.#isUp())) return undefined;
    const startedAtTick = performance.now();
    const earlierMs = this.storeMs ?? 0;
    let result: WriteResult;
    try {
      if (outbox.has(counter.id)) await outbox.sendBacklogOf(counter.id);
      result = await this.#sendInTurn(counter.id, key, call);
    } finally {
      this.storeMs = earlierMs + performance.now() - startedAtTick;
    }
    if (!this.#hasSentBacklog) {
      this.#hasSentBacklog = true;
      await outbox.sendOldestBacklog();
    }
    return result;
  }

  async #sendInTurn(id: string, key: ItemKey, call: Call): Promise<WriteResult> {
    const { queues, mirror, outbox } = this.instance;
    const deadline = this.startDeadline();
    const turn = queues.join(id, 'back');
    const { ready } = turn;
    let answer: Item | undefined;
    try {
      if (ready) await deadline.wait(() => ready);
      const newer = turn.newerItem();
      if (newer && call.isAnsweredBy?.(newer)) return { applied: false, item: newer };
      const result = await deadline.call(call.kind, (signal) => call.send(key, signal));
      answer = result.item;
      mirror.learn(id, answer);
      outbox.observe(id, answer);
      return result;
    } finally {
      // After a time-out the next in the queue has no time left either, so let the withdrawal get ahead of it.
      if (!answer && deadline.hasPassed()) setTimeout(() => turn.end(), 0);
      else turn.end(answer);
    }
  }

  /** `trial` is what ends a pause, in place of a probe. */
  async #isUp(trial?: () => Promise<void>): Promise<boolean> {
    if (!this.#isDown && !(await this.instance.health.isWorthAsking(trial))) this.#isDown = true;
    return !this.#isDown;
  }

  #markDown(error: unknown): void {
    if (!this.#isDown) this.instance.health.failed(error);
    this.#isDown = true;
  }

  #warnOf(error: unknown): undefined {
    const { report, onStoreError } = this.instance;
    report({ type: 'cleanup-failed', message: messageOf(error) });
    // If the store has answered the decision, later trouble with one item is no outage.
    if (!isContention(error, onStoreError) && !this.#storeHasAnswered) this.#markDown(error);
    return undefined;
  }
}

/** Only the deadline can tell a slow key from an outage, so the outbox's own time-out must not end the wait first. */
function waitOutTimeout(error: unknown): Promise<never> {
  return hasCode(error, 'TIMEOUT') ? new Promise(() => {}) : Promise.reject(error);
}

export function reading({ store }: Instance): Call {
  return {
    kind: 'read',
    send: async (key, signal) => ({ applied: false, item: await store.read(key, signal) }),
    isAnsweredBy: () => true,
  };
}

export function writing({ store }: Instance, change: Change): Call {
  return { kind: 'write', send: (key, signal) => store.write(key, change, signal) };
}

/** Turns an error from `askOrRefuse` into the reason to refuse with. Any other error is thrown on. */
export function reasonFor(error: unknown): 'busy' | 'unavailable' {
  if (hasCode(error, 'STORE_BUSY', 'STORE_THROTTLED')) return 'busy';
  if (hasCode(error, 'STORE_UNAVAILABLE')) return 'unavailable';
  throw error;
}
