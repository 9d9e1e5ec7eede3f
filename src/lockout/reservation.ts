import { toWaitSeconds } from '../base/duration.js';
import type { Hashes } from '../base/events.js';
import { longest, type Refusal, refusal } from '../base/refusal.js';
import type { Report } from '../base/reporter.js';
import { without } from '../store/changes.js';
import type { Item } from '../store/contract.js';
import { reasonFor, type Visit } from '../store/resilient/visit.js';
import { keepFailure, type RuleCounter, release, reserve, type Settled } from './counting.js';
import type { Rule } from './rules.js';
import { spellingOf } from './tokens.js';
import { judge, tokensInWindow, type Verdict } from './verdict.js';

/** `'ignored'` is for attempts that never tested the secret, such as a provider's outage. */
export type Outcome = 'success' | 'failure' | 'ignored';

export interface Settlement {
  /** Failures left before an enforced rule locks. Absent when no rule is enforced. */
  readonly attemptsRemaining?: number;
  /** Present when this failure began a lock. */
  readonly retryAfterSeconds?: number;
  /** The rule whose lock this failure began. It is for you, and not for the client. */
  readonly rule?: string;
  /** On success with `trustDevices`: a token for the client to send with later attempts. */
  readonly device?: string;
}

/** One attempt's places in its counters, from reservation to settlement. */
export class Reservation {
  /** Set by `take` if the attempt may not go ahead. */
  refusal: Refusal | undefined;
  /** Set when a rule in challenge mode has tripped. */
  challenge: Refusal | undefined;
  /** Each counter that holds this attempt's token, as the reservation left it. */
  readonly #held = new Map<RuleCounter, Item>();
  readonly #startedAtMs: number;
  /** A device's counter has used up its locks. */
  isUsedUp = false;

  constructor(
    /** Narrowest first. */
    private readonly counters: readonly RuleCounter[],
    private readonly visit: Visit,
    private readonly hashes: Hashes,
    private readonly now: () => number,
    private readonly report: Report,
  ) {
    this.#startedAtMs = now();
  }

