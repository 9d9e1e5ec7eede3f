import { createHash, createHmac } from 'node:crypto';
import { causedBy, detailOf, LimiterError } from '../base/errors.js';
import { show } from '../base/validate.js';

export type Secret = string | (() => Promise<string>);

/** Starts every counter's partition key. IAM lets a function write only keys that begin with it. */
export const COUNTER_PREFIX = 'v1#';

/** Whether the text has the form of a subject's hash. */
export function isHash(text: string): boolean {
  return /^v1#[\w-]{22}$/.test(text);
}

/** Takes a hash with or without its prefix, since a double click in a log viewer often leaves that out. */
export function checkHash(field: string, text: string): string {
  const hash = [text, COUNTER_PREFIX + text].find(isHash);
  if (hash) return hash;
  throw new LimiterError('INVALID_KEY', `${field} is ${show(text)}; give a hash from the logs: v1# and 22 characters.`);
}

export function isUsableSecret(value: unknown): value is string {
  return typeof value === 'string' && value.length >= 32;
}

type Purpose = 'counter' | 'device' | 'guess' | 'ban' | 'session' | 'link';

/** Each purpose has its own key, so that a hash made for one cannot be used for another. */
export function deriveKey(secret: string, purpose: Purpose): Uint8Array {
  return createHmac('sha256', secret).update(`lambda-limiter/v1/${purpose}`).digest();
}

/** Whom a counter is about. */
export interface Subject {
  readonly kind: 'resource' | 'address' | 'site' | 'rate' | 'mark';
  readonly name: string;
  /** Starts the ids of its counters. */
  readonly id: string;
  /** The partition of its counters, and its name in events. Absent while the secret cannot be fetched. */
  readonly hash: string | undefined;
}

export interface ItemKey {
  readonly partition: string;
  readonly sort: string;
}

export interface CounterName {
  /** Names the counter in this instance's memory. It does not depend on the secret, which may be unavailable. */
  readonly id: string;
  /** Names it in the store. Returns undefined while the secret cannot be fetched. */
  readonly key: () => ItemKey | undefined;
}

/** Hashes one limiter's names and addresses with the secret. A plain hash of an IPv4 address is easy to reverse. */
export class Keys {
  readonly #limiter: string;
  readonly #source: Secret;
  readonly #derived: Partial<Record<Purpose, Uint8Array>> = {};
  #secret: string | undefined;
  #fetching: Promise<void> | undefined;

  constructor(limiter: string, source: Secret) {
    this.#limiter = limiter;
    this.#source = source;
    if (typeof source === 'string') this.#secret = source;
  }

  /** Absent until it has been fetched. */
  get secret(): string | undefined {
    return this.#secret;
  }

  /** Fetches the secret if it is still missing. `wait` decides how long that may take. */
  async load(wait: (fetching: Promise<void>) => Promise<void>): Promise<void> {
    if (this.#secret) return;
    try {
      this.#fetching ??= this.#fetch();
      await wait(this.#fetching);
    } catch (error) {
      const cause = detailOf(error).replace(/^the store/, 'it');
      throw causedBy(error, 'SECRET_UNAVAILABLE', `the secret could not be fetched: ${cause}`);
    } finally {
      // A fetch that hangs must not block the next one. If it ends late, its result is still kept.
      this.#fetching = undefined;
    }
  }

  subject(kind: Subject['kind'], name: string): Subject {
    const hash = this.sign('counter', [kind, name]);
    // A long name is hashed, so that each key takes little memory.
    const short = name.length > 48 ? createHash('sha256').update(name).digest('base64') : name;
    return { kind, name, id: `${kind}${name.length} ${short}`, hash: hash && COUNTER_PREFIX + hash };
  }

  /** `part` tells a subject's counters under one rule apart. The rule stays readable, for the operator. */
  counter(subject: Subject, rule: string, part: string): CounterName {
    // join() makes one flat string. A template would keep each of its parts in memory too.
    const id = [subject.id, rule, part, ''].join('\n');
    let key: ItemKey | undefined;
    return { id, key: () => (key ??= this.#keyOf(subject, rule, part)) };
  }

  sign(purpose: Purpose, parts: readonly string[]): string | undefined {
    if (!this.#secret) return undefined;
    this.#derived[purpose] ??= deriveKey(this.#secret, purpose);
    // JSON keeps ('ab', 'c') apart from ('a', 'bc').
    const message = JSON.stringify([this.#limiter, ...parts]);
    return createHmac('sha256', this.#derived[purpose]).update(message).digest().toString('base64url', 0, 16);
  }

  #keyOf({ kind, name, hash }: Subject, rule: string, part: string): ItemKey | undefined {
    // The secret may have arrived since the subject was made.
    const partition = hash ?? this.subject(kind, name).hash;
    return partition ? { partition, sort: `${rule}#${this.sign('counter', [kind, name, rule, part])}` } : undefined;
  }

  async #fetch(): Promise<void> {
    const secret = typeof this.#source === 'string' ? this.#source : await this.#source();
    if (!isUsableSecret(secret)) throw new Error('its function must return a string of at least 32 characters.');
    this.#secret = secret;
  }
}

export function ruleOfSortKey(sort: string): string {
  return sort.slice(0, sort.lastIndexOf('#'));
}
