import type { OnStoreError, Report } from '../../base/events.js';
import type { Store } from '../contract.js';
import { Calls } from './calls.js';
import { Fallback } from './fallback.js';
import { Health } from './health.js';
import { Mirror } from './mirror.js';
import { Outbox } from './outbox.js';
import { ResilientVisit } from './resilient-visit.js';
import type { FirstVisit } from './visit.js';

export interface ResilientStore {
  visit(): FirstVisit;
  /** Drops what this instance remembers of the counters whose ids begin so. */
  forget(idPrefix: string): void;
}

/** Makes a store survive faults, with a deadline, a probe, a mirror and an outbox. */
export function resilientStore(
  store: Store,
  onStoreError: OnStoreError,
  now: () => number,
  report: Report,
): ResilientStore {
  const health = new Health(store, onStoreError, now, report);
  const mirror = new Mirror(now);
  const outbox = new Outbox(store, now, report);
  const fallback = new Fallback(mirror, now);
  const parts = { store, onStoreError, report, health, mirror, outbox, fallback };
  return {
    visit: () => new ResilientVisit(new Calls(parts)),
    forget(idPrefix) {
      mirror.forget(idPrefix);
      outbox.forget(idPrefix);
    },
  };
}
