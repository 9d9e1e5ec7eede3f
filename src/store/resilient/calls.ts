import type { Item, ItemKey, Store, WriteResult } from '../contract.js';
import { PendingRefund } from '../refund.js';
import { Deadline } from './deadline.js';
import type { Fallback } from './fallback.js';
import { Line, type LineParts } from './line.js';
import type { Mirror } from './mirror.js';
import type { Letter, Outbox } from './outbox.js';
import type { Counter } from './visit.js';

/** What one instance keeps between requests. */
export interface InstanceParts extends LineParts {
  readonly store: Store;
  readonly mirror: Mirror;
  readonly fallback: Fallback;
  readonly outbox: Outbox;
}

type Call<T> = (key: ItemKey, signal: AbortSignal) => Promise<T>;

/** One visit's calls to the store. Each keeps the mirror up to date, and returns undefined if it got no answer. */
export class Calls {
  #hasSentOldLetters = false;

  constructor(
    readonly parts: InstanceParts,
    readonly line: Line = new Line(parts),
  ) {}

  followUp(): Calls {
    return new Calls(this.parts, new Line(this.parts, this.line));
  }

  async read(counter: Counter): Promise<Item | undefined> {
    const read: Call<{ item: Item }> = async (key, signal) => ({ item: await this.parts.store.read(key, signal) });
    return (await this.#call(counter, 'read', read))?.item;
  }

  write(counter: Counter, send: Call<WriteResult>): Promise<WriteResult | undefined> {
    return this.#call(counter, 'write', send);
  }

  /** Sends a letter and waits for the answer. Never throws, and without an answer the letter stays in the outbox. */
  async deliver(letter: Letter): Promise<Item | undefined> {
    const { outbox, health, mirror } = this.parts;
    const { counter, content } = letter;
    const line = this.line.isFollowUp ? this.line : new Line(this.parts, this.line);
    // A refund is a read and then a write, so it gets the time of two calls.
    const allowanceMs = health.allowanceMs() + (content instanceof PendingRefund ? health.timeoutMs() : 0);
    const send = async (): Promise<Item> => {
      await outbox.sendAll(counter.id);
      return new Deadline(health, allowanceMs).call('write', () => outbox.send(letter));
    };
    const item = await outbox.awaiting([letter], () => line.ask(counter, send));
    if (item) {
      mirror.learn(counter.id, item);
      return item;
    }
    this.line.degraded = true;
    // Even a store that seems down may apply it. Only units wait out a pause, since nobody is locked out by that.
    const isUnits = content instanceof PendingRefund || content.kind === 'spend';
    if (!letter.wasSent && !(isUnits && health.isPaused())) await outbox.sendAll(counter.id);
    return undefined;
  }

  /** The counter's own letters go before the call, and a few of other counters' after it. */
  async #call<T extends { item: Item }>(
    counter: Counter,
    kind: 'read' | 'write',
    call: Call<T>,
  ): Promise<T | undefined> {
    const { outbox, mirror } = this.parts;
    const answer = await this.line.ask(counter, async (key) => {
      if (outbox.has(counter)) await outbox.sendAll(counter.id);
      return this.line.deadline.call(kind, (signal) => call(key, signal));
    });
    if (!answer) return undefined;
    mirror.learn(counter.id, answer.item);
    if (!this.#hasSentOldLetters) {
      this.#hasSentOldLetters = true;
      await outbox.sendSome();
    }
    return answer;
  }
}
