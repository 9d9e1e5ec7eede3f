import { endsWithin } from '../../base/timeout.js';

interface Batch<Member, Result> {
  readonly members: Member[];
  readonly results: Promise<readonly Result[]>;
  hasStarted: boolean;
}

/** Runs one batch at a time for each id. Whoever arrives meanwhile shares the next batch. */
export class Batches<Member, Result> {
  /** The newest batch for each id, until it has ended. */
  readonly #newest = new Map<string, Batch<Member, Result>>();

  /** `run` gives a result for each member, in order. */
  constructor(private readonly run: (members: readonly Member[]) => Promise<readonly Result[]>) {}

  /** A batch waits at most `patienceMs` for the one before, so that a slow answer cannot use up its deadline. */
  async join(id: string, member: Member, patienceMs: number): Promise<Result> {
    const newest = this.#newest.get(id);
    // Even with nothing to wait for, a batch starts a moment later, so it includes all the calls of a `Promise.all`.
    const whenFree = (): Promise<unknown> => (newest ? endsWithin(patienceMs, newest.results) : Promise.resolve());
    const batch = newest && !newest.hasStarted ? newest : this.#open(id, whenFree());
    const index = batch.members.push(member) - 1;
    return (await batch.results)[index] as Result;
  }

  #open(id: string, whenFree: Promise<unknown>): Batch<Member, Result> {
    const start = async (): Promise<readonly Result[]> => {
      batch.hasStarted = true;
      try {
        return await this.run(batch.members);
      } finally {
        if (this.#newest.get(id) === batch) this.#newest.delete(id);
      }
    };
    const batch: Batch<Member, Result> = { members: [], results: whenFree.then(start), hasStarted: false };
    this.#newest.set(id, batch);
    return batch;
  }
}
