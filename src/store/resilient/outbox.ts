import { DAY_MS, isWithin } from '../../base/duration.js';
import { hasCode } from '../../base/errors.js';
import type { Report } from '../../base/events.js';
import { without } from '../../base/lists.js';
import { endsWithin, retrying, withTimeout } from '../../base/timeout.js';
import {
  type Change,
  DEFAULT_TIMEOUT_MS,
  type Item,
  type ItemKey,
  type Release,
  type Spend,
  type Store,
  type Withdraw,
  type WriteResult,
} from '../contract.js';
import { PendingRefund } from '../refund.js';
import type { Counter } from './visit.js';

const MAX_LETTERS = 5000;

/** How many counters' letters go out with one decision. */
const COUNTERS_AT_A_TIME = 8;

/** How many of one counter's letters are sent again at once. A key that hangs must not take every connection. */
const RESENDS_AT_A_TIME = 8;

/** After this long, a letter that has no answer is sent again. */
const RESEND_AFTER_MS = 500;

/** A call is given up after the store's own deadline and this much more. */
const EXTRA_PATIENCE_MS = 1500;

/**
 * Time for a write to leave the process, on a new connection if need be. Lambda freezes an instance at its reply.
 * It is waited in steps, so that a process that stalls for a moment does not lose it all.
 */
const SEND_STEPS_MS = [10, 10, 10, 10, 10];

/** The pauses before a letter's second and third try. */
const RETRY_PAUSES_MS = [0, 40];

/** One thing that this instance owes the store. It is safe to send any number of times. */
export interface Letter {
  readonly counter: Counter;
  content: Spend | Release | Withdraw | PendingRefund;
  readonly staleAtMs: number;
  /** Until it has been sent, more units may be added to it. */
  wasSent: boolean;
  /** Some decision is waiting for its answer. */
  isAwaited: boolean;
  /** The copy that is on its way. */
  inFlight?: { readonly answer: Promise<Item>; readonly sinceMs: number };
}

/** Holds each charge, refund, release and withdrawal until the store has answered it. */
export class Outbox {
  /** By counter, oldest first. */
  readonly #letters = new Map<string, readonly Letter[]>();
  #count = 0;

  constructor(
    private readonly store: Store,
    private readonly now: () => number,
    private readonly report: Report,
  ) {}

