import { hasCode, LimiterError } from '../../base/errors.js';
import { without } from '../../base/lists.js';
import { retrying } from '../../base/timeout.js';
import { applyChange, ticketsIn } from '../changes.js';
import type { Item, ItemKey, Refund, Release, Spend, Withdraw, WriteResult } from '../contract.js';
import { hasReceipt, newReceipt, oldReceiptsWithoutUnits, unitsOf } from '../receipts.js';
import { PendingRefund } from '../refund.js';
import type { Calls, InstanceParts } from './calls.js';
import type { Letter } from './outbox.js';
import type { Claim, ClaimPlan, ClaimResult, Counter } from './visit.js';

/** A claim that loses a race learns the winner's item, so a few rounds are enough for all but a hot key. */
const MAX_ROUNDS = 5;

/** The longest pauses before a claim is sent again to a throttled table. */
const THROTTLE_PAUSES_MS = [50, 100, 200];

/** One decision's claim on one counter, from its first write to its release or withdrawal. */
export class TrackedClaim {
  /** All rounds share it, so that at most one of them can ever apply. */
  readonly #receipt = newReceipt();
  #claim: Claim | undefined;
  #isConfirmed = false;
  /** Copies that got no answer. They may have landed, or may yet. */
  #unanswered = 0;
  /** Brings the units of a spend that this instance granted alone to the store. */
  #letter: Letter | undefined;

  constructor(
    private readonly parts: InstanceParts,
    private readonly counter: Counter,
    private readonly plan: ClaimPlan,
  ) {}

