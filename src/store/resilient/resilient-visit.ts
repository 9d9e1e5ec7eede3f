import { withTimeout } from '../../base/timeout.js';
import type { Keys } from '../../identity/keys.js';
import type { Item, ItemKey, Lock, NoteGuess, Release, Remember, Spend, Tidy, WriteResult } from '../contract.js';
import { PendingRefund, type RefundPlan } from '../refund.js';
import type { Calls, InstanceParts } from './calls.js';
import { TrackedClaim } from './claim.js';
import type { ClaimPlan, ClaimResult, Counter, FirstVisit, Visit } from './visit.js';

/** Each method asks the store, and turns to this instance's memory if that gives no answer. */
export class ResilientVisit implements FirstVisit {
  readonly #parts: InstanceParts;

  /** `claims` has the claims that the decision was granted, by counter. Its follow-ups share them. */
  constructor(
    private readonly calls: Calls,
    private readonly claims: Map<string, TrackedClaim> = new Map(),
  ) {
    this.#parts = calls.parts;
  }

  get degraded(): boolean {
    return this.calls.line.degraded;
  }

  get isWaived(): boolean {
    return this.calls.line.isWaived;
  }

  get storeMs(): number | undefined {
    return this.calls.line.storeMs;
  }

  known({ id }: Counter): Item {
    return this.#parts.mirror.get(id).item;
  }

  recent({ id }: Counter): Item | undefined {
    return this.#parts.mirror.recent(id);
  }

  async read(counter: Counter, assumed?: Item): Promise<Item> {
    const item = await this.calls.read(counter);
    const refusesNobody = this.isWaived && !this.calls.line.isFollowUp;
    return item ?? assumed ?? (refusesNobody ? {} : this.#parts.fallback.read(counter));
  }

  async claim(counter: Counter, item: Item, plan: ClaimPlan): Promise<ClaimResult> {
    const claim = new TrackedClaim(this.#parts, counter, plan);
    const result = await claim.make(this.calls, item);
    if (result.isGranted) this.claims.set(counter.id, claim);
    return result;
  }

  async withdraw(counter: Counter): Promise<Item> {
    const claim = this.claims.get(counter.id);
    this.claims.delete(counter.id);
    return claim ? claim.withdraw(this.calls.followUp()) : this.known(counter);
  }

  async release(counter: Counter, release: Release): Promise<void> {
    const { outbox, fallback } = this.#parts;
    const claim = this.claims.get(counter.id);
    const change = claim ? claim.releaseAs(release) : release;
    const stored = change && (await this.calls.deliver(outbox.add(counter, change)));
    if (!stored || change !== release) fallback.write(counter, release);
    if (release.forgetStrikes) fallback.forgetOwnTickets(counter);
  }

  async charge(counter: Counter, charge: Spend): Promise<Item> {
    const { outbox, fallback } = this.#parts;
    // A call that may throw must then leave nothing behind, which is what a claim does.
    if (!this.calls.line.isFollowUp)
      return (await this.claim(counter, {}, (_, receipt) => ({ ...charge, receipt }))).item;
    const stored = await this.calls.deliver(outbox.addUnits(counter, charge));
    if (stored) return stored;
    fallback.addOwnUnits(counter, charge.units);
    return fallback.write(counter, charge).item;
  }

  async refund(counter: Counter, plan: RefundPlan): Promise<Item> {
    const { outbox, fallback } = this.#parts;
    // A call that may throw does so here, before anything is owed.
    if (!this.calls.line.isFollowUp) await this.read(counter);
    const refund = new PendingRefund(plan);
    const stored = await this.calls.deliver(outbox.add(counter, refund));
    if (refund.hasLapsed) this.calls.line.degraded = true;
    if (stored) return stored;
    const change = refund.changeFor(fallback.read(counter));
    return change ? fallback.write(counter, change).item : fallback.read(counter);
  }

  async write(counter: Counter, change: Lock | NoteGuess | Remember | Tidy): Promise<WriteResult> {
    const { store, fallback } = this.#parts;
    // Tidying is planned from the item as it stands, which the mirror's copy may not be.
    const isStale = change.kind === 'tidy' && !this.recent(counter);
    const result = isStale
      ? undefined
      : await this.calls.write(counter, (key, signal) => store.write(key, change, signal));
    return result ?? fallback.write(counter, change);
  }

  async aside<T>(work: () => Promise<T>): Promise<T> {
    try {
      return await work();
    } finally {
      this.calls.line.restartDeadline();
    }
  }

  followUp(): Visit {
    return new ResilientVisit(this.calls.followUp(), this.claims);
  }

  withoutRefusals(): Visit {
    return this.#parts.onStoreError === 'deny' ? this : this.followUp();
  }

  async loadSecret(keys: Keys): Promise<void> {
    const { line } = this.calls;
    const load = (): Promise<void> => keys.load((fetching) => line.deadline.wait(() => fetching));
    // It is the secret that has been failing, so a pause is ended by its fetch and not by a probe.
    if (await line.isUp(load)) await this.#parts.health.warmUpDuring(load()).catch((error) => line.markDown(error));
  }

  async loadPolicy(refresh: (read: (key: ItemKey) => Promise<Item>) => Promise<void>): Promise<void> {
    const { store, health } = this.#parts;
    const { line } = this.calls;
    if (!(await line.isUp())) return;
    const endsAtTick = performance.now() + line.deadline.allowanceMs - health.timeoutMs() / 2;
    await refresh((key) => {
      const leftMs = Math.round(endsAtTick - performance.now());
      return line.deadline.wait(() => withTimeout('the store', leftMs, (signal) => store.read(key, signal)));
    });
  }
}