  /** Reserves the narrowest counter first, so that a locked client spends nothing of the wider ones. */
  async take(): Promise<void> {
    // A shadow rule cannot refuse, so it needs no reservation.
    const [first, ...wider] = this.counters.filter(({ rule }) => rule.mode !== 'shadow');
    if (!first) return;
    const enforced = this.counters.filter(({ rule }) => rule.mode === 'enforce');
    const knownLock = longest(enforced.map((counter) => this.#lockIn(this.visit.recent(counter), counter.rule)));
    let refused = knownLock ?? (await this.#reserve(first));
    if (!refused) {
      refused = longest(await inParallel(wider, (counter) => this.#reserve(counter)));
    } else if (refused.reason === 'locked') {
      // Another rule may be locked for longer, and only the longest wait is true.
      const others = enforced.filter(({ rule }) => rule.name !== refused?.rule);
      refused = longest([refused, ...(await inParallel(others, (counter) => this.#lookForLock(counter)))]);
    }
    this.refusal = this.visit.isWaived ? knownLock : refused;
  }

  /** Gives back every place, for an attempt that does not go ahead. */
  async cancel(): Promise<void> {
    const visit = this.visit.followUp();
    await inParallel([...this.#held.keys()], (counter) => release(visit, counter, [counter.token]));
  }

  /** Any outcome that is not known counts as a failure, so that a mistake cannot switch the lockout off. */
  async settle(outcome: Outcome, visit: Visit): Promise<Settlement> {
    const all = await inParallel(this.counters, (counter) => {
      const item = this.#held.get(counter);
      if (item) return this.#settleHeld(counter, item, outcome, visit);
      return counter.rule.mode === 'shadow' ? this.#settleShadow(counter, outcome, visit) : undefined;
    });
    const results = all.filter(
      (settled): settled is Settled => settled !== undefined && this.#isEnforced(settled.rule),
    );

    if (results.length === 0) return {};
    const attemptsRemaining = Math.max(
      0,
      Math.min(...results.map(({ rule, failures }) => rule.maxFailures - failures)),
    );
    const locks = results
      .filter((one) => one.lockedUntilMs)
      .sort((a, b) => Number(b.lockedUntilMs) - Number(a.lockedUntilMs));
    if (!locks[0]?.lockedUntilMs) return { attemptsRemaining };
    const rule = locks.find(({ beganLock }) => beganLock)?.rule.name;
    return {
      attemptsRemaining,
      retryAfterSeconds: toWaitSeconds(locks[0].lockedUntilMs - this.now()),
      ...(rule && { rule }),
    };
  }

  /** The failures that a success would clear from the narrowest counter. */
  earlierFailures(): number {
    const [[narrowest, item] = []] = this.#held;
    return narrowest?.rule.clearOnSuccess && item ? this.#live(item, narrowest.rule).length - 1 : 0;
  }

  async #reserve(counter: RuleCounter): Promise<Refusal | undefined> {
    const { rule } = counter;
    let refused: Refusal | undefined;
    try {
      const { verdict, item } = await reserve(this.visit, counter, this.#startedAtMs);
      if (verdict.state === 'open') this.#held.set(counter, item);
      this.isUsedUp ||= verdict.state === 'revoked';
      refused = this.#refusalFor(verdict, rule);
    } catch (error) {
      refused = refusal(reasonFor(error), rule.name);
    }
    if (!refused || this.visit.isWaived) return undefined;
    if (rule.mode === 'enforce' || refused.reason === 'unavailable') return refused;
    this.challenge ??= { ...refused, reason: 'challenge' };
    return undefined;
  }

  async #lookForLock(counter: RuleCounter): Promise<Refusal | undefined> {
    const item = this.visit.recent(counter) ?? (await this.visit.read(counter).catch(() => undefined));
    return this.#lockIn(item, counter.rule);
  }

  #lockIn(item: Item | undefined, rule: Rule): Refusal | undefined {
    const verdict = item && judge(item, rule, this.#startedAtMs);
    return verdict?.state === 'locked' ? this.#refusalFor(verdict, rule) : undefined;
  }

  #refusalFor(verdict: Verdict, { name }: Rule): Refusal | undefined {
    if (verdict.state === 'locked') return refusal('locked', name, verdict.untilMs - this.now());
    return verdict.state === 'busy' ? refusal('busy', name) : undefined;
  }

  async #settleHeld(counter: RuleCounter, item: Item, outcome: Outcome, visit: Visit): Promise<Settled> {
    const { rule, token } = counter;
    if (isFailure(outcome)) {
      const settled = await keepFailure(visit, counter, item, this.now());
      if (settled.beganLock && settled.lockedUntilMs) {
        reportLock(this.report, rule, settled.lockedUntilMs - this.now(), this.hashes, this.#isEnforced(rule));
      }
      return settled;
    }
    // Only tokens seen at the reservation are cleared. A guess made since then is not this success's to forgive.
    const { tokens, forgetStrikes } = forgiven(counter, item, outcome);
    await release(visit, counter, [token, ...without(tokens, [token])], forgetStrikes);
    return { rule, failures: without(this.#live(item, rule), [token, ...tokens]).length };
  }

  async #settleShadow(counter: RuleCounter, outcome: Outcome, visit: Visit): Promise<undefined> {
    const { rule } = counter;
    let verdict: Verdict;
    if (isFailure(outcome)) {
      const reserved = await reserve(visit, counter, this.#startedAtMs);
      ({ verdict } = reserved);
      if (verdict.state === 'open') await this.#settleHeld(counter, reserved.item, outcome, visit);
    } else {
      const item = await visit.read(counter);
      verdict = judge(item, rule, this.#startedAtMs);
      const { tokens, forgetStrikes } = forgiven(counter, item, outcome);
      if (verdict.state === 'open') await release(visit, counter, tokens, forgetStrikes);
    }
    if (verdict.state === 'locked') {
      this.report({ type: 'would-refuse', rule: rule.name, reason: 'locked', ...this.hashes });
    }
  }

  #isEnforced(rule: Rule): boolean {
    return rule.mode === 'enforce' && !this.visit.isWaived;
  }

  #live(item: Item, rule: Rule): string[] {
    return tokensInWindow(item, rule, this.#startedAtMs);
  }
}

/** A success clears only the failures of its own spelling, because another spelling may be another account. */
function forgiven(
  { rule, token }: RuleCounter,
  item: Item,
  outcome: Outcome,
): { tokens: string[]; forgetStrikes: boolean } {
  if (outcome !== 'success' || !rule.clearOnSuccess) return { tokens: [], forgetStrikes: false };
  const spelling = spellingOf(token);
  const tokens = (item.tokens ?? []).filter((other) => spellingOf(other) === spelling);
  return { tokens, forgetStrikes: !spelling && tokens.length === item.tokens?.length };
}

function inParallel<T>(counters: readonly RuleCounter[], run: (counter: RuleCounter) => T): Promise<Awaited<T>[]> {
  return Promise.all(counters.map(run));
}

function isFailure(outcome: Outcome): boolean {
  return outcome !== 'success' && outcome !== 'ignored';
}

export function reportLock(report: Report, rule: Rule, waitMs: number, hashes: Hashes, isEnforced: boolean): void {
  const type = isEnforced ? 'locked' : 'tripped';
  report({ type, rule: rule.name, by: rule.by, retryAfterSeconds: toWaitSeconds(waitMs), ...hashes });
}
