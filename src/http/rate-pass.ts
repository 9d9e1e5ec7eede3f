// The rate limit guard after the handler, for any front end.
import { hasCode } from '../base/errors.js';
import type { Report } from '../base/events.js';
import { warn } from '../base/reporter.js';
import type { Pass } from './guard.js';
import type { Reply } from './outcome.js';
import { rateHeaders } from './rate-headers.js';
import type { Charged, SharedState } from './shared-state.js';

export class RatePass implements Pass {
  #finished: Promise<unknown> | undefined;

  /** `charged` is what this guard itself has taken. */
  constructor(
    private readonly charged: readonly Charged[],
    private readonly shared: SharedState,
    private readonly withOlderHeaders: boolean,
    private readonly report: Report,
  ) {}

  async finish(reply: Reply): Promise<undefined> {
    // The releases go first, because after a time-out only a moment is left.
    this.#finished ??= Promise.all([this.abandon(), ...this.charged.map((one) => this.#settle(one, reply))]);
    await this.#finished;
  }

  /** The estimates stand. */
  async abandon(): Promise<void> {
    await Promise.all(this.charged.map(({ part }) => part.release?.()));
  }

  headers(): Record<string, string> {
    return rateHeaders([...this.shared.quotas.values()], this.withOlderHeaders);
  }

  async #settle({ take, part }: Charged, reply: Reply): Promise<void> {
    // A guard further in may have made this charge again, as its own.
    if (!take.finalCost || !part.settle || !this.shared.charged.some((other) => other.part === part)) return;
    // An error in it has been reported.
    const cost = await take.finalCost(reply).catch(() => undefined);
    if (cost === undefined || cost === null) return;
    try {
      const status = await part.settle(cost);
      if (this.shared.quotas.has(part.name)) this.shared.quotas.set(part.name, { name: part.name, ...status });
    } catch (error) {
      if (!hasCode(error, 'INVALID_COST')) throw error;
      const gave = typeof cost === 'number' ? 'a fraction, or a number out of range' : `a ${typeof cost}`;
      const remedy = 'return a whole number of at least 0, or undefined';
      warn(this.report, 'BAD_CALLBACK_RESULT', `finalCost gave ${gave}, so the estimate stands; ${remedy}.`);
    }
  }
}
