import { randomBytes } from 'node:crypto';
import { toWaitSeconds } from '../base/duration.js';
import type { Hashes } from '../base/events.js';
import { longest, type Refusal, refusal } from '../base/refusal.js';
import type { Subject } from '../identity/keyring.js';
import type { Item } from '../store/contract.js';
import type { Counter } from '../store/resilient/counter.js';
import type { Decision } from '../store/resilient/decision.js';
import type { Engine } from '../store/resilient/engine.js';
import type { Rule } from './rules.js';
import { isFull, lock, tokensInWindow, toToken } from './slots.js';
import { catchUpSlots, closedVerdict, type Slot, takeSlot } from './take-slot.js';

/** `'ignored'` is for attempts that never tested the secret, such as a provider's outage. */
export type Outcome = 'success' | 'failure' | 'ignored';

export interface Settlement {
  /** Failures left before an enforced rule locks. Absent when no rule is enforced. */
  readonly attemptsRemaining?: number;
  /** Present when this failure began a lock. */
  readonly retryAfterSeconds?: number;
  /** On success with `trustDevices`: a token for the client to send with later attempts. */
  readonly device?: string;
}

/** Whom a rule counts this attempt against. */
export interface Claimant {
  readonly rule: Rule;
  readonly subject: Subject;
  readonly client: string;
}

interface Budget {
  readonly rule: Rule;
  readonly counter: Counter;
}

interface Hold extends Budget {
  /** The item as this attempt's reservation left it. */
  readonly item: Item;
  readonly isEnforced: boolean;
}

/** The slots that one attempt holds, from reservation to settlement. */
export class Reservation {
  /** Set when a rule in challenge mode has tripped. */
  challenge: Refusal | undefined;
  readonly shadowRefusals: Refusal[] = [];
  readonly #engine: Engine;
  readonly #decision: Decision;
  readonly #hashes: Hashes;
  readonly #startedAtMs: number;
  readonly #token: string;
  readonly #holds: Hold[] = [];

  constructor(engine: Engine, decision: Decision, hashes: Hashes) {
    this.#engine = engine;
    this.#decision = decision;
    this.#hashes = hashes;
    this.#startedAtMs = engine.now();
    this.#token = toToken(this.#startedAtMs, randomBytes(6).toString('base64url'));
  }

  get isEmpty(): boolean {
    return this.#holds.length === 0;
  }

