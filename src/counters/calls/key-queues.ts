import type { Item } from '../../store/contract.js';

/** The SDK has 50 sockets. If one key that hangs could take them all, the probe would hang too. */
const MAX_CALLS_IN_FLIGHT = 16;

/** One call's place in its key's queue. */
export interface Turn {
  /** Present if the call has to wait. */
  readonly ready?: Promise<void>;
  /** The item, if a call that began after this one joined the queue has already fetched it. */
  newerItem(): Item | undefined;
  /** Makes room for the next call. `item` is the store's answer, if there was one. */
  end(item?: Item): void;
}

interface Queue {
  inFlight: number;
  /** Each function starts a waiting call, and returns false if that call has given up. */
  readonly waiting: (() => boolean)[];
  /** How many calls have started. */
  started: number;
  /** The answer to the call that started last, of those that have one. */
  latest?: { readonly callNumber: number; readonly item: Item };
}

/** Limits how many calls this instance has in flight for each key. */
export class KeyQueues {
  readonly #queues = new Map<string, Queue>();

  join(id: string, place: 'front' | 'back'): Turn {
    const queue = this.#queues.get(id) ?? { inFlight: 0, waiting: [], started: 0 };
    this.#queues.set(id, queue);
    const startedBefore = queue.started;
    let callNumber: number | undefined;
    let hasEnded = false;

    function start(): void {
      queue.inFlight += 1;
      queue.started += 1;
      callNumber = queue.started;
    }

    function wait(resolve: () => void): void {
      queue.waiting[place === 'front' ? 'unshift' : 'push'](() => {
        if (hasEnded) return false;
        start();
        resolve();
        return true;
      });
    }

    const ready = queue.inFlight < MAX_CALLS_IN_FLIGHT ? undefined : new Promise<void>(wait);
    if (!ready) start();
    return {
      ready,
      newerItem: () => (queue.latest && queue.latest.callNumber > startedBefore ? queue.latest.item : undefined),
      end: (item) => {
        hasEnded = true;
        if (callNumber === undefined) return;
        if (item && callNumber > (queue.latest?.callNumber ?? 0)) queue.latest = { callNumber, item };
        queue.inFlight -= 1;
        this.#startNext(id, queue);
      },
    };
  }

  #startNext(id: string, queue: Queue): void {
    while (queue.waiting.length > 0) {
      if (queue.waiting.shift()?.()) return;
    }
    if (queue.inFlight === 0) this.#queues.delete(id);
  }
}
