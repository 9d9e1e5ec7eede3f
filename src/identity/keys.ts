import { createHash, createHmac } from 'node:crypto';
import { FifoMap } from 'toad-cache';
import { LimiterError } from '../base/errors.js';
import { show } from '../base/validate.js';
import type { Keyring, LastingPurpose } from './keyring.js';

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

const MAX_CACHED_HASHES = 2000;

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
  #keyring: Keyring | undefined;
  /** The hashes of the latest counters and subjects, by their ids. */
  readonly #hashes = new FifoMap<string>(MAX_CACHED_HASHES);

  constructor(limiter: string, keyring: Keyring | undefined) {
    this.#limiter = limiter;
    this.#keyring = keyring;
  }

  /** Absent until the secret has been fetched. */
  get keyring(): Keyring | undefined {
    return this.#keyring;
  }

  use(keyring: Keyring): void {
    this.#keyring = keyring;
    this.#hashes.clear();
  }

  subject(kind: Subject['kind'], name: string): Subject {
    // A long name is hashed, so that each key takes little memory.
    const short = name.length > 48 ? createHash('sha256').update(name).digest('base64') : name;
    const id = `${kind}${name.length} ${short}`;
    const hash = this.#counterHash(id, [kind, name]);
    return { kind, name, id, hash: hash && COUNTER_PREFIX + hash };
  }

  /** `part` tells a subject's counters under one rule apart. The rule stays readable, for the operator. */
  counter(subject: Subject, rule: string, part: string): CounterName {
    // join() makes one flat string. A template would keep each of its parts in memory too.
    const id = [subject.id, rule, part, ''].join('\n');
    let key: ItemKey | undefined;
    return { id, key: () => (key ??= this.#keyOf(id, subject, rule, part)) };
  }

  /** The same after any rotation. Returns undefined without the secret. */
  hash(purpose: LastingPurpose, parts: readonly string[]): string | undefined {
    return this.#keyring && this.sign(this.#keyring.lasting[purpose], parts);
  }

  sign(key: Uint8Array, parts: readonly string[]): string {
    // JSON keeps ('ab', 'c') apart from ('a', 'bc').
    const message = JSON.stringify([this.#limiter, ...parts]);
    return createHmac('sha256', key).update(message).digest().toString('base64url', 0, 16);
  }

  #counterHash(id: string, parts: readonly string[]): string | undefined {
    const cached = this.#hashes.get(id);
    if (cached) return cached;
    const hash = this.hash('counter', parts);
    if (hash) this.#hashes.set(id, hash);
    return hash;
  }

  #keyOf(id: string, { kind, name, hash }: Subject, rule: string, part: string): ItemKey | undefined {
    // The secret may have arrived since the subject was made.
    const partition = hash ?? this.subject(kind, name).hash;
    return partition ? { partition, sort: `${rule}#${this.#counterHash(id, [kind, name, rule, part])}` } : undefined;
  }
}

export function ruleOfSortKey(sort: string): string {
  return sort.slice(0, sort.lastIndexOf('#'));
}
