import type { PendingWrite } from '../../counters/calls/pending-write.js';
import { type Call, StoreCalls } from '../../counters/calls/store-calls.js';
import type { CounterName } from '../../identity/keys.js';
import type { Item, WriteResult } from '../../store/contract.js';

/** Calls to a store in this process, for a replay. It cannot fail or be slow, so they need no deadline and no mirror. */
export class DirectCalls extends StoreCalls {
  #ids = 0;

  /** No other instance shares the store, so counting gives unique ids. */
  override newId(): string {
    return (this.#ids++).toString(36);
  }

  override async deliver(write: PendingWrite): Promise<Item> {
    const { store, outbox } = this.instance;
    const key = { partition: '', sort: write.counter.id };
    outbox.drop(write);
    return write.send({ read: () => store.read(key, NEVER), write: (change) => store.write(key, change, NEVER) });
  }

  protected override askInTime({ id }: CounterName, call: Call): Promise<WriteResult> {
    return call.send({ partition: '', sort: id }, NEVER);
  }
}

const NEVER = new AbortController().signal;
