import { causedBy } from '../../base/errors.js';
import { endsWithin, patiently, timedOut } from '../../base/timeout.js';
import { releasing, tokensAddedBy } from '../changes.js';
import type { Change, Item, ItemKey, Store, WriteResult } from '../contract.js';
import type { Health } from './health.js';

/** How long a write to a slow key is followed after its decision has given up. */
const LATE_REPLY_MS = 5000;

/** The store calls of one decision. When time is up they throw STORE_BUSY for a slow key, and otherwise TIMEOUT. */
export interface Deadline {
  readonly allowanceMs: number;
  wait<T>(work: () => Promise<T>): Promise<T>;
  read(key: ItemKey): Promise<Item>;
  write(key: ItemKey, change: Change, takeBackIfLate?: boolean): Promise<WriteResult>;
}

export function startDeadline(store: Store, health: Health): Deadline {
  const allowanceMs = health.allowanceMs();
  const halfwayAtTick = performance.now() + allowanceMs / 2;
  let endsAtTick = Number.POSITIVE_INFINITY;
  // The store is up if it answers the probe or, where that queues for a connection, another decision's write.
  // This decision's own writes prove nothing: a store that is too slow on every key still answers the first.
  let [ownWrites, otherWritesAtProbe] = [0, 0];
  const otherWrites = (): number => health.writesAnswered - ownWrites;
  const isStoreUp = (): boolean => otherWrites() > otherWritesAtProbe;

  function timeIsUp(): Error {
    const timeout = timedOut('the store', allowanceMs);
    return isStoreUp() ? causedBy(timeout, 'STORE_BUSY', 'one key is slow; its clients are told to retry.') : timeout;
  }

  async function wait<T>(
    work: (signal: AbortSignal) => Promise<T>,
    undo?: (late: Promise<T>) => Promise<void>,
  ): Promise<T> {
    if (performance.now() >= endsAtTick) throw timeIsUp();
    const controller = new AbortController();
    const reply = work(controller.signal);
    if (await endsWithin(halfwayAtTick - performance.now(), reply)) return reply;
    if (endsAtTick === Number.POSITIVE_INFINITY) {
      // The second half is counted from the probe, so that a stalled process does not lose it.
      endsAtTick = performance.now() + allowanceMs / 2;
      otherWritesAtProbe = otherWrites();
      health.probe().catch(() => {});
    }
    if (await endsWithin(endsAtTick - performance.now(), reply)) return reply;
    // This is not awaited, or it would double the wait.
    if (undo && isStoreUp()) endsWithin(LATE_REPLY_MS, undo(reply)).then(() => controller.abort());
    else controller.abort();
    throw timeIsUp();
  }

  async function read(key: ItemKey): Promise<Item> {
    const item = await wait((signal) => store.read(key, signal));
    health.answered('read');
    return item;
  }

  async function write(key: ItemKey, change: Change, takeBackIfLate?: boolean): Promise<WriteResult> {
    const undo = (late: Promise<WriteResult>): Promise<void> => takeBack(store, key, change, late);
    const result = await wait((signal) => store.write(key, change, signal), takeBackIfLate ? undo : undefined);
    health.answered('write');
    ownWrites += 1;
    return result;
  }

  return { allowanceMs, wait, read, write };
}

/** The client has heard "busy", but its write may still land. */
async function takeBack(store: Store, key: ItemKey, change: Change, late: Promise<WriteResult>): Promise<void> {
  const send = (undo: Change): Promise<unknown> => patiently((signal) => store.write(key, undo, signal));
  const [token] = tokensAddedBy(change);
  if (token) await send(releasing(token));
  if (change.kind !== 'spend' || !(await late).applied) return;
  const { window, amount, expiresAtSeconds } = change;
  await send({ kind: 'adjust', window, amount: -amount, dropWindows: [], expiresAtSeconds });
}
