import { endsWithin } from '../../base/timeout.js';

interface Batch<Member, Result> {
  readonly members: Member[];
  readonly results: Promise<readonly Result[]>;
  hasStarted: boolean;
  /** The batch before, if that was still running when this one started. */
  overtaken?: Promise<unknown>;
}

export interface Joined<Result> {
  readonly result: Result;
  /** Present if the batch ran beside the one before. It resolves when that one has ended. */
  readonly overtaken?: Promise<unknown>;
}

/** Runs one batch at a time for each id. Whoever arrives meanwhile shares the next batch. */
export class Batches<Member, Result> {
  /** The newest batch for each id, until it has ended. */
  readonly #newest = new Map<string, Batch<Member, Result>>();

  /** `run` gives a result for each member, in order. */
  constructor(private readonly run: (members: readonly Member[]) => Promise<readonly Result[]>) {}

  /** A batch waits at most `patienceMs` for the one before, so that a slow answer cannot use up its deadline. */
  async join(id: string, member: Member, patienceMs: number): Promise<Joined<Result>> {
    const newest = this.#newest.get(id);
    const batch = newest && !newest.hasStarted ? newest : this.#open(id, newest?.results, patienceMs);
    const index = batch.members.push(member) - 1;
    const result = (await batch.results)[index] as Result;
    return { result, overtaken: batch.overtaken };
  }

  /** The members of the newest batch. */
  sizeOf(id: string): number {
    return this.#newest.get(id)?.members.length ?? 0;
  }

  #open(id: string, previous: Promise<unknown> | undefined, patienceMs: number): Batch<Member, Result> {
    const start = async (): Promise<readonly Result[]> => {
      // Even with nothing to wait for, this lets all the calls of a `Promise.all` join first.
      const isFree = await (previous ? endsWithin(patienceMs, previous) : true);
      batch.hasStarted = true;
      if (!isFree) batch.overtaken = previous?.catch(() => {});
      try {
        return await this.run(batch.members);
      } finally {
        if (this.#newest.get(id) === batch) this.#newest.delete(id);
      }
    };
    const batch: Batch<Member, Result> = { members: [], results: start(), hasStarted: false };
    this.#newest.set(id, batch);
    return batch;
  }
}
