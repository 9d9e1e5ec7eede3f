import { type Refusal, refusal } from '../base/refusal.js';
import { type Address, UNKNOWN_CLIENT } from '../identity/address.js';
import type { Subject } from '../identity/keys.js';
import { type Parts, reportDecision } from '../limiter/set-up.js';
import { reasonFor, type Visit } from '../store/resilient/visit.js';
import type { ChallengeCheck } from './challenge.js';
import { type Device, deviceRule, findDevice, type Owner } from './devices.js';
import { Place, type RuleCounter } from './place.js';
import { type Obstacles, type Outcome, Reservation, type Settlement } from './reservation.js';
import { revocationOf, revokedAt } from './revocation.js';
import { DEVICE_RULE, type Rule, rulesForStranger } from './rules.js';
import { newTicket } from './tickets.js';
import { deviceTokenFor } from './trust.js';

export interface Attempt {
  readonly allowed: true;
  /** Never throws. Only the first call counts, and an attempt that is never settled stays a failure. */
  settle(outcome: Outcome): Promise<Settlement>;
}

export interface Applicant extends Owner {
  readonly address?: Address;
  /** The device tokens that the client sent. */
  readonly device?: string;
  readonly challenge: ChallengeCheck;
}

export interface LockoutParts extends Pick<Parts<readonly Rule[]>, 'now' | 'report' | 'keys' | 'inForce' | 'clientAt'> {
  readonly trustsDevices: boolean;
}

/** An attempt that holds its places and may go ahead. */
interface Admitted {
  readonly allowed: true;
  readonly reservation: Reservation;
  /** The trusted device that it counts against, if any. */
  readonly device?: Device;
}

/** One attempt from start to finish: who is asking, which rules apply, the challenge, and the settlement. */
export class Admission {
  readonly #account: Subject;
  readonly #client: Subject;
  readonly #hashes: { readonly key?: string; readonly client?: string };
  readonly #atMs: number;
  readonly #ticket: string;

  constructor(
    private readonly parts: LockoutParts,
    private readonly visit: Visit,
    private readonly applicant: Applicant,
    private readonly startedAtMs: number,
  ) {
    const { keys, inForce, clientAt, now } = parts;
    const { resource, spelling, address } = applicant;
    const needsAddress = address || inForce().limits.some((rule) => rule.by !== 'resource');
    this.#account = keys.subject('resource', resource);
    this.#client = keys.subject('address', needsAddress ? clientAt(address) : UNKNOWN_CLIENT);
    this.#hashes = { key: this.#account.hash, client: this.#client.hash };
    this.#atMs = now();
    const spellingHash = spelling && (keys.sign('device', ['spelling', spelling])?.slice(0, 8) ?? 'unknown');
    this.#ticket = newTicket(this.#atMs, spellingHash);
  }

