import type { Hashes } from '../base/events.js';
import { type Address, UNKNOWN_CLIENT } from '../identity/address.js';
import type { CounterName, Subject } from '../identity/keys.js';
import type { Parts } from '../limiter/set-up.js';
import type { Visit } from '../store/resilient/visit.js';
import type { Owner } from './devices.js';
import { generationOf, isFamiliarTo, signInRecord } from './familiar.js';
import { Place, type RuleCounter } from './place.js';
import { revocationOf, revokedAt } from './revocation.js';
import type { Rule } from './rules.js';
import { newTicket } from './tickets.js';

export type VisitorParts = Pick<Parts<readonly Rule[]>, 'now' | 'keys' | 'inForce' | 'clientAt'>;

/** Who makes one attempt: the account and the client, their counters, and what the account knows of that client. */
export class Visitor {
  readonly account: Subject;
  readonly client: Subject;
  readonly hashes: Hashes;
  readonly #atMs: number;
  readonly #ticket: string;
  readonly #hasAddress: boolean;
  #revocation: CounterName | undefined;
  #revokedAtMs: Promise<number> | undefined;

  constructor(
    private readonly parts: VisitorParts,
    private readonly visit: Visit,
    { resource, spelling }: Owner,
    address: Address | undefined,
  ) {
    const { keys, inForce, clientAt, now } = parts;
    const needsAddress = address || inForce().limits.some((rule) => rule.by !== 'resource');
    this.account = keys.subject('resource', resource);
    this.client = keys.subject('address', needsAddress ? clientAt(address) : UNKNOWN_CLIENT);
    this.hashes = { key: this.account.hash, client: this.client.hash };
    this.#hasAddress = address !== undefined;
    this.#atMs = now();
    const spellingHash = spelling && (keys.sign('device', ['spelling', spelling])?.slice(0, 8) ?? 'unknown');
    this.#ticket = newTicket(this.#atMs, spellingHash);
  }

  placeUnder(rule: Rule, deviceId: string = ''): Place {
    return new Place(this.#counterOf(rule, deviceId), this.#ticket, this.#atMs);
  }

  /** The last revocation of the account's devices that this instance has seen. */
  knownRevokedAtMs(): number {
    return revokedAt(this.visit.known(this.#revocationItem()));
  }

  /** When the account's devices were last revoked. It is read once for the attempt. */
  revokedAtMs(): Promise<number> {
    this.#revokedAtMs ??= this.visit.read(this.#revocationItem()).then(revokedAt);
    return this.#revokedAtMs;
  }

  /** Starts the read that `isFamiliar` will need, so that it runs beside the reservation and costs no time. */
  prepareFor(place: Place): void {
    if (this.#mayBeFamiliar(place)) this.revokedAtMs().catch(() => {});
  }

  /** Goes by the counter as the place last saw it. Throws if the revocation cannot be read. */
  async isFamiliar(place: Place): Promise<boolean> {
    if (!this.#mayBeFamiliar(place) || !place.lastSeen.signIn) return false;
    return isFamiliarTo(this.#ticket, place.lastSeen, await this.revokedAtMs());
  }

  /** What a success records in this place's counter. Returns undefined if it is to record nothing. */
  async signInAt(place: Place): Promise<string | undefined> {
    if (!this.#mayBeFamiliar(place)) return undefined;
    const revokedAtMs = await this.revokedAtMs().catch(() => 0);
    return signInRecord(this.#ticket, Math.max(revokedAtMs, generationOf(place.lastSeen)));
  }

  /** Its key takes two hashes, so it is made once, and only if needed. */
  #revocationItem(): CounterName {
    this.#revocation ??= revocationOf(this.parts.keys, this.account.hash);
    return this.#revocation;
  }

  /** All clients with an unreadable address share one counter, so none of them is ever familiar. */
  #mayBeFamiliar({ rule }: Place): boolean {
    return rule.remembersSignIns && this.#hasAddress;
  }

  #counterOf(rule: Rule, deviceId: string): RuleCounter {
    const { keys } = this.parts;
    const { account, client } = this;
    const { storedName, maxFailures: capacity } = rule;
    switch (rule.by) {
      case 'resource+ip':
        return { ...keys.counter(account, storedName, client.name), rule, capacity, client: client.hash };
      case 'ip':
        return { ...keys.counter(client, storedName, ''), rule, capacity, isShared: true };
      case 'resource':
        return { ...keys.counter(account, storedName, ''), rule, capacity };
      case 'device':
        // A thief may hold many revoked tokens, so an account's devices are one family.
        return { ...keys.counter(account, storedName, deviceId), rule, capacity, family: `${account.id}\ndevices` };
    }
  }
}
