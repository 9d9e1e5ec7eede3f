import { toWaitSeconds } from '../base/duration.js';
import type { Hashes } from '../base/events.js';
import { longest, type Reason, type Refusal, refusal } from '../base/refusal.js';
import type { Subject } from '../identity/keys.js';
import type { Parts } from '../limiter/set-up.js';
import type { Item } from '../store/contract.js';
import { reasonFor, type Visit } from '../store/resilient/visit.js';
import { keep, look, type RuleCounter, release, reserve, restore, type Settled } from './counting.js';
import { markOf } from './marks.js';
import type { Rule } from './rules.js';
import { newToken } from './tokens.js';
import { judge, tokensInWindow } from './verdict.js';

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

export interface Who {
  readonly account: Subject;
  readonly client: Subject;
  readonly hashes: Hashes;
  /** A hash of the name's spelling, if that is unusual. */
  readonly spelling: string | undefined;
  readonly atMs: number;
}

/** One attempt's places in its counters, from reservation to settlement. */
export class Reservation {
  /** Set if a rule in challenge mode has tripped. */
  challenge: Refusal | undefined;
  /** Set if a device's counter has used up its locks. */
  isUsedUp = false;
  readonly #counters: RuleCounter[] = [];
  /** Each counter that holds this attempt's token, as the reservation left it. */
  readonly #held = new Map<RuleCounter, Item>();

  constructor(
    private readonly parts: Pick<Parts<unknown>, 'keys' | 'now' | 'report'>,
    private readonly visit: Visit,
    private readonly who: Who,
  ) {}

