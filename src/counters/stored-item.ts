import type { CounterName } from '../identity/keys.js';
import type { Change, Item, WriteResult } from '../store/contract.js';
import { type Ask, reading, type StoreCalls, writing } from './calls/store-calls.js';

/** One request's view of one item. Each method asks the store, and turns to the mirror if that gives no answer. */
export class StoredItem<Name extends CounterName = CounterName> {
  constructor(
    readonly calls: StoreCalls,
    readonly name: Name,
  ) {}

  /** What this instance last knew, however long ago. */
  known(): Item {
    return this.calls.instance.mirror.get(this.name.id).item;
  }

  /** What the store said lately. The default is within two seconds, which is recent enough to refuse on. */
  recent(withinMs?: number): Item | undefined {
    return this.calls.instance.mirror.recent(this.name.id, withinMs);
  }

  /** For a decision. Throws an error for `reasonFor` if the request has to be refused. */
  async readOrRefuse(): Promise<Item> {
    const item = await this.#readWith(this.calls.askOrRefuse);
    return item ?? (this.calls.isFailingOpen ? {} : this.fromMemory());
  }

  /** For a caller who only wants to know. Throws only under `onStoreError: 'deny'`. */
  async peek(): Promise<Item> {
    return (await this.#readWith(this.calls.askOrThrowUnderDeny)) ?? this.fromMemory();
  }

  /** Never throws. `assumed` is the answer if the store gives none. */
  async read(assumed?: Item): Promise<Item> {
    return (await this.#readWith(this.calls.ask)) ?? assumed ?? this.fromMemory();
  }

  /** Tries a change once. Never throws. */
  async write(change: Change): Promise<WriteResult> {
    return (await this.calls.ask(this.name, writing(this.calls.instance, change))) ?? this.writeInMemory(change);
  }

  async #readWith(ask: Ask): Promise<Item | undefined> {
    return (await ask(this.name, reading(this.calls.instance)))?.item;
  }

  /** The item that counts while the store is down. */
  protected fromMemory(): Item {
    return this.known();
  }

  protected writeInMemory(change: Change): WriteResult {
    return this.calls.instance.mirror.apply(this.name.id, change);
  }
}