  /** Takes a slot in each budget in turn, and stops at the first refusal. */
  async take(claimants: readonly Claimant[], canBeChallenged: boolean): Promise<Refusal | undefined> {
    const budgets = claimants.map((claimant) => this.#budget(claimant));
    const cached = budgets.map((budget) => this.#cachedSlot(budget));
    const knownLock = longest(
      budgets.flatMap(({ rule }, index) => (rule.mode === 'enforce' && this.#refusalOf(cached[index], rule)) || []),
    );
    if (knownLock) return knownLock;

    for (const [index, budget] of budgets.entries()) {
      const refused = this.#refusalOf(cached[index] ?? (await this.#takeSlot(budget)), budget.rule);
      if (!refused || this.#decision.isWaived) continue;
      if (budget.rule.mode === 'shadow') {
        if (refused.reason === 'locked') this.shadowRefusals.push(refused);
      } else if (budget.rule.mode === 'challenge' && refused.reason !== 'unavailable') {
        this.challenge ??= { ...refused, reason: 'challenge' };
        if (!canBeChallenged) return this.challenge;
      } else {
        return refused;
      }
    }
    return undefined;
  }

  /** Anything but a success or a named exception stays counted, so that a mistake cannot switch the lockout off. */
  async settle(outcome: Outcome, decision: Decision): Promise<Settlement> {
    const results = await Promise.all(
      this.#holds.map(async (hold) => {
        const isRefunded = outcome === 'success' || outcome === 'ignored';
        const result = await (isRefunded ? this.#refund(hold, outcome, decision) : this.#fail(hold, decision));
        return hold.isEnforced ? [result] : [];
      }),
    );
    if (outcome === 'success') {
      const [narrowest] = this.#holds;
      const earlierFailures = narrowest?.rule.clearOnSuccess ? this.#count(narrowest.item, narrowest.rule) - 1 : 0;
      this.#engine.report({ type: 'succeeded', ...this.#hashes, earlierFailures });
    }
    return combine(results.flat());
  }

  #budget({ rule, subject, client }: Claimant): Budget {
    const onLock = (untilMs: number): void => this.#reportLock(rule, untilMs, rule.mode === 'enforce');
    const catchUp = catchUpSlots(rule, this.#engine.now, onLock);
    return { rule, counter: this.#engine.counter(subject, rule.name, client, catchUp) };
  }

  #cachedSlot({ rule, counter }: Budget): Slot | undefined {
    return closedVerdict(this.#engine.mirror.confirmed(counter.id, this.#startedAtMs), rule, this.#startedAtMs);
  }

  async #takeSlot({ rule, counter }: Budget): Promise<Slot | { readonly state: 'unavailable' }> {
    const slot = await this.#decision.run(
      counter,
      (cell) => takeSlot(cell, rule, this.#token, this.#startedAtMs),
      () => this.#engine.mirror.withdraw(counter.id, this.#token),
    );
    if (slot.state === 'held') {
      const isEnforced = rule.mode === 'enforce' && !this.#decision.isWaived;
      this.#holds.push({ rule, counter, item: slot.item, isEnforced });
    }
    return slot;
  }

  #refusalOf(slot: Slot | { readonly state: 'unavailable' } | undefined, rule: Rule): Refusal | undefined {
    if (!slot || slot.state === 'held' || slot.state === 'revoked') return undefined;
    return refusal(slot.state, rule.name, slot.state === 'locked' ? slot.untilMs - this.#engine.now() : undefined);
  }

  async #refund({ rule, counter, item }: Hold, outcome: Outcome, decision: Decision): Promise<Settlement> {
    const clears = outcome === 'success' && rule.clearOnSuccess;
    // Only the tokens seen at reservation: a guess made since then is not this success's to forgive.
    const tokens = (clears && item.tokens) || [this.#token];
    await decision.tidy(counter, { kind: 'release', token: this.#token, tokens, forgetStrikes: clears });
    return { attemptsRemaining: rule.maxFailures - (clears ? 0 : this.#count(item, rule) - 1) };
  }

  // The token is already stored, so only the failure that fills the set has anything to write.
  async #fail({ rule, counter, item, isEnforced }: Hold, decision: Decision): Promise<Settlement> {
    if (!isFull(item, rule)) return { attemptsRemaining: rule.maxFailures - this.#count(item, rule) };
    const nowMs = this.#engine.now();
    const result = await decision.tidy(counter, lock(item, rule, nowMs));
    const { lockedUntilMs = nowMs } = result.item;
    if (lockedUntilMs <= nowMs) {
      return { attemptsRemaining: Math.max(0, rule.maxFailures - this.#count(result.item, rule)) };
    }
    const retryAfterSeconds = toWaitSeconds(lockedUntilMs - nowMs);
    if (result.applied) this.#reportLock(rule, lockedUntilMs, isEnforced);
    return { attemptsRemaining: 0, retryAfterSeconds };
  }

  #reportLock({ name, by }: Rule, untilMs: number, isEnforced: boolean): void {
    const retryAfterSeconds = toWaitSeconds(untilMs - this.#engine.now());
    this.#engine.report({
      type: isEnforced ? 'locked' : 'tripped',
      rule: name,
      by,
      retryAfterSeconds,
      ...this.#hashes,
    });
  }

  #count(item: Item, rule: Rule): number {
    return tokensInWindow(item, rule, this.#startedAtMs).length;
  }
}

function combine(results: readonly Settlement[]): Settlement {
  const remaining = results.flatMap((result) => result.attemptsRemaining ?? []);
  const waits = results.flatMap((result) => result.retryAfterSeconds ?? []);
  return {
    ...(remaining.length > 0 && { attemptsRemaining: Math.min(...remaining) }),
    ...(waits.length > 0 && { retryAfterSeconds: Math.max(...waits) }),
  };
}