  /** Reserves under the first rule before the wider ones, so that a locked client spends nothing of those. */
  async take(rules: readonly Rule[], deviceId: string = ''): Promise<Refusal | undefined> {
    const counters = rules.map((rule) => this.#counterFor(rule, deviceId));
    this.#counters.push(...counters);
    const enforced = counters.filter(({ rule }) => rule.mode === 'enforce');
    const knownLock = longest(enforced.map((counter) => this.#lockIn(counter, this.visit.recent(counter))));
    // A shadow rule cannot refuse, so it needs no reservation. A device's is looked at, because it can be used up.
    const [first, ...wider] = counters.filter(({ rule }) => rule.mode !== 'shadow' || rule.by === 'device');
    const refused = knownLock ?? (first && (await this.#reserve(first)));
    if (!refused) return longest(await Promise.all(wider.map((counter) => this.#reserve(counter))));
    // Another rule may be locked for longer, and only the longest wait is true.
    const others = refused.reason === 'locked' ? enforced.filter(({ rule }) => rule.name !== refused.rule) : [];
    return longest([refused, ...(await Promise.all(others.map((counter) => this.#lookForLock(counter))))]);
  }

  /** Gives back every place, for an attempt that does not go ahead. */
  async cancel(): Promise<void> {
    const visit = this.visit.followUp();
    await Promise.all([...this.#held].map(([counter, item]) => release(visit, counter, item, this.who.atMs, false)));
  }

  async settle(outcome: Outcome): Promise<Settlement> {
    const visit = this.visit.followUp();
    const all = await Promise.all(this.#counters.map((counter) => this.#settle(visit, counter, outcome)));
    // The longest lock first.
    const enforced = all.flatMap((one) => one ?? []).sort((a, b) => (b.lockedUntilMs ?? 0) - (a.lockedUntilMs ?? 0));
    if (!enforced[0]) return {};
    const [{ lockedUntilMs }, rule] = [enforced[0], enforced.find(({ lockedBy }) => lockedBy)?.lockedBy];
    return {
      attemptsRemaining: Math.max(0, Math.min(...enforced.map(({ failuresLeft }) => failuresLeft))),
      ...(lockedUntilMs && { retryAfterSeconds: toWaitSeconds(lockedUntilMs - this.parts.now()) }),
      ...(rule && { rule }),
    };
  }

  /** The failures that a success would clear from the narrowest counter. */
  earlierFailures(): number {
    const [[counter, item = {}] = []] = this.#held;
    return counter?.rule.clearOnSuccess ? tokensInWindow(item, counter.rule, this.who.atMs).length - 1 : 0;
  }

  #counterFor(rule: Rule, deviceId: string): RuleCounter {
    const { keys, now } = this.parts;
    const { account, client, spelling, atMs } = this.who;
    const [subject, pairedWith] = [rule.by === 'ip' ? client : account, rule.by === 'resource+ip' ? client : undefined];
    const { id, key } = keys.counter(subject, rule.name, pairedWith?.name ?? deviceId);
    const onRestore: RuleCounter['restore'] = async (stored, missed, wasLocked) => {
      const clients = pairedWith ? ['', pairedWith.hash] : [''];
      const marks = clients.map((clientHash) => markOf(keys, subject.hash, 'unlocked', clientHash));
      const untilMs = await restore(stored, missed, marks, rule, now());
      // A lock that began in this instance's memory was reported then.
      if (untilMs && untilMs > now() && !wasLocked) this.#reportLock(rule, untilMs);
    };
    return { id, key, rule, token: newToken(atMs, pairedWith?.hash, spelling), restore: onRestore };
  }

  async #reserve(counter: RuleCounter): Promise<Refusal | undefined> {
    const { rule } = counter;
    const step = rule.mode === 'shadow' ? look : reserve;
    try {
      const { state, untilMs, item } = await step(this.visit, counter, this.who.atMs);
      if (state === 'locked' || state === 'busy') return this.#refusal(rule, state, untilMs);
      if (state === 'revoked') this.isUsedUp = true;
      else if (rule.mode !== 'shadow') this.#held.set(counter, item);
      return undefined;
    } catch (error) {
      return this.#refusal(rule, reasonFor(error));
    }
  }

  async #lookForLock(counter: RuleCounter): Promise<Refusal | undefined> {
    return this.#lockIn(counter, this.visit.recent(counter) ?? (await this.visit.read(counter).catch(() => undefined)));
  }

  #lockIn({ rule }: RuleCounter, item: Item = {}): Refusal | undefined {
    const { state, untilMs } = judge(item, rule, this.who.atMs);
    return state === 'locked' ? this.#refusal(rule, state, untilMs) : undefined;
  }

  /** A rule in challenge mode asks for a challenge instead. */
  #refusal({ name, mode }: Rule, reason: Reason, untilMs?: number): Refusal | undefined {
    if (this.visit.isWaived) return undefined;
    const refused = refusal(reason, name, untilMs && untilMs - this.parts.now());
    if (mode === 'enforce' || reason === 'unavailable') return refused;
    if (mode === 'challenge') this.challenge ??= { ...refused, reason: 'challenge' };
    return undefined;
  }

  /** Nothing unless the rule is enforced. */
  async #settle(visit: Visit, counter: RuleCounter, outcome: Outcome): Promise<Settled | undefined> {
    const { rule } = counter;
    const { atMs, hashes } = this.who;
    // Any outcome that is not known counts as a failure, so that a mistake cannot switch the lockout off.
    const isFailure = outcome !== 'success' && outcome !== 'ignored';
    const shadow = rule.mode === 'shadow' ? await (isFailure ? reserve : look)(visit, counter, atMs) : undefined;
    if (shadow?.state === 'locked')
      this.parts.report({ type: 'would-refuse', rule: rule.name, reason: 'locked', ...hashes });
    const item = shadow?.state === 'open' ? shadow.item : this.#held.get(counter);
    if (!item) return undefined;
    const settled = isFailure
      ? await keep(visit, counter, item, this.parts.now())
      : await release(visit, counter, item, atMs, outcome === 'success');
    if (settled.lockedBy && settled.lockedUntilMs) this.#reportLock(rule, settled.lockedUntilMs);
    return this.#isEnforced(rule) ? settled : undefined;
  }

  #isEnforced({ mode }: Rule): boolean {
    return mode === 'enforce' && !this.visit.isWaived;
  }

  #reportLock(rule: Rule, untilMs: number): void {
    const { now, report } = this.parts;
    const lock = { rule: rule.name, by: rule.by, retryAfterSeconds: toWaitSeconds(untilMs - now()) };
    report({ type: this.#isEnforced(rule) ? 'locked' : 'tripped', ...lock, ...this.who.hashes });
  }
}
