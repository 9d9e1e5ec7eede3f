import { messageOf } from '../base/errors.js';
import type { Report } from '../base/events.js';
import { type Refusal, refusal } from '../base/refusal.js';
import type { StoreCalls } from '../counters/calls/store-calls.js';

export interface Challenge {
  /** Checks the client's answer. Omit it when there is none. Called at most once, and only if the answer matters. */
  readonly verify?: () => Promise<boolean>;
  /** Asks on every attempt, not only once a rule in challenge mode has tripped. */
  readonly always?: boolean;
}

/** One request's challenge. The verdict is kept, because a provider accepts an answer only once. */
export class ChallengeCheck {
  #isSolved: boolean | undefined;

  constructor(
    private readonly challenge: Challenge | undefined,
    private readonly report: Report,
  ) {}

  get isAlwaysAsked(): boolean {
    return Boolean(this.challenge?.always);
  }

  /** Returns the refusal if a challenge is due and not solved. `tripped` is given if a rule asks for one. */
  async refusalFor(tripped: Refusal | undefined, calls: StoreCalls): Promise<Refusal | undefined> {
    const asked = tripped ?? (this.isAlwaysAsked ? refusal('challenge', 'always') : undefined);
    if (!asked) return undefined;
    try {
      this.#isSolved ??= (await this.challenge?.verify?.()) === true;
      return this.#isSolved ? undefined : asked;
    } catch (error) {
      this.report({ type: 'captcha-failed', message: messageOf(error) });
      return refusal('unavailable', asked.rule);
    } finally {
      // The provider's time is not the store's.
      calls.restartDeadline();
    }
  }
}
