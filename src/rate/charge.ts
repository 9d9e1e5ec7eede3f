import { toWaitSeconds } from '../base/duration.js';
import { type Refusal, refusal } from '../base/refusal.js';
import type { Counter } from '../store/resilient/counter.js';
import type { Decision } from '../store/resilient/decision.js';
import type { Engine } from '../store/resilient/engine.js';
import { type Claim, claim, type Wish } from './claim.js';
import type { Leases } from './leases.js';
import type { Quota } from './quota.js';
import { adjustment, usageOf, waitMs } from './window.js';

export interface QuotaStatus {
  readonly limit: number;
  readonly windowSeconds: number;
  readonly remaining: number;
  /** Until the window turns or, if nothing remains, until the next request would pass. */
  readonly resetSeconds: number;
  /** The same moment, in epoch milliseconds. */
  readonly resetAtMs: number;
  /** False in shadow mode, for allow-listed addresses, and while an outage lets everything through. */
  readonly enforced: boolean;
}

export interface Admission extends QuotaStatus {
  readonly allowed: true;
}

export type RateDecision = Admission | (Refusal & QuotaStatus);

interface Terms {
  readonly name: string;
  readonly quota: Quota;
  readonly counter: Counter;
  readonly cost: number;
  /** Absent for a quota that is not leased. */
  readonly leases: Leases | undefined;
  readonly isDenied: boolean;
  readonly isExempt: boolean;
}

/** One limiter's part in a decision that several may share. */
export class Charge {
  readonly terms: Terms;
  /** This instance can already tell, without asking the store, that the request will be refused. */
  readonly isKnownRefusal: boolean;
  readonly #engine: Engine;
  readonly #decision: Decision;
  #claimed: Claim | undefined;
  #refused: Refusal | undefined;

  constructor(engine: Engine, decision: Decision, terms: Terms) {
    this.#engine = engine;
    this.#decision = decision;
    this.terms = terms;
    const mayRefuse = terms.quota.mode === 'enforce' && !terms.isExempt;
    this.isKnownRefusal = terms.isDenied || (mayRefuse && this.#knownRefusal() !== undefined);
  }

  apply(): Promise<RateDecision> {
    const { quota, counter, cost, leases } = this.terms;
    const knownRefusal = (): Claim | undefined => this.#knownRefusal();
    const claimUnits = (wish: Wish, hasQueued: boolean): Promise<Claim> => {
      if (hasQueued) this.#decision.restart();
      return claim(this.#decision, counter, quota, wish, this.#engine.now());
    };
    return this.#decideBy(async () => {
      if (leases) return leases.take(counter.id, quota, cost, { knownRefusal, claim: claimUnits });
      return knownRefusal() ?? claimUnits({ least: cost, most: cost }, false);
    });
  }

  /** Finds out whether it would refuse, and spends nothing. */
  preview(): Promise<RateDecision> {
    const { counter } = this.terms;
    return this.#decideBy(async () => {
      const isFresh = this.#engine.mirror.confirmed(counter.id, this.#engine.now());
      if (!isFresh) await this.#decision.run(counter, (cell) => cell.read());
      return this.#knownRefusal();
    });
  }

  async refund(): Promise<void> {
    if (this.#claimed?.state !== 'granted') return;
    const { quota, counter, cost, leases } = this.terms;
    if (leases) leases.giveBack(counter.id, this.#claimed.window, cost);
    else await this.#decision.followUp().tidy(counter, adjustment(quota, this.#claimed.window, -cost));
  }

  /** Reports the decision as it stands. */
  close(): void {
    const { name, quota, counter } = this.terms;
    const hashes = { key: counter.key?.partition };
    if (this.#claimed?.state === 'rate' && quota.mode === 'shadow') {
      this.#engine.report({ type: 'would-refuse', rule: name, reason: 'rate', ...hashes });
    }
    this.#decision.close(hashes, this.#refused);
  }

  async #decideBy(ask: () => Promise<Claim | undefined>): Promise<RateDecision> {
    const { name, isDenied, isExempt } = this.terms;
    const claimed = isDenied || isExempt ? undefined : await ask();
    const status = this.#statusAfter(claimed);
    this.#claimed = claimed;
    if (isDenied) {
      this.#refused = refusal('denied', 'deny');
    } else if (status.enforced && claimed && claimed.state !== 'granted') {
      this.#refused = refusal(claimed.state, name, claimed.state === 'rate' ? status.resetSeconds * 1000 : undefined);
    }
    return this.#refused ? { ...status, ...this.#refused } : { allowed: true, ...status };
  }

  #statusAfter(claimed: Claim | undefined): QuotaStatus {
    const { quota, counter, cost } = this.terms;
    const nowMs = this.#engine.now();
    const item = claimed && 'item' in claimed ? claimed.item : this.#engine.mirror.get(counter.id).item;
    const usage = usageOf(item, quota, nowMs);
    const remaining = Math.max(0, usage.room) + this.#unitsHeld();
    const isOver = claimed?.state === 'rate';
    const untilMs = isOver || remaining === 0 ? waitMs(usage, quota, isOver ? cost : 1) : usage.leftMs;
    return {
      limit: quota.limit,
      windowSeconds: toWaitSeconds(quota.windowMs),
      remaining,
      resetSeconds: toWaitSeconds(untilMs),
      resetAtMs: nowMs + untilMs,
      enforced: claimed !== undefined && quota.mode === 'enforce' && !this.#decision.isWaived,
    };
  }

  #knownRefusal(): Claim | undefined {
    const { quota, counter, cost } = this.terms;
    const nowMs = this.#engine.now();
    const item = this.#engine.mirror.confirmed(counter.id, nowMs);
    const needed = cost - this.#unitsHeld();
    return item && needed > 0 && usageOf(item, quota, nowMs).room < needed ? { state: 'rate', item } : undefined;
  }

  #unitsHeld(): number {
    const { quota, counter, leases } = this.terms;
    return leases?.unitsHeld(counter.id, quota) ?? 0;
  }
}
