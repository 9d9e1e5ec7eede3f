import { causedBy, hasCode, messageOf } from '../../base/errors.js';
import type { OnStoreError } from '../../base/events.js';
import type { Report } from '../../base/reporter.js';
import { withTimeout } from '../../base/timeout.js';
import type { ItemKey, Store } from '../contract.js';
import { type Deadline, startDeadline } from './deadline.js';
import { deliver, mayHaveLanded } from './delivery.js';
import { Health } from './health.js';
import { Mirror } from './mirror.js';
import type { Counter, ResilientStore, Visit } from './visit.js';

const WARM_UP_PATIENCE_MS = 100;

/** Makes a store survive faults, with a deadline, a probe, a mirror and a backlog. */
export function resilientStore(
  store: Store,
  onStoreError: OnStoreError,
  now: () => number,
  report: Report,
): ResilientStore {
  const health = new Health(store, onStoreError, now, report);
  const mirror = new Mirror(now);
  const deliveries = new Map<string, Promise<void>>();

  /** `decision` is given for a follow-up: the visit that it follows. */
  function startVisit(decision?: Visit): ReturnType<ResilientStore['visit']> {
    let started: Deadline | undefined;
    const deadline = (): Deadline => (started ??= startDeadline(store, health));
    // Nobody waits twice for a store that is down.
    let isOffline = decision?.degraded ?? false;

    function goOffline(error: unknown): void {
      if (!isOffline) health.failed(error);
      isOffline = true;
    }

    async function isOnline(trial = (): Promise<void> => health.probe()): Promise<boolean> {
      if (!isOffline && health.isPaused()) await health.resume(trial);
      isOffline ||= health.isPaused();
      return !isOffline;
    }

    function onError(error: unknown): void {
      const isBusy = hasCode(error, 'STORE_BUSY');
      if (decision || isBusy) report({ type: decision ? 'cleanup-failed' : 'contended', message: messageOf(error) });
      // Do not fall back here: each instance would allow five more guesses from its own memory.
      if (isBusy && !decision) throw error;
      // Once the store has answered a decision, trouble with one item in its follow-up is no outage.
      if (!isBusy && decision?.storeMs === undefined) goOffline(error);
    }

    // Decisions that arrive during a delivery wait for it, or they would get the guesses that it has used up.
    function deliverBacklog(counter: Counter, key: ItemKey): Promise<void> {
      const underWay = deliveries.get(counter.id);
      if (underWay) return deadline().wait(() => underWay);
      const delivery = deliver(mirror, counter, key, deadline()).finally(() => deliveries.delete(counter.id));
      deliveries.set(counter.id, delivery);
      return delivery;
    }

    /** The store's answer, or nothing if memory has to answer. */
    async function ask<T>(counter: Counter, call: (key: ItemKey) => Promise<T>): Promise<T | undefined> {
      let cause: unknown;
      if (counter.key && (await isOnline())) {
        const [startedAtTick, earlierMs] = [performance.now(), visit.storeMs ?? 0];
        try {
          if (mirror.get(counter.id).backlog) await deliverBacklog(counter, counter.key);
          return await call(counter.key);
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

    const visit: ReturnType<ResilientStore['visit']> = {
      degraded: false,
      isWaived: false,
      storeMs: undefined,
      known: ({ id }) => mirror.get(id).item,
      recent: ({ id }) => mirror.recent(id),
      followUp: () => startVisit(visit),

      async read(counter) {
        const item = await ask(counter, (key) => deadline().read(key));
        if (item) mirror.learn(counter.id, item);
        return item ?? visit.known(counter);
      },

      async write(counter, change) {
        let isInDoubt = false;
        const result = await ask(counter, (key) =>
          deadline()
            .write(key, change, decision ? undefined : 'take back')
            .catch((error: unknown) => {
              isInDoubt = mayHaveLanded(error);
              mirror.doubt(counter.id, change);
              throw error;
            }),
        );
        if (result) mirror.learn(counter.id, result.item);
        return result ?? mirror.write(counter.id, change, isInDoubt);
      },

      async require(load) {
        const loadInTime = (): Promise<void> => load((work) => deadline().wait(() => work));
        if (!(await isOnline(loadInTime))) return;
        // If the fetch has to wait for the network, the connection to the store is opened meanwhile.
        let warming: Promise<void> | undefined;
        const timer = setTimeout(() => {
          warming = health.warmUp();
        });
        await loadInTime().catch(goOffline);
        clearTimeout(timer);
        // A call made before that connection is free would open another.
        if (warming && !isOffline)
          await withTimeout('the store', WARM_UP_PATIENCE_MS, async () => warming).catch(() => {});
      },

      async consult(use) {
        if (!(await isOnline())) return;
        const ms = deadline().allowanceMs - health.timeoutMs() / 2;
        await use((key) => deadline().wait(() => withTimeout('the store', ms, (signal) => store.read(key, signal))));
      },
    };
    return visit;
  }

  return { visit: () => startVisit(), forget: (idPrefix) => mirror.forget(idPrefix) };
}