  /** `wasSent` says that the store may have it already. */
  add(counter: Counter, content: Letter['content'], wasSent: boolean = false): Letter {
    // Units that have left their window count for nothing.
    const staleAtMs = this.now() + Math.min(counter.quota?.windowMs ?? DAY_MS, DAY_MS);
    const letter = { counter, content, staleAtMs, wasSent, isAwaited: false };
    this.#letters.set(counter.id, [...this.#lettersFor(counter.id), letter]);
    this.#count += 1;
    if (this.#count > MAX_LETTERS) this.#dropOldest();
    return letter;
  }

  /** Adds units that no write has carried. They join an unsent letter for the same slice, if there is one. */
  addUnits(counter: Counter, charge: Spend): Letter {
    const waiting = this.#lettersFor(counter.id).filter(({ wasSent, isAwaited }) => !wasSent && !isAwaited);
    const letter = waiting.find((one) => spendIn(one)?.slice === charge.slice);
    if (!letter) return this.add(counter, charge);
    letter.content = { ...charge, units: charge.units + (spendIn(letter)?.units ?? 0) };
    return letter;
  }

  /** Takes units out of a letter again. Returns false if it is too late, because the letter has been sent. */
  removeUnits(letter: Letter, units: number): boolean {
    const spend = spendIn(letter);
    if (!spend || letter.wasSent) return false;
    letter.content = { ...spend, units: spend.units - units };
    if (spend.units === units) this.remove(letter);
    return true;
  }

  remove(letter: Letter): void {
    const { id } = letter.counter;
    const letters = this.#lettersFor(id);
    const others = letters.filter((other) => other !== letter);
    this.#count -= letters.length - others.length;
    if (others.length > 0) this.#letters.set(id, others);
    else this.#letters.delete(id);
  }

  forget(idPrefix: string): void {
    for (const [id, letters] of this.#letters) {
      if (id.startsWith(idPrefix)) for (const letter of letters) this.remove(letter);
    }
  }

  has({ id }: Counter): boolean {
    return this.#letters.has(id);
  }

  /** Returns the item afterwards. If it throws, the letter stays for a later decision to send. */
  send(letter: Letter): Promise<Item> {
    const { inFlight } = letter;
    if (inFlight && isWithin(RESEND_AFTER_MS, inFlight.sinceMs, this.now())) return inFlight.answer;
    const answer = this.#post(letter).finally(() => {
      if (letter.inFlight?.answer === answer) letter.inFlight = undefined;
    });
    letter.inFlight = { answer, sinceMs: this.now() };
    return answer;
  }

  /** Sends one counter's letters. It waits until they have left, but not for slow answers. */
  async sendAll(id: string): Promise<void> {
    for (const letter of this.#lettersFor(id)) if (letter.staleAtMs <= this.now()) this.remove(letter);
    const letters = this.#lettersFor(id).filter(({ isAwaited }) => !isAwaited);
    if (letters.length === 0) return;
    const refunds = letters.filter(({ content }) => content instanceof PendingRefund);
    const others = without(letters, refunds);
    const unsent = others.filter(({ wasSent }) => !wasSent);
    const sending = Promise.all([
      this.#sendInBatches(unsent, unsent.length),
      this.#sendInBatches(without(others, unsent), RESENDS_AT_A_TIME),
      // One by one, because refunds that race each other can lapse.
      this.#sendInBatches(refunds, 1),
    ]);
    await this.awaiting(letters, async () => {
      for (const stepMs of SEND_STEPS_MS) if (await endsWithin(stepMs, sending)) return;
    });
  }

  /** Sends the letters of the few counters that have waited longest. */
  async sendSome(): Promise<void> {
    const ids: string[] = [];
    for (const [id, letters] of this.#letters) {
      if (letters.some(({ isAwaited }) => !isAwaited)) ids.push(id);
      if (ids.length === COUNTERS_AT_A_TIME) break;
    }
    for (const id of ids) {
      // To the back of the queue, so that a key that never answers cannot block the rest.
      const letters = this.#lettersFor(id);
      this.#letters.delete(id);
      this.#letters.set(id, letters);
    }
    await Promise.all(ids.map((id) => this.sendAll(id)));
  }

  /** Keeps parallel decisions from sending these letters too while `wait` runs. */
  async awaiting<T>(letters: readonly Letter[], wait: () => Promise<T>): Promise<T> {
    for (const letter of letters) letter.isAwaited = true;
    try {
      return await wait();
    } finally {
      for (const letter of letters) letter.isAwaited = false;
    }
  }

  async #sendInBatches(letters: readonly Letter[], size: number): Promise<void> {
    for (let start = 0; start < letters.length; start += size) {
      const batch = letters.slice(start, start + size);
      const owed = batch.filter((letter) => this.#lettersFor(letter.counter.id).includes(letter));
      await Promise.all(owed.map((letter) => this.send(letter)));
    }
  }

  async #post(letter: Letter): Promise<Item> {
    const { counter, content } = letter;
    const key = counter.key();
    if (!key) throw new Error('The secret is missing.');
    letter.wasSent = true;
    const access = {
      read: () => this.#persistently((signal) => this.store.read(key, signal)),
      write: (change: Change) => this.#write(key, change),
    };
    if (content instanceof PendingRefund) {
      // A refund may be for units that another letter brings.
      await this.#sendInBatches(this.#lettersFor(counter.id).filter(spendIn), RESENDS_AT_A_TIME);
    }
    const item = content instanceof PendingRefund ? await content.send(access) : (await access.write(content)).item;
    this.remove(letter);
    return item;
  }

  async #write(key: ItemKey, change: Change): Promise<WriteResult> {
    let copies = 0;
    const result = await this.#persistently((signal) => {
      copies += 1;
      return this.store.write(key, change, signal);
    });
    return copies > 1 ? { ...result, wasResent: true } : result;
  }

  /** The instance may never run again, so a letter gets its further tries at once. */
  #persistently<T>(call: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const mayPass = (error: unknown): boolean => !hasCode(error, 'ACCESS_DENIED', 'TABLE_NOT_FOUND', 'TIMEOUT');
    const patienceMs = (this.store.timeoutMs ?? DEFAULT_TIMEOUT_MS) + EXTRA_PATIENCE_MS;
    return retrying(RETRY_PAUSES_MS, mayPass, () => withTimeout('the store', patienceMs, call));
  }

  #lettersFor(id: string): readonly Letter[] {
    return this.#letters.get(id) ?? [];
  }

  #dropOldest(): void {
    const [letters = []] = this.#letters.values();
    if (letters[0]) this.remove(letters[0]);
    const message = `More than ${MAX_LETTERS} writes are waiting for the store, so the oldest are being dropped.`;
    this.report({ type: 'cleanup-failed', message });
  }
}

function spendIn({ content }: Letter): Spend | undefined {
  return 'kind' in content && content.kind === 'spend' ? content : undefined;
}
