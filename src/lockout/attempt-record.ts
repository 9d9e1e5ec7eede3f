import type { Hashes } from '../base/events.js';
import type { StoreCalls } from '../counters/calls/store-calls.js';
import { StoredItem } from '../counters/stored-item.js';
import type { TicketSetName } from '../counters/tickets/in-memory.js';
import { newTicket } from '../counters/tickets/ticket.js';
import { TicketSet } from '../counters/tickets/ticket-set.js';
import { type Address, UNKNOWN_CLIENT } from '../identity/address.js';
import type { CounterName, Subject } from '../identity/keys.js';
import type { Context } from '../limiter/context.js';
import type { ChallengeCheck } from './challenge.js';
import { type Device, findDevice, type Owner } from './devices.js';
import { revocationOf, revokedAt } from './revocation.js';
import { RuleCounter } from './rule-counter.js';
import { type Rule, rulesForStranger } from './rules.js';

export interface LockoutContext extends Context<readonly Rule[]> {
  readonly trustsDevices: boolean;
  readonly caseSensitive: boolean | undefined;
}

/** What was given to `begin`, with the name and the address in their normal forms. */
export interface ParsedRequest extends Owner {
  readonly address?: Address;
  /** The device tokens that the client sent. */
  readonly deviceTokens?: string;
  readonly guess?: string;
  readonly challenge: ChallengeCheck;
}

/** Who makes one attempt, and where it is counted. */
export class AttemptRecord {
  readonly account: Subject;
  readonly client: Subject;
  readonly hashes: Hashes;
  /** The attempt has this same ticket in each of its counters. */
  readonly ticket: string;
  /** The counters that apply to the attempt, narrowest first. */
  counters: readonly RuleCounter[] = [];
  /** The trusted device that the attempt counts against, if any. */
  device: Device | undefined;
  /** The account has lately signed in from this address, so the wide rules do not apply. */
  isFamiliar = false;
  /** A rule in ration mode has no room, so the attempt counts against its address's ration. */
  isRationed = false;
  #revocation: StoredItem | undefined;
  #revokedAtMs: Promise<number> | undefined;

  constructor(
    readonly context: LockoutContext,
    readonly calls: StoreCalls,
    readonly request: ParsedRequest,
    readonly startedAtMs: number,
  ) {
    const { keys, inForce, clientAt, now } = context;
    const { resource, spelling, address } = request;
    const needsAddress = address || inForce().limits.some((rule) => rule.by === 'ip' || rule.by === 'resource+ip');
    this.account = keys.subject('resource', resource);
    this.client = keys.subject('address', needsAddress ? clientAt(address) : UNKNOWN_CLIENT);
    this.hashes = { key: this.account.hash, client: this.client.hash };
    const spellingHash = spelling && (keys.hash('label', ['spelling', spelling])?.slice(0, 8) ?? 'unknown');
    this.ticket = newTicket(now(), calls.newId(), spellingHash);
  }

  /** The device whose token the client sent for this account. The token may have been revoked. */
  findDevice(): Device | undefined {
    const { keys, trustsDevices, now } = this.context;
    return trustsDevices ? findDevice(keys, this.request, this.request.deviceTokens, now()) : undefined;
  }

  deviceHash(): string | undefined {
    return this.device && this.context.keys.hash('counter', ['device', this.device.id]);
  }

  counterUnder(rule: Rule, deviceId: string = ''): RuleCounter {
    const tickets = new TicketSet(this.calls, this.#nameOf(rule, deviceId), this.ticket);
    return new RuleCounter(rule, tickets, rule.by === 'resource+ip' ? this.client.hash : undefined);
  }

  /** The counters that apply to a client with no trusted device, until its address is found to be familiar. */
  countersForStranger(): RuleCounter[] {
    const { address } = this.request;
    const { limits, isAllowed } = this.context.inForce();
    return rulesForStranger(limits, isAllowed(address), address !== undefined).map((rule) => this.counterUnder(rule));
  }

  /** The item that records when the account's devices were last revoked. */
  get revocation(): StoredItem {
    // Its key takes two hashes, so it is made only if needed.
    this.#revocation ??= new StoredItem(this.calls, revocationOf(this.context.keys, this.account.hash));
    return this.#revocation;
  }

  /** Reads that item once for the attempt. Throws an error for `reasonFor` if the attempt has to be refused. */
  revokedAtMs(): Promise<number> {
    this.#revokedAtMs ??= this.revocation.readOrRefuse().then(revokedAt);
    return this.#revokedAtMs;
  }

  /** All clients with an unreadable address share one counter, so none of them is ever familiar. */
  mayBeFamiliarUnder(rule: Rule): boolean {
    return rule.remembersSignIns && this.request.address !== undefined;
  }

  #nameOf({ by, storedName, maxFailures }: Rule, deviceId: string): TicketSetName {
    const { keys } = this.context;
    const { account, client } = this;
    const setOf = ({ id, key }: CounterName, more?: Partial<TicketSetName>): TicketSetName => ({
      id,
      key,
      holds: 'failures',
      capacity: maxFailures,
      ...more,
    });
    switch (by) {
      case 'resource+ip':
        return setOf(keys.counter(account, storedName, client.name));
      case 'ip':
        return setOf(keys.counter(client, storedName, ''), { isShared: true });
      case 'resource':
        return setOf(keys.counter(account, storedName, ''));
      case 'site':
        return setOf(keys.counter(keys.subject('site', ''), storedName, ''), { isShared: true });
      case 'device':
        // An outage hides revocations, and a thief may hold many tokens. So an account's devices then share one set.
        return setOf(keys.counter(account, storedName, deviceId), { outageId: `${account.id}\ndevices` });
    }
  }
}
