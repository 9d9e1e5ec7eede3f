import { type Refusal, refusal } from '../base/refusal.js';
import type { Address } from '../identity/address.js';
import { type Parts, reportDecision } from '../limiter/set-up.js';
import { reasonFor, type Visit } from '../store/resilient/visit.js';
import type { ChallengeCheck } from './challenge.js';
import { deviceRule } from './derived-rules.js';
import { type Device, findDevice, type Owner } from './devices.js';
import type { Place } from './place.js';
import { type Obstacles, Reservation } from './reservation.js';
import { DEVICE_RULE, rulesForStranger } from './rules.js';
import { type Outcome, type Settlement, Settling } from './settlement.js';
import { deviceTokenFor } from './trust.js';
import { Visitor, type VisitorParts } from './visitor.js';

export interface Attempt {
  readonly allowed: true;
  /** Never throws. Only the first call counts, and an attempt that is never settled stays a failure. */
  settle(outcome: Outcome): Promise<Settlement>;
}

export interface Applicant extends Owner {
  readonly address?: Address;
  /** The device tokens that the client sent. */
  readonly device?: string;
  readonly guess?: string;
  readonly challenge: ChallengeCheck;
}

export interface LockoutParts extends VisitorParts, Pick<Parts<unknown>, 'report'> {
  readonly trustsDevices: boolean;
}

/** An attempt that holds its places and may go ahead. */
interface Admitted {
  readonly allowed: true;
  readonly places: readonly Place[];
  /** The trusted device that it counts against, if any. */
  readonly device?: Device;
}

/** One attempt from start to finish: which rules apply, the challenge, and the settlement. */
export class Admission {
  readonly #visitor: Visitor;

  constructor(
    private readonly parts: LockoutParts,
    private readonly visit: Visit,
    private readonly applicant: Applicant,
    private readonly startedAtMs: number,
  ) {
    this.#visitor = new Visitor(parts, visit, applicant, applicant.address);
  }

