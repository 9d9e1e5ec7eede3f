// One attempt from start to finish: who is asking, which rules apply, the challenge, and the settlement.
import { messageOf } from '../base/errors.js';
import { type Refusal, refusal } from '../base/refusal.js';
import { type Address, UNKNOWN_CLIENT } from '../identity/address.js';
import type { Subject } from '../identity/keys.js';
import { type Parts, reportDecision } from '../limiter/set-up.js';
import { reasonFor, type Visit } from '../store/resilient/visit.js';
import { type Device, deviceRule, findDevice, issueDevice, type Owner } from './devices.js';
import { markedAtMs, markOf } from './marks.js';
import { type Outcome, Reservation, type Settlement, type Who } from './reservation.js';
import { type Rule, rulesForStranger } from './rules.js';

export interface Challenge {
  /** Checks the client's answer. Omit it when there is none. Called last, and only if the answer matters. */
  readonly verify?: () => Promise<boolean>;
  /** Asks on every attempt, not only once a rule in challenge mode has tripped. */
  readonly always?: boolean;
}

export interface Attempt {
  readonly allowed: true;
  /** Never throws. Only the first call counts, and an attempt that is never settled stays a failure. */
  settle(outcome: Outcome): Promise<Settlement>;
}

export interface Applicant extends Owner {
  readonly address?: Address;
  readonly device?: string;
  readonly challenge?: Challenge;
}

export interface Attempts {
  /** `mayRetry` says whether a "busy" will be tried again, and so is not to be reported. */
  begin(applicant: Applicant, mayRetry?: () => boolean): Promise<Attempt | Refusal>;
  trust(owner: Owner): Promise<string | undefined>;
}

type Reserved = readonly [Reservation, Refusal | undefined];

export function attempts(
  parts: Omit<Parts<readonly Rule[]>, 'forget' | 'loadPatiently'>,
  trustsDevices: boolean,
): Attempts {
  const { now, report, keys, inForce, openVisit, clientAt } = parts;

  function identify({ resource, spelling, address }: Applicant, rules: readonly Rule[]): Who {
    const needsAddress = address || rules.some((rule) => rule.by !== 'resource');
    const account = keys.subject('resource', resource);
    const client = keys.subject('address', needsAddress ? clientAt(address) : UNKNOWN_CLIENT);
    const tag = spelling && (keys.sign('device', ['spelling', spelling])?.slice(0, 8) ?? 'unknown');
    return { account, client, hashes: { key: account.hash, client: client.hash }, spelling: tag, atMs: now() };
  }

  async function revokedAtMs(visit: Visit, account: Subject): Promise<number> {
    return markedAtMs(await visit.read(markOf(keys, account.hash, 'revoked')));
  }

  /** Nothing if the token counts as none, because it is revoked or has used up its locks. */
  async function reserveAsDevice(visit: Visit, who: Who, device: Device): Promise<Reserved | undefined> {
    const rule = deviceRule(inForce().limits);
    const reservation = new Reservation(parts, visit, who);
    // The mark is read beside the reservation, so it costs no time. If that fails, `mark` is the reason.
    const reading = revokedAtMs(visit, who.account).catch(reasonFor);
    let [mark, refused] = await Promise.all([reading, reservation.take([rule], device.id)]);
    const isVoid = (): boolean => reservation.isUsedUp || (typeof mark === 'number' && mark > device.generation);
    if (typeof mark === 'string') refused ??= refusal(mark, rule.name);
    // In an outage a revocation may be unknown here, so all of the account's tokens also share one budget.
    if (visit.degraded && !isVoid()) refused ??= await reservation.take([rule]);
    return isVoid() ? reservation.cancel().then(() => undefined) : [reservation, refused];
  }

  async function reserveAsStranger(visit: Visit, who: Who, address: Address | undefined): Promise<Reserved> {
    const { limits, isAllowed } = inForce();
    const reservation = new Reservation(parts, visit, who);
    return [reservation, await reservation.take(rulesForStranger(limits, isAllowed(address), address !== undefined))];
  }

  async function runChallenge(tripped: Refusal | undefined, challenge?: Challenge): Promise<Refusal | undefined> {
    const asked = tripped ?? (challenge?.always ? refusal('challenge', 'always') : undefined);
    try {
      return asked && (await challenge?.verify?.()) !== true ? asked : undefined;
    } catch (error) {
      report({ type: 'captcha-failed', message: messageOf(error) });
      return refusal('unavailable', asked?.rule ?? 'always');
    }
  }

  /** A token for a proof that began at `sinceMs`. Nothing if devices were revoked since: the proof may be void too. */
  async function issue(visit: Visit, owner: Owner, account: Subject, sinceMs: number): Promise<string | undefined> {
    const revokedAt = await revokedAtMs(visit, account);
    if (revokedAt > sinceMs && revokedAt <= now()) return undefined;
    // Without the store the last revocation is not known, so the token is made to outrank any before the proof.
    return issueDevice(keys, owner, visit.degraded ? Math.max(revokedAt, sinceMs - 1) : revokedAt, now());
  }

  async function begin(applicant: Applicant, mayRetry?: () => boolean): Promise<Attempt | Refusal> {
    const { address, challenge } = applicant;
    const startedAtMs = now();
    const visit = await openVisit();
    const who = identify(applicant, inForce().limits);
    const denial = inForce().refusalFor(address, () => who.client.hash);
    if (denial) {
      reportDecision(report, visit, who.hashes, denial);
      return denial;
    }

    const device = trustsDevices ? findDevice(keys, applicant, applicant.device, now()) : undefined;
    const trusted = device && (await reserveAsDevice(visit, who, device));
    const [reservation, turnedAway] = trusted ?? (await reserveAsStranger(visit, who, address));
    const refused = turnedAway ?? (await runChallenge(reservation.challenge, challenge));
    if (refused) await reservation.cancel();
    if (refused?.reason !== 'busy' || !mayRetry?.()) reportDecision(report, visit, who.hashes, refused);

    async function settle(outcome: Outcome): Promise<Settlement> {
      const [token, settlement] = await Promise.all([
        outcome === 'success' && trustsDevices && issue(visit.followUp(), applicant, who.account, startedAtMs),
        reservation.settle(outcome),
      ]);
      const facts = { ...who.hashes, startedAtMs, device: trusted && keys.sign('counter', ['device', device.id]) };
      if (outcome === 'success')
        report({ type: 'succeeded', earlierFailures: reservation.earlierFailures(), ...facts });
      else if (outcome !== 'ignored') report({ type: 'failed', ...facts });
      return token ? { ...settlement, device: token } : settlement;
    }
    let settled: Promise<Settlement> | undefined;
    return refused ?? { allowed: true, settle: (outcome) => (settled ??= settle(outcome)) };
  }

  async function trust(owner: Owner): Promise<string | undefined> {
    const visit = (await openVisit()).followUp();
    return issue(visit, owner, keys.subject('resource', owner.resource), now());
  }

  return { begin, trust };
}
