import { LimiterError } from '../../base/errors.js';

/** One allowance of real time, shared by several calls. */
export class Deadline {
  readonly startedAtTick: number = performance.now();

  constructor(
    readonly allowanceMs: number,
    /** Who is being waited for, to start the error's sentence. */
    readonly party: string = 'the store',
  ) {}

  /** Aborts `work` when time is up, and does not rely on it to notice. */
  async run<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const leftMs = this.startedAtTick + this.allowanceMs - performance.now();
    if (leftMs <= 0) throw this.#timeout();
    const controller = new AbortController();
    let timer: NodeJS.Timeout | undefined;
    const expiry = new Promise<never>((_, reject) => {
      timer = setTimeout(() => {
        reject(this.#timeout());
        controller.abort();
      }, leftMs);
    });
    try {
      return await Promise.race([work(controller.signal), expiry]);
    } finally {
      clearTimeout(timer);
    }
  }

  #timeout(): LimiterError {
    return new LimiterError(
      'TIMEOUT',
      `${this.party} did not answer within ${this.allowanceMs} ms; check its health and the network path to it.`,
    );
  }
}