  async decide(): Promise<Attempt | Refusal> {
    const denial = this.parts.inForce().refusalFor(this.applicant.address, () => this.#visitor.client.hash);
    const result = denial ?? (await this.#admitDevice()) ?? (await this.#admitStranger());
    if (!result.allowed) return result;
    let settled: Promise<Settlement> | undefined;
    return { allowed: true, settle: (outcome) => (settled ??= this.#settle(result, outcome)) };
  }

  report(decision: Attempt | Refusal): void {
    reportDecision(this.parts.report, this.visit, this.#visitor.hashes, decision.allowed ? undefined : decision);
  }

  /** Returns undefined if the client has no device token, or one that is revoked or used up. */
  async #admitDevice(): Promise<Admitted | Refusal | undefined> {
    const { keys, inForce, trustsDevices, now } = this.parts;
    const device = trustsDevices && findDevice(keys, this.applicant, this.applicant.device, now());
    // A revocation is for good, so one that this instance has seen needs no second look.
    if (!device || this.#visitor.knownRevokedAtMs() > device.generation) return undefined;

    const reservation = new Reservation(this.#visitor, this.visit, [deviceRule(inForce().limits)], now, device.id);
    // The revocation is read beside the reservation, so it costs no time.
    const [revocation, obstacles] = await Promise.all([this.#checkRevocation(device), this.#overcome(reservation)]);
    const isVoid = revocation.isVoid || obstacles.isVoid;
    const refused = obstacles.refusal ?? revocation.refusal;
    if (!isVoid && !refused) return { allowed: true, places: reservation.places, device };
    await reservation.withdraw();
    return isVoid ? undefined : refused;
  }

  async #checkRevocation({ generation }: Device): Promise<Obstacles> {
    try {
      return { isVoid: (await this.#visitor.revokedAtMs()) > generation };
    } catch (error) {
      return { refusal: refusal(reasonFor(error), DEVICE_RULE) };
    }
  }

  async #admitStranger(): Promise<Admitted | Refusal> {
    const { address } = this.applicant;
    const { limits, isAllowed } = this.parts.inForce();
    const rules = rulesForStranger(limits, isAllowed(address), address !== undefined);
    const reservation = new Reservation(this.#visitor, this.visit, rules, this.parts.now);
    const { refusal } = await this.#overcome(reservation);
    if (!refusal) return { allowed: true, places: reservation.places };
    await reservation.withdraw();
    return refusal;
  }

  /** Takes the places, and puts the challenge if one is due. Returns what still stands in the way. */
  async #overcome(reservation: Reservation): Promise<Obstacles> {
    // A refusal that is likely is found by reading. Repeated with writes, it would make the owner's key hot.
    if (reservation.seemsClosed() || this.applicant.challenge.isAlwaysAsked) {
      const foreseen = await this.#challenge(await reservation.look());
      if (foreseen.refusal || foreseen.isVoid) return foreseen;
    }
    return this.#challenge(await reservation.take());
  }

  /** The provider is asked last, so that a locked client causes no call. */
  async #challenge(obstacles: Obstacles): Promise<Obstacles> {
    if (obstacles.refusal || obstacles.isVoid) return obstacles;
    return { refusal: await this.applicant.challenge.refusalFor(obstacles.challenge, this.visit) };
  }

  async #settle(admitted: Admitted, outcome: Outcome): Promise<Settlement> {
    const visit = this.visit.followUp();
    const settling = new Settling(this.parts, visit, this.#visitor, admitted.places);
    let settlement: Settlement;
    if (outcome === 'success') settlement = await this.#succeed(admitted, settling, visit);
    else if (outcome === 'ignored') settlement = await settling.ignored();
    // Any outcome that is not known counts as a failure, so that a mistake cannot switch the lockout off.
    else settlement = await this.#fail(admitted, settling, outcome === 'failure');
    if (!this.visit.isWaived) return settlement;
    // Nothing was counted, so there is no number of attempts to give.
    return settlement.device ? { device: settlement.device } : {};
  }

  async #succeed(admitted: Admitted, settling: Settling, visit: Visit): Promise<Settlement> {
    const { parts, applicant, startedAtMs } = this;
    const [settlement, deviceToken] = await Promise.all([
      settling.success(),
      parts.trustsDevices ? deviceTokenFor(parts, visit, applicant, startedAtMs) : undefined,
      admitted.device && this.#rememberAddress(visit),
    ]);
    const earlierFailures = admitted.places.find(({ isHeld }) => isHeld)?.earlierFailures() ?? 0;
    parts.report({ type: 'succeeded', earlierFailures, ...this.#factsOf(admitted) });
    return deviceToken ? { ...settlement, device: deviceToken } : settlement;
  }

  /** Only a guess that is known to be wrong is noted, so that nothing derived from a right one is ever stored. */
  async #fail(admitted: Admitted, settling: Settling, isWrong: boolean): Promise<Settlement> {
    const { guess, spelling } = this.applicant;
    const wrong = isWrong && guess !== undefined ? { account: this.#visitor.account, spelling, guess } : undefined;
    const { settlement, isRepeat } = await settling.failure(wrong);
    this.parts.report({ type: 'failed', ...this.#factsOf(admitted), ...(isRepeat && { repeated: true }) });
    return settlement;
  }

  /** A trusted device holds no place under the pair rule, so its sign-in is recorded there by a write of its own. */
  async #rememberAddress(visit: Visit): Promise<void> {
    const rule = this.parts.inForce().limits.find(({ remembersSignIns }) => remembersSignIns);
    const place = rule && this.#visitor.placeUnder(rule);
    const signIn = place && (await this.#visitor.signInAt(place));
    if (signIn) await place.remember(visit, signIn);
  }

  #factsOf({ device }: Admitted): { key?: string; client?: string; device?: string; startedAtMs: number } {
    const deviceHash = device && this.parts.keys.sign('counter', ['device', device.id]);
    return { ...this.#visitor.hashes, startedAtMs: this.startedAtMs, device: deviceHash };
  }
}
