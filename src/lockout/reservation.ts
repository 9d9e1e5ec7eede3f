import { toWaitSeconds } from '../base/duration.js';
import type { Hashes } from '../base/events.js';
import { longest, type Refusal, refusal } from '../base/refusal.js';
import type { Parts } from '../limiter/set-up.js';
import { reasonFor, type Visit } from '../store/resilient/visit.js';
import type { Place, Settled } from './place.js';
import type { Rule } from './rules.js';
import type { Verdict } from './verdict.js';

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

/** What stands in an attempt's way. */
export interface Obstacles {
  readonly refusal?: Refusal;
  /** A rule in challenge mode has tripped. */
  readonly challenge?: Refusal;
  /** The device has used up its locks. */
  readonly isUsedUp?: boolean;
}

/** What one counter said. */
interface Finding {
  readonly rule: Rule;
  readonly state: Verdict['state'] | 'unavailable';
  readonly untilMs?: number;
}

/** One attempt's places in all its counters, from reservation to settlement. `places` has the narrowest first. */
export class Reservation {
  /** A shadow rule cannot refuse, so it is left until the settlement. A device's is not, because it can be used up. */
  readonly #deciding: readonly Place[];

  constructor(
    private readonly parts: Pick<Parts<unknown>, 'now' | 'report'>,
    private readonly visit: Visit,
    private readonly hashes: Hashes,
    private readonly places: readonly Place[],
  ) {
    this.#deciding = places.filter(({ rule }) => rule.mode !== 'shadow' || rule.by === 'device');
  }

  /** Whether this instance last saw one of the counters closed. */
  seemsClosed(): boolean {
    return this.#deciding.some((place) => place.seemsClosed(this.visit));
  }

  /** Finds the locks without a write. */
  async look(): Promise<Obstacles> {
    return this.#obstaclesIn(await this.#findLocks(this.#deciding));
  }

  /** Reserves under the narrowest rule before the wider ones, so that a locked client spends nothing of those. */
  async take(): Promise<Obstacles> {
    const [narrowest, ...wider] = this.#deciding;
    if (!narrowest) return {};
    const first = await this.#reserve(narrowest);
    const { refusal } = this.#obstaclesIn([first]);
    if (!refusal) return this.#obstaclesIn([first, ...(await Promise.all(wider.map((place) => this.#reserve(place))))]);
    // Another rule may be locked for longer, and only the longest wait is true.
    const others = refusal.reason === 'locked' ? wider.filter(({ rule }) => rule.mode === 'enforce') : [];
    return this.#obstaclesIn([first, ...(await this.#findLocks(others))]);
  }

  /** Gives back every place, for an attempt that does not go ahead. */
  async withdraw(): Promise<void> {
    await Promise.all(this.places.map((place) => place.withdraw(this.visit)));
  }

  async settle(outcome: Outcome): Promise<Settlement> {
    const visit = this.visit.followUp();
    const results = await Promise.all(this.places.map((place) => this.#settle(visit, place, outcome)));
    const enforced = results.flatMap((result) => (result?.rule.mode === 'enforce' ? result : []));
    if (enforced.length === 0 || this.visit.isWaived) return {};
    const longestLockFirst = enforced.toSorted((a, b) => (b.lockedUntilMs ?? 0) - (a.lockedUntilMs ?? 0));
    const lockedUntilMs = longestLockFirst[0]?.lockedUntilMs;
    const lockedBy = longestLockFirst.find(({ beganLock }) => beganLock)?.rule;
    return {
      attemptsRemaining: Math.max(0, Math.min(...enforced.map(({ failuresLeft }) => failuresLeft))),
      ...(lockedUntilMs && { retryAfterSeconds: toWaitSeconds(lockedUntilMs - this.parts.now()) }),
      ...(lockedBy && { rule: lockedBy.name }),
    };
  }

  /** The failures that a success would clear from the narrowest counter. */
  earlierFailures(): number {
    return this.#deciding.find(({ isHeld }) => isHeld)?.earlierFailures() ?? 0;
  }

  async #reserve(place: Place): Promise<Finding> {
    const { rule } = place;
    try {
      return { rule, ...(await (rule.mode === 'shadow' ? place.look(this.visit) : place.reserve(this.visit))) };
    } catch (error) {
      return { rule, state: reasonFor(error) };
    }
  }

  /** A counter that is only busy, or cannot be read, is left for the reservation to find out about. */
  async #findLocks(places: readonly Place[]): Promise<Finding[]> {
    const verdicts = await Promise.allSettled(places.map((place) => place.look(this.visit)));
    return places.flatMap(({ rule }, index) => {
      const verdict = verdicts[index];
      return verdict?.status === 'fulfilled' && verdict.value.state !== 'busy' ? { rule, ...verdict.value } : [];
    });
  }

  #obstaclesIn(findings: readonly Finding[]): Obstacles {
    const refusals: Refusal[] = [];
    const challenges: Refusal[] = [];
    for (const { rule, state, untilMs } of findings) {
      if (state === 'revoked') return { isUsedUp: true };
      if (state === 'open') continue;
      const waitMs = untilMs && untilMs - this.parts.now();
      if (rule.mode === 'enforce' || state === 'unavailable') refusals.push(refusal(state, rule.name, waitMs));
      else if (rule.mode === 'challenge') challenges.push(refusal('challenge', rule.name, waitMs));
    }
    return { refusal: longest(refusals), challenge: challenges[0] };
  }

  /** Returns undefined if the attempt has no place under this rule. */
  async #settle(visit: Visit, place: Place, outcome: Outcome): Promise<(Settled & { rule: Rule }) | undefined> {
    const { rule } = place;
    if (rule.mode === 'shadow') await this.#countInShadow(visit, place, outcome);
    if (!place.isHeld) return undefined;
    if (outcome === 'success') return { rule, ...(await place.succeed(visit)) };
    if (outcome === 'ignored') return { rule, ...(await place.release(visit)) };
    const settled = await place.keep(visit, this.parts.now());
    if (settled.beganLock && settled.lockedUntilMs) this.#reportLock(rule, settled.lockedUntilMs);
    return { rule, ...settled };
  }

  /** Only a failure takes a place under a shadow rule. */
  async #countInShadow(visit: Visit, place: Place, outcome: Outcome): Promise<void> {
    const { state } = await (outcome === 'failure' ? place.reserve(visit) : place.passBy(visit, outcome === 'success'));
    if (state !== 'locked') return;
    this.parts.report({ type: 'would-refuse', rule: place.rule.name, reason: 'locked', ...this.hashes });
  }

  #reportLock({ name, by, mode }: Rule, untilMs: number): void {
    const { now, report } = this.parts;
    const lock = { rule: name, by, retryAfterSeconds: toWaitSeconds(untilMs - now()) };
    report({ type: mode === 'enforce' ? 'locked' : 'tripped', ...lock, ...this.hashes });
  }
}
