import { causedBy } from '../../base/errors.js';
import { timedOut, withTimeout } from '../../base/timeout.js';
import { tokensAddedBy } from '../changes.js';
import type { Change, Item, ItemKey, Store, WriteResult } from '../contract.js';
import type { Health } from './health.js';

/** How long a write to a slow key is followed after its decision has given up. */
const LATE_REPLY_MS = 5000;

/** The store calls of one decision. When time is up they throw STORE_BUSY for a slow key, and otherwise TIMEOUT. */
export interface Deadline {
  readonly allowanceMs: number;
  wait<T>(work: () => Promise<T>): Promise<T>;
  read(key: ItemKey): Promise<Item>;
  write(key: ItemKey, change: Change, onSlowKey?: 'take back'): Promise<WriteResult>;
}

/**
 * A call that is still waiting at half time sends the probe. If that, or another decision's write, is answered
 * by the end, the store is up. The second half is counted from the probe, so a stalled process does not lose it.
 */
export function startDeadline(store: Store, health: Health): Deadline {
  const allowanceMs = health.allowanceMs();
  const halfwayAtTick = performance.now() + allowanceMs / 2;
  let endsAtTick = Number.POSITIVE_INFINITY;
  /** The count of answered writes, if only this decision's own had been answered since the probe. */
  let writesExpected = Number.POSITIVE_INFINITY;
  const isStoreUp = (): boolean => health.writesAnswered() > writesExpected;

  function timeIsUp(): Error {
    const timeout = timedOut('the store', allowanceMs);
    return isStoreUp() ? causedBy(timeout, 'STORE_BUSY', 'one key is slow; its clients are told to retry.') : timeout;
  }

  function run<T>(
    work: (signal: AbortSignal) => Promise<T>,
    onSlowKey?: (reply: Promise<T>) => Promise<void>,
  ): Promise<T> {
    if (performance.now() >= endsAtTick) return Promise.reject(timeIsUp());
    let timer: NodeJS.Timeout;
    return new Promise<T>((resolve, reject) => {
      const controller = new AbortController();
      const reply = work(controller.signal);
      const end = (): void => {
        reject(timeIsUp());
        const abort = (): void => controller.abort();
        if (onSlowKey && isStoreUp())
          withTimeout('the store', LATE_REPLY_MS, () => onSlowKey(reply)).then(abort, abort);
        else abort();
      };
      const passHalfway = (): void => {
        if (endsAtTick === Number.POSITIVE_INFINITY) {
          [endsAtTick, writesExpected] = [performance.now() + allowanceMs / 2, health.writesAnswered()];
          health.probe().catch(() => {});
        }
        timer = setTimeout(end, endsAtTick - performance.now());
      };
      timer = setTimeout(passHalfway, Math.max(0, halfwayAtTick - performance.now()));
      reply.then(resolve, reject);
    }).finally(() => clearTimeout(timer));
  }

  // The client hears "busy", but its write may still land. This is not awaited, or it would double the wait.
  async function takeBack(key: ItemKey, change: Change, reply: Promise<WriteResult>): Promise<void> {
    const send = (undo: Change): Promise<unknown> =>
      withTimeout('the store', LATE_REPLY_MS, (signal) => store.write(key, undo, signal));
    const [token] = tokensAddedBy(change);
    if (token) await send({ kind: 'release', token, tokens: [token], forgetStrikes: false });
    if (change.kind !== 'spend' || !(await reply).applied) return;
    const { window, amount, expiresAtSeconds } = change;
    await send({ kind: 'adjust', window, amount: -amount, dropWindows: [], expiresAtSeconds });
  }

  return {
    allowanceMs,
    wait: run,
    async read(key) {
      const item = await run((signal) => store.read(key, signal));
      health.answered('read');
      return item;
    },
    async write(key, change, onSlowKey) {
      const undo = (reply: Promise<WriteResult>): Promise<void> => takeBack(key, change, reply);
      const result = await run((signal) => store.write(key, change, signal), onSlowKey && undo);
      health.answered('write');
      writesExpected += 1;
      return result;
    },
  };
}
