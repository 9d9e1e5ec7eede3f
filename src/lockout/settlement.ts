import { toWaitSeconds } from '../base/duration.js';
import type { Parts } from '../limiter/set-up.js';
import type { Visit } from '../store/resilient/visit.js';
import { isRepeat, type WrongGuess } from './guesses.js';
import type { Place, Settled } from './place.js';
import type { Rule } from './rules.js';
import type { Visitor } from './visitor.js';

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

type SettledRule = Settled & { readonly rule: Rule };

/** Ends an attempt in each of its places. */
export class Settling {
  constructor(
    private readonly parts: Pick<Parts<unknown>, 'now' | 'report' | 'keys'>,
    private readonly visit: Visit,
    private readonly visitor: Visitor,
    private readonly places: readonly Place[],
  ) {}

  /** Returns whether the guess was a repeat. Only rules that are `distinct` need to know, and wait for that. */
  async failure(wrong: WrongGuess | undefined): Promise<{ settlement: Settlement; isRepeat: boolean }> {
    const repeating = this.#isRepeat(wrong);
    const results = this.places.map(async (place) =>
      place.rule.distinct && (await repeating) ? this.#giveBack(place) : this.#keep(place),
    );
    return { settlement: await this.#sumUp(results), isRepeat: await repeating };
  }

  success(): Promise<Settlement> {
    return this.#sumUp(this.places.map((place) => this.#succeed(place)));
  }

  ignored(): Promise<Settlement> {
    return this.#sumUp(this.places.map((place) => this.#giveBack(place)));
  }

  async #isRepeat(wrong: WrongGuess | undefined): Promise<boolean> {
    const { keys, now } = this.parts;
    const distinct = this.places.filter(({ rule, isHeld }) => rule.distinct && (isHeld || rule.mode === 'shadow'));
    if (!wrong || distinct.length === 0) return false;
    return isRepeat(keys, this.visit, wrong, now() + Math.max(...distinct.map(({ rule }) => rule.windowMs)));
  }

  /** Under a shadow rule, a failure takes its place only now. */
  async #keep(place: Place): Promise<SettledRule | undefined> {
    const { rule } = place;
    if (rule.mode === 'shadow') this.#reportShadow(rule, (await place.reserve(this.visit)).state);
    if (!place.isHeld) return undefined;
    const settled = await place.keep(this.visit, this.parts.now());
    if (settled.beganLock && settled.lockedUntilMs) this.#reportLock(rule, settled.lockedUntilMs);
    return { rule, ...settled };
  }

  async #succeed(place: Place): Promise<SettledRule | undefined> {
    const { rule } = place;
    if (rule.mode === 'shadow') this.#reportShadow(rule, (await place.passBy(this.visit, true)).state);
    if (!place.isHeld) return undefined;
    return { rule, ...(await place.succeed(this.visit, await this.visitor.signInAt(place))) };
  }

  async #giveBack(place: Place): Promise<SettledRule | undefined> {
    const { rule } = place;
    if (rule.mode === 'shadow') this.#reportShadow(rule, (await place.passBy(this.visit, false)).state);
    return place.isHeld ? { rule, ...(await place.release(this.visit)) } : undefined;
  }

  async #sumUp(results: readonly Promise<SettledRule | undefined>[]): Promise<Settlement> {
    const enforced = (await Promise.all(results)).flatMap((result) => (result?.rule.mode === 'enforce' ? result : []));
    if (enforced.length === 0) return {};
    const longestLockFirst = enforced.toSorted((a, b) => (b.lockedUntilMs ?? 0) - (a.lockedUntilMs ?? 0));
    const lockedUntilMs = longestLockFirst[0]?.lockedUntilMs;
    const lockedBy = longestLockFirst.find(({ beganLock }) => beganLock)?.rule;
    return {
      attemptsRemaining: Math.max(0, Math.min(...enforced.map(({ failuresLeft }) => failuresLeft))),
      ...(lockedUntilMs && { retryAfterSeconds: toWaitSeconds(lockedUntilMs - this.parts.now()) }),
      ...(lockedBy && { rule: lockedBy.name }),
    };
  }

  #reportShadow({ name }: Rule, state: string): void {
    if (state !== 'locked') return;
    this.parts.report({ type: 'would-refuse', rule: name, reason: 'locked', ...this.visitor.hashes });
  }

  #reportLock({ name, by, mode }: Rule, untilMs: number): void {
    const { now, report } = this.parts;
    const lock = { rule: name, by, retryAfterSeconds: toWaitSeconds(untilMs - now()) };
    report({ type: mode === 'enforce' ? 'locked' : 'tripped', ...lock, ...this.visitor.hashes });
  }
}