  async make(calls: Calls, from: Item): Promise<ClaimResult> {
    let result: ClaimResult | undefined;
    try {
      result = (await this.#askStore(calls, from)) ?? this.#decideAlone(calls.line.isWaived);
    } catch (error) {
      if (!hasCode(error, 'STORE_THROTTLED')) throw error;
      result = await this.#decideOnThrottledTable(calls, error);
    } finally {
      if (!result?.isGranted && this.#claim && this.#unanswered > 0) {
        this.parts.outbox.add(this.counter, this.#withdrawal(this.#claim));
        await this.parts.outbox.sendAll(this.counter.id);
      }
    }
    return result;
  }

  /** Returns the item afterwards. */
  async withdraw(calls: Calls): Promise<Item> {
    const { outbox, fallback } = this.parts;
    const claim = this.#claim;
    if (!claim) return fallback.read(this.counter);
    const withdrawal = this.#withdrawal(claim);
    let stored: Item | undefined;
    if (this.#isConfirmed || this.#unanswered > 0) {
      if (this.#letter) outbox.remove(this.#letter);
      stored = await calls.deliver(outbox.add(this.counter, withdrawal));
    } else if (claim.kind === 'spend' && this.#letter && !outbox.removeUnits(this.#letter, claim.units)) {
      // A parallel decision has sent these units meanwhile, together with others.
      stored = await calls.deliver(outbox.add(this.counter, new PendingRefund(() => refundOf(claim).units)));
    }
    if (claim.kind === 'spend') return stored ?? fallback.write(this.counter, refundOf(claim)).item;
    return stored && this.#isConfirmed ? stored : fallback.write(this.counter, withdrawal).item;
  }

  /** The change that has the effect of `release` on the store. Undefined if the store holds nothing to release. */
  releaseAs(release: Release): Release | Withdraw | undefined {
    if (this.#isConfirmed || !this.#claim) return release;
    if (this.#unanswered === 0 && release.tickets.length === 1) return undefined;
    // A release needs its ticket to be in the store. A withdrawal works whether or not that ever arrives.
    return { ...this.#withdrawal(this.#claim), from: { tickets: release.tickets } };
  }

  /** Returns undefined if the store gave no answer. */
  async #askStore(calls: Calls, from: Item): Promise<ClaimResult | undefined> {
    let item = from;
    for (let round = 0; ; round++) {
      const claim = this.plan(item, this.#receipt, true);
      if (!claim) return refused(item);
      if (round === MAX_ROUNDS) {
        if (calls.line.isFollowUp) return refused(item);
        throw new LimiterError('STORE_BUSY', 'other instances kept changing one key; its clients are told to retry.');
      }
      this.#claim = claim;
      // Once a decision has met a throttle, its other claims go only once, which leaves time to read their counters.
      const pausesMs = calls.line.degraded ? [] : THROTTLE_PAUSES_MS;
      const isThrottle = (error: unknown): boolean => hasCode(error, 'STORE_THROTTLED');
      const result = await calls.write(this.counter, (key, signal) =>
        retrying(pausesMs, isThrottle, () => this.#send(key, claim, signal)),
      );
      if (!result) return undefined;
      ({ item } = result);
      // Not only `applied`: when the SDK resends a write, the second copy fails on the receipt of the first.
      this.#isConfirmed = result.applied || holds(item, claim);
      if (this.#isConfirmed) return granted(item, unitsOf(item, this.#receipt));
    }
  }

  async #send(key: ItemKey, claim: Claim, signal: AbortSignal): Promise<WriteResult> {
    signal.throwIfAborted();
    // Counted first, because the deadline may end the wait at any moment.
    this.#unanswered += 1;
    try {
      const result = await this.parts.store.write(key, claim, signal);
      if (!result.wasResent && !signal.aborted) this.#unanswered -= 1;
      return result;
    } catch (error) {
      if (wasTurnedAway(error)) this.#unanswered -= 1;
      throw error;
    }
  }

  #decideAlone(isWaived: boolean): ClaimResult {
    const { fallback, outbox } = this.parts;
    const item = isWaived ? {} : fallback.read(this.counter);
    const claim = this.plan(item, this.#receipt, false);
    if (!claim) return refused(item);
    this.#claim = claim;
    if (claim.kind === 'spend') {
      if (!isWaived) fallback.ration(this.counter, claim.units);
      // It keeps its receipt, so it counts once even if the unanswered copy lands.
      const charge = { ...claim, ifAtMost: undefined };
      this.#letter =
        this.#unanswered > 0 ? outbox.add(this.counter, charge, true) : outbox.addUnits(this.counter, charge);
      const after = fallback.write(this.counter, charge).item;
      return granted(isWaived ? (applyChange({}, charge) ?? {}) : after, claim.units);
    }
    return granted(isWaived ? (applyChange({}, claim) ?? {}) : fallback.write(this.counter, claim).item);
  }

  /** A throttled table can still be read. A clean counter passes, and any other hears "busy". */
  async #decideOnThrottledTable(calls: Calls, throttle: unknown): Promise<ClaimResult> {
    const { fallback, outbox } = this.parts;
    await calls.read(this.counter);
    const item = fallback.read(this.counter);
    const claim = this.plan(item, this.#receipt, false);
    if (!claim) return refused(item);
    if (outbox.has(this.counter) || !fallback.isClean(this.counter, claim)) throw throttle;
    calls.line.degraded = true;
    return this.#decideAlone(false);
  }

  #withdrawal(claim: Claim): Withdraw {
    const { item } = this.parts.mirror.get(this.counter.id);
    return {
      kind: 'withdraw',
      receipt: this.#receipt,
      from: claim.kind === 'spend' ? { slice: claim.slice } : { tickets: [claim.ticket] },
      dropReceipts: without(oldReceiptsWithoutUnits(item), [this.#receipt]),
      expiresAtSeconds: claim.expiresAtSeconds,
    };
  }
}

function granted(item: Item, units: number = 0): ClaimResult {
  return { isGranted: true, item, units };
}

function refused(item: Item): ClaimResult {
  return { isGranted: false, item, units: 0 };
}

function holds(item: Item, claim: Claim): boolean {
  if (claim.kind === 'spend') return Boolean(unitsOf(item, claim.receipt));
  // A parallel success may have cleared the ticket, and a flood of writes may have dropped the receipt.
  return ticketsIn(item).includes(claim.ticket) || hasReceipt(item, claim.receipt);
}

/** Takes a spend back without the help of its receipt. */
function refundOf({ slice, units }: Spend): Refund {
  const untilWrites = Number.POSITIVE_INFINITY;
  return { kind: 'refund', units: { [slice]: units }, untilWrites, receipt: newReceipt(), dropReceipts: [] };
}

/** Whether the error shows that no copy of the write was applied. */
function wasTurnedAway(error: unknown): boolean {
  const isRefusal = hasCode(error, 'STORE_BUSY', 'STORE_THROTTLED', 'ACCESS_DENIED', 'TABLE_NOT_FOUND');
  return isRefusal && !hasCode(error.cause, 'TIMEOUT');
}