  async decide(): Promise<Attempt | Refusal> {
    const denial = this.parts.inForce().refusalFor(this.applicant.address, () => this.#client.hash);
    const result = denial ?? (await this.#admitDevice()) ?? (await this.#admitStranger());
    if (!result.allowed) return result;
    let settled: Promise<Settlement> | undefined;
    return { allowed: true, settle: (outcome) => (settled ??= this.#settle(result, outcome)) };
  }

  report(decision: Attempt | Refusal): void {
    reportDecision(this.parts.report, this.visit, this.#hashes, decision.allowed ? undefined : decision);
  }

  /** Returns undefined if the client has no device token, or one that is revoked or used up. */
  async #admitDevice(): Promise<Admitted | Refusal | undefined> {
    const { keys, inForce, trustsDevices } = this.parts;
    const device = trustsDevices && findDevice(keys, this.applicant, this.applicant.device, this.#atMs);
    if (!device) return undefined;
    const revocation = revocationOf(keys, this.#account.hash);
    // A revocation is for good, so one that this instance has seen needs no second look.
    if (revokedAt(this.visit.known(revocation)) > device.generation) return undefined;

    const reservation = this.#reservationUnder([deviceRule(inForce().limits)], device);
    // The revocation is read beside the reservation, so it costs no time.
    const [reading, obstacles] = await Promise.all([
      this.visit.read(revocation).then(
        (item): Obstacles => ({ isUsedUp: revokedAt(item) > device.generation }),
        (error): Obstacles => ({ refusal: refusal(reasonFor(error), DEVICE_RULE) }),
      ),
      this.#overcome(reservation),
    ]);
    const isVoid = reading.isUsedUp || obstacles.isUsedUp;
    const refused = obstacles.refusal ?? reading.refusal;
    if (!isVoid && !refused) return { allowed: true, reservation, device };
    await reservation.withdraw();
    return isVoid ? undefined : refused;
  }

  async #admitStranger(): Promise<Admitted | Refusal> {
    const { address } = this.applicant;
    const { limits, isAllowed } = this.parts.inForce();
    const reservation = this.#reservationUnder(rulesForStranger(limits, isAllowed(address), address !== undefined));
    const { refusal } = await this.#overcome(reservation);
    if (!refusal) return { allowed: true, reservation };
    await reservation.withdraw();
    return refusal;
  }

  /** Takes the places, and puts the challenge if one is due. Returns what still stands in the way. */
  async #overcome(reservation: Reservation): Promise<Obstacles> {
    // A refusal that is likely is found by reading. Repeated with writes, it would make the owner's key hot.
    if (reservation.seemsClosed() || this.applicant.challenge.isAlwaysAsked) {
      const foreseen = await this.#challenge(await reservation.look());
      if (foreseen.refusal || foreseen.isUsedUp) return foreseen;
    }
    return this.#challenge(await reservation.take());
  }

  /** The provider is asked last, so that a locked client causes no call. */
  async #challenge(obstacles: Obstacles): Promise<Obstacles> {
    if (obstacles.refusal || obstacles.isUsedUp) return obstacles;
    return { refusal: await this.applicant.challenge.refusalFor(obstacles.challenge, this.visit) };
  }

  async #settle({ reservation, device }: Admitted, given: Outcome): Promise<Settlement> {
    const { keys, report, trustsDevices } = this.parts;
    const { startedAtMs } = this;
    // Any outcome that is not known counts as a failure, so that a mistake cannot switch the lockout off.
    const outcome = given === 'success' || given === 'ignored' ? given : 'failure';
    const earnsToken = outcome === 'success' && trustsDevices;
    const [deviceToken, settlement] = await Promise.all([
      earnsToken ? deviceTokenFor(this.parts, this.visit.followUp(), this.applicant, startedAtMs) : undefined,
      reservation.settle(outcome),
    ]);
    const facts = { ...this.#hashes, startedAtMs, device: device && keys.sign('counter', ['device', device.id]) };
    if (outcome === 'success') report({ type: 'succeeded', earlierFailures: reservation.earlierFailures(), ...facts });
    if (outcome === 'failure') report({ type: 'failed', ...facts });
    return deviceToken ? { ...settlement, device: deviceToken } : settlement;
  }

  #reservationUnder(rules: readonly Rule[], device?: Device): Reservation {
    const places = rules.map((rule) => new Place(this.#counterOf(rule, device), this.#ticket, this.#atMs));
    return new Reservation(this.parts, this.visit, this.#hashes, places);
  }

  #counterOf(rule: Rule, device: Device | undefined): RuleCounter {
    const { keys } = this.parts;
    const account = this.#account;
    const client = this.#client;
    switch (rule.by) {
      case 'resource+ip':
        return { ...keys.counter(account, rule.name, client.name), rule, client: client.hash };
      case 'ip':
        return { ...keys.counter(client, rule.name, ''), rule };
      case 'resource':
        return { ...keys.counter(account, rule.name, ''), rule };
      case 'device':
        // A thief may hold many revoked tokens, so an account's devices are one family.
        return { ...keys.counter(account, rule.name, device?.id ?? ''), rule, family: `${account.id}\ndevices` };
    }
  }
}
