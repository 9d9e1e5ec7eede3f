import { isWithin } from '../base/duration.js';
import type { Keyring } from './keyring.js';
import { parseSecret } from './secret-text.js';

export type Secret = string | (() => Promise<string>);

export const REFRESH_AFTER_MS = 5 * 60_000;

/** Holds what the `secret` option last gave. A function is asked again every five minutes, so a rotation arrives. */
export class SecretSource {
  /** The latest answer, usable or not. */
  text: string | undefined;
  /** From the latest answer that was usable. */
  keyring: Keyring | undefined;
  #askedAtMs: number | undefined;
  #fetching: Promise<void> | undefined;
  #fetchesStarted = 0;
  #latestAnswered = 0;

  constructor(private readonly secret: Secret) {
    if (typeof secret === 'string') this.keyring = parseSecret(secret);
  }

  isDue(nowMs: number): boolean {
    return typeof this.secret === 'function' && !isWithin(REFRESH_AFTER_MS, this.#askedAtMs, nowMs);
  }

  /** Parallel callers share one fetch. `wait` decides how long it may take. After a failure, the keyring is as it was. */
  async load(nowMs: number, wait: (fetching: Promise<void>) => Promise<void>): Promise<void> {
    this.#fetching ??= this.#fetch();
    const fetching = this.#fetching;
    // `wait` may give up without looking at it.
    fetching.catch(() => {});
    try {
      await wait(fetching);
    } finally {
      // A fetch that hangs must not block the next one. If it ends late, its answer is still kept.
      if (this.#fetching === fetching) {
        this.#fetching = undefined;
        this.#askedAtMs = nowMs;
      }
    }
  }

  async #fetch(): Promise<void> {
    const number = ++this.#fetchesStarted;
    const text = typeof this.secret === 'string' ? this.secret : await this.secret();
    // An answer that a later one has overtaken could bring back revoked keys.
    if (number < this.#latestAnswered) return;
    this.#latestAnswered = number;
    this.text = text;
    this.keyring = parseSecret(text);
  }
}

/** `storedSecret` carries a source, so that all who are given that function share its fetches. */
export function sourceOf(secret: Secret): SecretSource {
  const shared: unknown = typeof secret === 'function' && Reflect.get(secret, 'source');
  return shared instanceof SecretSource ? shared : new SecretSource(secret);
}
