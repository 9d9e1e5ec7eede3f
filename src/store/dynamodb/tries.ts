import { isTurnedAway } from './failures.js';

export const INSIDE_RETRIES = { step: 'finalizeRequest', priority: 'low' } as const;

/** Watches the SDK's tries at one command, from inside its retry loop. */
export class Tries {
  /** The throttle or conflict that ended the tries, if one did. */
  contention: unknown;
  #count = 0;

  get wasResent(): boolean {
    return this.#count > 1;
  }

  readonly middleware =
    <Args, Result>(next: (args: Args) => Promise<Result>) =>
    async (args: Args): Promise<Result> => {
      this.#count += 1;
      try {
        return await next(args);
      } catch (error) {
        if (!isTurnedAway(error)) throw error;
        // The SDK's back-off would outlast the deadline, and make a throttle look like a hang. It does not retry
        // a plain error, unless that has the throttle as its cause.
        this.contention = error;
        throw new Error('not retried');
      }
    };
}
