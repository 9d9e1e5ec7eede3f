import { LimiterError } from '../../base/errors.js';
import type { CounterName } from '../../identity/keys.js';
import { applyChange } from '../../store/changes.js';
import type { Item } from '../../store/contract.js';
import { secondAfter } from '../../store/item.js';
import { type Spend, unitsOf, type WithdrawSpend } from '../../store/units.js';
import type { Ask, StoreCalls } from '../calls/store-calls.js';
import { Claim, isThrottle } from '../claim.js';
import { addToOutageShare, fitsOutageShare } from './outage-share.js';
import { oweCharge, unitsMissingFrom } from './owed-units.js';
import { PendingCharge } from './pending-charge.js';
import { currentSlice, type Quota, roomIn } from './slices.js';
import { charging, spending } from './writes.js';

/** What one request was given. */
export interface Spent {
  /** Zero if there was no room. */
  readonly units: number;
  readonly slice: number;
  /** The counter afterwards. */
  readonly item: Item;
  /** Units in `item` that went to later requests of the same write. */
  readonly laterUnits?: number;
  /** The write, if it carried no other request's units. */
  readonly ownWrite?: Spend;
  /** What will bring the units to the store, if they were given from memory. */
  readonly charge?: PendingCharge;
}

/** What a shared spend needs of a request's counter. */
interface Counter {
  readonly calls: StoreCalls;
  readonly name: CounterName;
  readonly quota: Quota;
  now(): number;
  known(): Item;
  readOrRefuse(): Promise<Item>;
  lookOrRefuse(): Promise<Item>;
  undo(spent: Spent): Promise<Item>;
  withdrawalOf(write: Spend): WithdrawSpend;
}

export interface SpendRequest {
  readonly counter: Counter;
  readonly ask: Ask;
  readonly cost: number;
  /** More than the cost for a lease, which takes spare units if there are any. */
  readonly atMost: number;
}

/** `'again'` means that the request may still fit, and has to join the next write. An error refuses it. */
export type SpendResult = Spent | 'again' | LimiterError;

/**
 * One write for the requests that want units of one counter at the same time, under the same quota. The first request
 * makes the calls. The reply shows everyone who came before, so who is admitted is decided only from the reply.
 */
export class SharedSpend {
  readonly #counter: Counter;
  readonly #ask: Ask;
  readonly #claim: Claim<Spend>;
  readonly #nowMs: number;
  readonly #slice: number;
  /** The claim's receipt stands for units that admitted requests owe. */
  #mustNotWithdraw = false;

  constructor(private readonly requests: readonly SpendRequest[]) {
    const { counter, ask } = requests[0] as SpendRequest;
    this.#counter = counter;
    this.#ask = ask;
    this.#claim = new Claim(counter.calls, counter.name);
    this.#nowMs = counter.now();
    this.#slice = currentSlice(counter.quota, this.#nowMs);
  }

  /** Returns a result for each request. An error that it throws refuses them all, and leaves nothing behind. */
  async run(): Promise<SpendResult[]> {
    const counter = this.#counter;
    try {
      return await this.#askStore();
    } catch (error) {
      if (!isThrottle(error)) throw error;
      return await this.#decideOnThrottledTable(error);
    } finally {
      const [write] = this.#claim.writes;
      if (write && this.#claim.isInDoubt && !this.#mustNotWithdraw) await this.#withdraw(write);
      for (const request of this.requests) request.counter.calls.shareOutcomeOf(counter.calls);
    }
  }

  async #askStore(): Promise<SpendResult[]> {
    const counter = this.#counter;
    // A write that fails is billed as a write, so a quota that is probably spent is checked with a read.
    const start = this.#unitsToAskFor(counter.known()) > 0 ? counter.known() : await counter.lookOrRefuse();
    const result = await this.#claim.make(this.#ask, start, (item, { receipt, dropReceipts }) => {
      const units = this.#unitsToAskFor(item);
      return units > 0 ? { receipt, dropReceipts, ...spending(item, counter.quota, this.#nowMs, units) } : undefined;
    });
    if (!result) return this.#admitFromMemory(this.requests);
    if (result.outcome === 'granted') return this.#shareOut(result.item);
    if (result.outcome === 'full') return this.requests.map(() => this.#noRoom(result.item));
    const error = new LimiterError(
      'STORE_BUSY',
      'other instances kept changing one key; its clients are told to retry.',
    );
    return this.requests.map(() => error);
  }

  #unitsToAskFor(item: Item): number {
    const room = this.#roomIn(item);
    return sum(unitsForEach(this.requests, room));
  }

