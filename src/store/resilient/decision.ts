import { hasCode, LimiterError, messageOf } from '../../base/errors.js';
import type { Hashes } from '../../base/events.js';
import type { Refusal } from '../../base/refusal.js';
import { POLICY_KEY } from '../../policy/document.js';
import type { Change, Item, ItemKey, WriteResult } from '../contract.js';
import { type Cell, type Counter, MAX_ROUNDS } from './counter.js';
import { Deadline } from './deadline.js';
import type { Engine } from './engine.js';
import type { Backlog } from './mirror.js';

/** What a step gives when it could not be run. */
export type Unanswered = { readonly state: 'busy' } | { readonly state: 'unavailable' };

/** The store calls of one decision: one deadline for them all, and the fallback when they fail. */
export class Decision {
  readonly #engine: Engine;
  #deadline: Deadline;
  /** Undefined until the store is first needed, so that an answer from memory does not use up a probe. */
  #isOnline: boolean | undefined;
  #degraded = false;
  #storeMs: number | undefined;

  private constructor(engine: Engine) {
    this.#engine = engine;
    this.#deadline = new Deadline(engine.health.allowanceMs);
  }

  /** Starts a decision, with the secret and the live policy at hand if they can be had. */
  static async open(engine: Engine): Promise<Decision> {
    const decision = new Decision(engine);
    // Ends first, so that a policy read that hangs leaves time for the count.
    const policyDeadline = new Deadline(engine.health.allowanceMs - engine.health.timeoutMs / 2);
    if (!engine.secret.keyring && decision.#mayAskStore()) {
      await engine.secret.load(decision.#deadline).catch((error: unknown) => decision.#goOffline(error));
    }
    if (engine.policy?.isDue(engine.now()) && decision.#mayAskStore()) {
      const read = (): Promise<Item> =>
        decision.#call((signal) => engine.store.read(POLICY_KEY, signal), policyDeadline);
      await engine.policy.refresh(read, engine.now(), engine.report);
    }
    return decision;
  }

  /** A fresh deadline for the writes that follow the handler. Nobody waits twice for a store that is down. */
  followUp(): Decision {
    const next = new Decision(this.#engine);
    if (this.#degraded) {
      next.#isOnline = false;
      next.#degraded = true;
    }
    return next;
  }

  /** For a request that has been queuing behind another's store call, whose time was not its own. */
  restart(): void {
    this.#deadline = new Deadline(this.#engine.health.allowanceMs);
    if (this.#isOnline) this.#isOnline = undefined;
  }

  /** The store is down and `onStoreError` is `'allow'`: counting goes on, refusing does not. */
  get isWaived(): boolean {
    return this.#degraded && this.#engine.onStoreError === 'allow';
  }

  /** Runs `step` on the stored item, or in an outage on this instance's copy of it. */
  async run<T>(counter: Counter, step: (cell: Cell) => Promise<T>, onUnanswered?: () => void): Promise<T | Unanswered> {
    if (counter.key && this.#mayAskStore()) {
      try {
        const result = await step(await this.#storedCell(counter, counter.key));
        // Not after each call: a store that reads and cannot write is still down.
        this.#engine.health.answered();
        return result;
      } catch (error) {
        onUnanswered?.();
        if (this.#isContention(counter, error)) {
          this.#engine.health.answered();
          this.#engine.report({ type: 'contended', message: messageOf(error) });
          return { state: 'busy' };
        }
        this.#goOffline(error);
      }
    }
    this.#degraded = true;
    return this.#engine.onStoreError === 'deny' ? { state: 'unavailable' } : step(this.#localCell(counter));
  }

  /** A write that cannot change the answer. If the store misses it, it waits in memory. Never throws. */
  async tidy(counter: Counter, change: Change): Promise<WriteResult> {
    if (counter.key && this.#mayAskStore()) {
      try {
        return await (await this.#storedCell(counter, counter.key)).write(change);
      } catch (error) {
        this.#engine.report({ type: 'cleanup-failed', message: messageOf(error) });
        if (!this.#isContention(counter, error)) this.#giveUpOnStore();
        // It may have landed, and a refund made twice would under-count.
        if (change.kind === 'adjust') return { applied: false, item: {} };
      }
    }
    return this.#engine.mirror.write(counter.id, change);
  }

  /** Reports the answer. */
  close(hashes: Hashes, refusal?: Refusal): void {
    const facts = { ...hashes, degraded: this.#degraded, storeMs: this.#storeMs };
    if (this.#isOnline && this.#storeMs !== undefined) this.#engine.reportHealthy();
    if (refusal) {
      const { rule, reason, retryAfterSeconds } = refusal;
      this.#engine.report({ type: 'refused', rule, reason, retryAfterSeconds, ...facts });
    } else {
      this.#engine.report({ type: 'allowed', ...facts });
    }
  }

  #mayAskStore(): boolean {
    this.#isOnline ??= this.#engine.health.admit();
    return this.#isOnline;
  }

  #giveUpOnStore(): void {
    this.#isOnline = false;
    this.#engine.health.failed();
  }

  #goOffline(error: unknown): void {
    this.#giveUpOnStore();
    this.#engine.reportOutage(messageOf(error));
  }

  // A store that is answering writes to this key is up. Falling back would sell a flood new guesses on every instance.
  #isContention(counter: Counter, error: unknown): boolean {
    const answeredAtTick = this.#engine.answeredAtTick.get(counter.id) ?? -1;
    return hasCode(error, 'STORE_BUSY') || (hasCode(error, 'TIMEOUT') && answeredAtTick > this.#deadline.startedAtTick);
  }

  async #call<T>(work: (signal: AbortSignal) => Promise<T>, deadline: Deadline = this.#deadline): Promise<T> {
    const startedAtTick = performance.now();
    try {
      return await deadline.run(work);
    } finally {
      this.#storeMs = (this.#storeMs ?? 0) + performance.now() - startedAtTick;
    }
  }

  async #storedCell(counter: Counter, key: ItemKey): Promise<Cell> {
    const { store, mirror, now, answeredAtTick } = this.#engine;
    const cell: Cell = {
      get known(): Item {
        return mirror.get(counter.id).item;
      },
      read: async () => {
        const item = await this.#call((signal) => store.read(key, signal));
        mirror.learn(counter.id, item, now());
        return item;
      },
      write: async (change) => {
        const result = await this.#call((signal) => store.write(key, change, signal));
        answeredAtTick.set(counter.id, performance.now());
        mirror.learn(counter.id, result.item, now());
        return result;
      },
    };
    // While a probe delivers the backlog, other requests still decide from memory and add to it.
    for (let round = 0; round < MAX_ROUNDS; round++) {
      const { backlog } = mirror.get(counter.id);
      if (!backlog) break;
      await this.#catchUp(counter, cell, backlog);
    }
    return cell;
  }

  // Requests that arrive meanwhile wait too, or they would get the guesses that the backlog has used up.
  async #catchUp(counter: Counter, cell: Cell, backlog: Backlog): Promise<void> {
    const { mirror, now, catchUpsInFlight } = this.#engine;
    const inFlight = catchUpsInFlight.get(counter.id);
    if (inFlight) return this.#deadline.run(() => inFlight);
    const snapshot = mirror.get(counter.id);
    const delivery = counter
      .catchUp(cell, backlog)
      .then((item) => mirror.caughtUp(counter.id, snapshot, item, now()))
      .finally(() => catchUpsInFlight.delete(counter.id));
    catchUpsInFlight.set(counter.id, delivery);
    return delivery;
  }

  #localCell({ id }: Counter): Cell {
    const { mirror } = this.#engine;
    return {
      known: mirror.get(id).item,
      read: async () => mirror.get(id).item,
      write: async (change) => mirror.write(id, change),
    };
  }
}

export function tooManyRaces(): LimiterError {
  return new LimiterError('STORE_BUSY', 'other instances kept changing one key; its clients are told to retry.');
}
