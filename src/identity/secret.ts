import { LimiterError, messageOf } from '../base/errors.js';
import { isUsableSecret, type Secret } from '../limiter/options.js';
import type { Deadline } from '../store/resilient/deadline.js';
import { Keyring } from './keyring.js';

/** Fetches the secret once, and keeps the keys made from it for the life of the instance. */
export class SecretKeys {
  readonly #limiter: string;
  readonly #secret: Secret;
  #keyring: Keyring | undefined;
  #fetching: Promise<Keyring> | undefined;

  constructor(limiter: string, secret: Secret) {
    this.#limiter = limiter;
    this.#secret = secret;
    if (typeof secret === 'string') this.#keyring = new Keyring(limiter, secret);
  }

  get keyring(): Keyring | undefined {
    return this.#keyring;
  }

  async load(deadline: Deadline): Promise<Keyring> {
    try {
      return this.#keyring ?? (await deadline.run(() => (this.#fetching ??= this.#fetch())));
    } catch (error) {
      const cause = messageOf(error).replace(/^TIMEOUT: the store/, 'it');
      throw new LimiterError('SECRET_UNAVAILABLE', `the secret could not be fetched: ${cause}`);
    } finally {
      // A fetch that hangs must not block the next one. If it ends late, it still fills the keyring.
      this.#fetching = undefined;
    }
  }

  async #fetch(): Promise<Keyring> {
    const secret = typeof this.#secret === 'string' ? this.#secret : await this.#secret();
    if (!isUsableSecret(secret)) throw new Error('its function must return a string of at least 32 characters.');
    this.#keyring = new Keyring(this.#limiter, secret);
    return this.#keyring;
  }
}