  /** An instance that knew too little finds out here that the write went over the limit, and gives the excess back. */
  async #shareOut(reply: Item): Promise<SpendResult[]> {
    const slice = this.#slice;
    const write = { ...(this.#claim.writes[0] as Spend), units: unitsOf(reply, this.#claim.receipt) };
    const roomBefore = this.#roomIn(reply) + write.units;
    const shares = unitsForEach(this.requests, Math.min(write.units, roomBefore));
    const ownWriteFor = (units: number): Spend | undefined => (units === write.units ? write : undefined);
    this.#mustNotWithdraw = true;

    const admitted = sum(shares);
    const excess = write.units - admitted;
    // The batch does not end before this, because the excess would make the next batch refuse cheaper requests.
    const item =
      excess > 0
        ? await this.#counter.undo({ units: excess, slice, item: reply, ownWrite: ownWriteFor(excess) })
        : reply;

    let laterUnits = admitted;
    return this.requests.map(({ cost }, index) => {
      const units = shares[index] ?? 0;
      const fitsInWhatIsLeft = admitted > 0 && cost <= roomBefore - admitted;
      if (units === 0) return fitsInWhatIsLeft ? 'again' : this.#noRoom(item);
      laterUnits -= units;
      return { units, slice, item, laterUnits, ownWrite: ownWriteFor(units) };
    });
  }

  #admitFromMemory(requests: readonly SpendRequest[]): SpendResult[] {
    const { calls, name, quota } = this.#counter;
    const { instance, isFailingOpen } = calls;
    const known = this.#counter.known();
    let room = this.#roomIn(known);
    const shares = requests.map(({ cost }): number | LimiterError => {
      if (isFailingOpen) return cost;
      if (cost > room) return 0;
      if (!fitsOutageShare(instance, name.id, quota, cost)) return outageShareIsUsed();
      addToOutageShare(instance, name.id, quota, cost);
      room -= cost;
      return cost;
    });
    const admitted = sum(shares.filter((share) => typeof share === 'number'));
    if (admitted === 0) return shares.map((share) => (typeof share === 'number' ? this.#noRoom(known) : share));

    const receipts = { receipt: this.#claim.receipt, dropReceipts: [] };
    const write = { ...charging(known, quota, this.#nowMs, admitted, this.#slice), ...receipts };
    const charge = this.#owe(write);
    const remembered = instance.mirror.apply(name.id, write).item;
    const item = isFailingOpen ? (applyChange({}, write) ?? {}) : remembered;
    let laterUnits = admitted;
    return shares.map((units) => {
      if (typeof units !== 'number') return units;
      if (units === 0) return this.#noRoom(item);
      laterUnits -= units;
      const ownWrite = this.#mustNotWithdraw && units === admitted ? write : undefined;
      return { units, slice: this.#slice, item, laterUnits, charge, ownWrite };
    });
  }

  /** If the unanswered write had these same units, the charge takes its receipt, and only one of the two can count. */
  #owe(write: Spend): PendingCharge {
    const { calls, name, quota } = this.#counter;
    this.#mustNotWithdraw = this.#claim.isInDoubt && this.#claim.writes.every(({ units }) => units === write.units);
    if (!this.#mustNotWithdraw) return oweCharge(calls.instance, name, quota, write);
    const charge = calls.instance.outbox.add(new PendingCharge(name, quota, write));
    charge.wasSent = true;
    return charge;
  }

  /** Any charge that takes the place of the withdrawn write leaves with the withdrawal. */
  async #withdraw(write: Spend): Promise<void> {
    const { calls, name } = this.#counter;
    const withdrawing = this.#claim.withdrawBeforeReply(this.#counter.withdrawalOf(write));
    await Promise.all([withdrawing, calls.degraded && calls.instance.outbox.sendBacklogOf(name.id)]);
  }

  /** A throttled table can still be read. An empty counter admits one request, and any other counter is busy. */
  async #decideOnThrottledTable(throttle: unknown): Promise<SpendResult[]> {
    const { calls, name } = this.#counter;
    const item = await this.#counter.readOrRefuse();
    if (this.#unitsToAskFor(item) === 0) return this.requests.map(() => this.#noRoom(item));
    const hasExpired = (item.expiresAtSeconds ?? 0) < secondAfter(this.#nowMs);
    const isEmpty = hasExpired || Object.values(item.counts ?? {}).every((units) => units <= 0);
    if (!isEmpty || calls.instance.outbox.has(name.id)) throw throttle;
    calls.degraded = true;
    return [...this.#admitFromMemory(this.requests.slice(0, 1)), ...this.requests.slice(1).map(() => 'again' as const)];
  }

  #roomIn(item: Item): number {
    const { calls, name, quota } = this.#counter;
    // An item that was changed from memory has the pending charges in it already.
    const isFromStore = calls.instance.mirror.get(name.id).heardAtMs !== undefined;
    return roomIn(item, quota, this.#nowMs) - (isFromStore ? unitsMissingFrom(item, calls.instance, name) : 0);
  }

  #noRoom(item: Item): Spent {
    return { units: 0, slice: this.#slice, item };
  }
}

/**
 * Shares out `room` in order of arrival. A request that does not fit gets zero, and holds up nobody behind it. The
 * last request that fits also gets a lease's spare units.
 */
function unitsForEach(requests: readonly SpendRequest[], room: number): number[] {
  let total = 0;
  const shares = requests.map(({ cost }) => {
    if (total + cost > room) return 0;
    total += cost;
    return cost;
  });
  const last = shares.findLastIndex((units) => units > 0);
  const spare = Math.min(room, requests[last]?.atMost ?? 0) - total;
  return spare > 0 ? shares.with(last, (shares[last] ?? 0) + spare) : shares;
}

function sum(numbers: readonly number[]): number {
  return numbers.reduce((total, number) => total + number, 0);
}

function outageShareIsUsed(): LimiterError {
  return new LimiterError('STORE_UNAVAILABLE', 'the store is down, and this instance has used its share of a quota.');
}
