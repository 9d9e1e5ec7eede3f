import { createHmac } from 'node:crypto';
import type { ItemKey } from '../store/contract.js';

/** Starts every counter's partition key. It is the stored format's version, and what IAM lets a function write. */
export const COUNTER_PREFIX = 'v1#';

/** One secret serves every purpose through keys of their own, so that no output can stand in for another. */
export function deriveKey(secret: string, purpose: 'counter' | 'device' | 'session'): Buffer {
  return createHmac('sha256', secret).update(`lambda-limiter/v1/${purpose}`).digest();
}

/** Whom a counter is about: its partition, and then its place within that partition. */
export interface Subject {
  readonly kind: 'resource' | 'address' | 'rate';
  readonly id: string;
}

/** Hashes one limiter's identities. Keyed, because every IPv4 address can be tried against a plain hash. */
export class Keyring {
  readonly #limiter: string;
  readonly #counterKey: Buffer;
  readonly #deviceKey: Buffer;

  constructor(limiter: string, secret: string) {
    this.#limiter = limiter;
    this.#counterKey = deriveKey(secret, 'counter');
    this.#deviceKey = deriveKey(secret, 'device');
  }

  partition(subject: Subject): string {
    return COUNTER_PREFIX + this.#hash(this.#counterKey, [subject.kind, subject.id]);
  }

  /** The rule's name stays readable, so that a query can tell which rule each item belongs to. */
  itemKey(subject: Subject, rule: string, client: string): ItemKey {
    const hash = this.#hash(this.#counterKey, [subject.kind, subject.id, rule, client]);
    return { partition: this.partition(subject), sort: `${rule}#${hash}` };
  }

  signDevice(parts: readonly string[]): string {
    return this.#hash(this.#deviceKey, parts);
  }

  #hash(key: Buffer, parts: readonly string[]): string {
    // JSON keeps ('ab', 'c') apart from ('a', 'bc').
    const message = JSON.stringify([this.#limiter, ...parts]);
    return createHmac('sha256', key).update(message).digest().toString('base64url', 0, 16);
  }
}

export function ruleOfSortKey(sort: string): string {
  return sort.slice(0, sort.lastIndexOf('#'));
}
