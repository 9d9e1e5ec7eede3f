import { causedBy, hasCode, messageOf } from '../../base/errors.js';
import type { OnStoreError, Report } from '../../base/events.js';
import { withTimeout } from '../../base/timeout.js';
import type { Change, Item, ItemKey, Store, WriteResult } from '../contract.js';
import { type Deadline, startDeadline } from './deadline.js';
import { Health } from './health.js';
import { Mirror, mayHaveLanded } from './mirror.js';
import type { Counter, FirstVisit, ResilientStore, StoredItem, Visit } from './visit.js';

/** Makes a store survive faults, with a deadline, a probe, a mirror and a backlog. */
export function resilientStore(
  store: Store,
  onStoreError: OnStoreError,
  now: () => number,
  report: Report,
): ResilientStore {
  const health = new Health(store, onStoreError, now, report);
  const mirror = new Mirror(now);

  /** `decision` is given for a follow-up: the visit that it follows. */
  function startVisit(decision?: Visit): FirstVisit {
    let started: Deadline | undefined;
    const deadline = (): Deadline => (started ??= startDeadline(store, health));
    // Nobody waits twice for a store that is down.
    let isOffline = decision?.degraded ?? false;

    async function isOnline(trial?: () => Promise<void>): Promise<boolean> {
      if (!isOffline && !(await health.isWorthAsking(trial))) isOffline = true;
      return !isOffline;
    }

    function goOffline(error: unknown): void {
      if (!isOffline) health.failed(error);
      isOffline = true;
    }

    function onError(error: unknown): void {
      const isBusy = hasCode(error, 'STORE_BUSY');
      if (decision) {
        report({ type: 'cleanup-failed', message: messageOf(error) });
        // If the store answered the decision, trouble with one item in its follow-up is no outage.
        if (!isBusy && decision.storeMs === undefined) goOffline(error);
      } else if (isBusy) {
        report({ type: 'contended', message: messageOf(error) });
        // Do not fall back here: each instance would allow five more guesses from its own memory.
        throw error;
      } else goOffline(error);
    }

    function deliver(counter: Counter, key: ItemKey): Promise<void> {
      const calls = deadline();
      const stored: StoredItem = { read: (other) => calls.read(other ?? key), write: (one) => calls.write(key, one) };
      return calls.wait(() => mirror.deliver(counter, stored));
    }

    /** The store's answer, or nothing if memory has to answer. */
    async function ask<T>(counter: Counter, call: (key: ItemKey) => Promise<T>): Promise<T | undefined> {
      const { id, key } = counter;
      let cause: unknown;
      if (key && (await isOnline())) {
        const [startedAtTick, earlierMs] = [performance.now(), visit.storeMs ?? 0];
        try {
          if (mirror.get(id).backlog) await deliver(counter, key);
          return await call(key);
        } catch (error) {
          cause = error;
          onError(error);
        } finally {
          visit.storeMs = earlierMs + performance.now() - startedAtTick;
        }
      }
      visit.degraded = true;
      visit.isWaived = onStoreError === 'allow';
      if (onStoreError !== 'deny' || decision) return undefined;
      throw causedBy(cause, 'STORE_UNAVAILABLE', "the store is down and onStoreError is 'deny'; try again shortly.");
    }

    async function read(counter: Counter): Promise<Item> {
      const item = await ask(counter, (key) => deadline().read(key));
      if (item) mirror.learn(counter.id, item);
      return item ?? visit.known(counter);
    }

    async function write(counter: Counter, change: Change): Promise<WriteResult> {
      let isInDoubt = false;
      const doubt = (error: unknown): never => {
        isInDoubt = mayHaveLanded(error);
        mirror.doubt(counter.id, change);
        throw error;
      };
      const result = await ask(counter, (key) => deadline().write(key, change, !decision).catch(doubt));
      if (result) mirror.learn(counter.id, result.item);
      return result ?? mirror.write(counter.id, change, isInDoubt);
    }

    const visit: FirstVisit = {
      degraded: false,
      isWaived: false,
      storeMs: undefined,
      known: ({ id }) => mirror.get(id).item,
      recent: ({ id }) => mirror.recent(id),
      read,
      write,
      followUp: () => startVisit(visit),
      async loadSecret(keys) {
        const load = (): Promise<void> => keys.load((fetching) => deadline().wait(() => fetching));
        // It is the secret that has been failing, so a pause is ended by its fetch and not by a probe.
        if (await isOnline(load)) await health.warmUpDuring(load()).catch(goOffline);
      },
      async loadPolicy(refresh) {
        if (!(await isOnline())) return;
        const ms = deadline().allowanceMs - health.timeoutMs() / 2;
        await refresh((key) =>
          deadline().wait(() => withTimeout('the store', ms, (signal) => store.read(key, signal))),
        );
      },
    };
    return visit;
  }

  return { visit: () => startVisit(), forget: (idPrefix) => mirror.forget(idPrefix) };
}
