import type { OnStoreError, Report } from '../../base/events.js';
import type { Store } from '../../store/contract.js';
import { StoreHealth } from './health.js';
import { KeyQueues } from './key-queues.js';
import { Mirror } from './mirror.js';
import { Outbox } from './outbox.js';
import { UnansweredWrites } from './unanswered.js';

/** What one limiter in one process keeps between requests. */
export interface Instance {
  readonly store: Store;
  readonly onStoreError: OnStoreError;
  readonly now: () => number;
  readonly report: Report;
  readonly health: StoreHealth;
  readonly mirror: Mirror;
  readonly queues: KeyQueues;
  readonly unanswered: UnansweredWrites;
  readonly outbox: Outbox;
}

export function createInstance(store: Store, onStoreError: OnStoreError, now: () => number, report: Report): Instance {
  const health = new StoreHealth(store, onStoreError, now, report);
  const queues = new KeyQueues();
  const unanswered = new UnansweredWrites(store, now);
  const outbox = new Outbox(store, queues, unanswered, now, report);
  return { store, onStoreError, now, report, health, mirror: new Mirror(now), queues, unanswered, outbox };
}
