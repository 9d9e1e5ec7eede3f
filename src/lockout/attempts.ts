// One attempt from start to finish: who is asking, which counters apply, the challenge, and the settlement.
import { messageOf } from '../base/errors.js';
import type { Hashes } from '../base/events.js';
import { type Refusal, refusal } from '../base/refusal.js';
import { type Address, UNKNOWN_CLIENT } from '../identity/address.js';
import type { Subject } from '../identity/keys.js';
import { type Parts, reportDecision } from '../limiter/set-up.js';
import { reasonFor, type Visit } from '../store/resilient/visit.js';
import type { RuleCounter } from './counting.js';
import { type Device, deviceRule, findDevice, issueDevice, type Owner } from './devices.js';
import { markedAtMs, markOf } from './marks.js';
import { type Outcome, Reservation, reportLock, type Settlement } from './reservation.js';
import { restoreFailures } from './restore.js';
import { DEVICE_RULE, type Rule, rulesForStranger } from './rules.js';
import { newStem, toToken } from './tokens.js';
import { judge } from './verdict.js';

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
  readonly address: Address | undefined;
  readonly device: string | undefined;
  readonly challenge: Challenge | undefined;
}

export interface Attempts {
  /** `mayRetry` says whether a "busy" will be tried again, and so is not to be reported. */
  begin(applicant: Applicant, mayRetry: () => boolean): Promise<Attempt | Refusal>;
  trust(owner: Owner): Promise<string | undefined>;
}

type Needs = Pick<Parts<readonly Rule[]>, 'now' | 'report' | 'keys' | 'inForce' | 'openVisit' | 'clientAt'>;

interface Who {
  readonly account: Subject;
  readonly client: Subject;
  readonly hashes: Hashes;
  /** A hash of the name's spelling, if that is unusual. */
  readonly spelling: string | undefined;
  readonly stem: string;
}

export function attempts({ now, report, keys, inForce, openVisit, clientAt }: Needs, trustsDevices: boolean): Attempts {
  function identify({ resource, spelling, address }: Applicant, rules: readonly Rule[]): Who {
    const needsAddress = address || rules.some((rule) => rule.by !== 'resource');
    const account = keys.subject('resource', resource);
    const client = keys.subject('address', needsAddress ? clientAt(address) : UNKNOWN_CLIENT);
    const tag = spelling && (keys.sign('device', ['spelling', spelling])?.slice(0, 8) ?? 'unknown');
    return { account, client, hashes: { key: account.hash, client: client.hash }, spelling: tag, stem: newStem(now()) };
  }

  function counterFor(rule: Rule, { account, client, hashes, spelling, stem }: Who, device?: Device): RuleCounter {
    const isPair = rule.by === 'resource+ip';
    const subject = rule.by === 'ip' ? client : account;
    const { id, key } = keys.counter(subject, rule.name, isPair ? client.name : (device?.id ?? ''));
    const restore: RuleCounter['restore'] = async (stored, missed) => {
      const untilMs = await restoreFailures(stored, missed, markOf(keys, subject.hash, 'unlocked').key, rule, now());
      // A lock that began in this instance's memory was reported then.
      const isNews = untilMs !== undefined && untilMs > now() && missed.lockedUntilMs === undefined;
      if (isNews) reportLock(report, rule, untilMs - now(), hashes, rule.mode === 'enforce');
    };
    return { id, key, rule, restore, token: toToken(stem, isPair ? client.hash : undefined, spelling) };
  }

  async function revokedAtMs(visit: Visit, account: Subject): Promise<number> {
    return markedAtMs(await visit.read(markOf(keys, account.hash, 'revoked')));
  }

  /** Nothing if the token counts as none, because it is revoked or has used up its locks. */
  async function reserveAsDevice(visit: Visit, who: Who, device: Device): Promise<Reservation | undefined> {
    const rule = deviceRule(inForce().limits);
    const counter = counterFor(rule, who, device);
    let reservation = new Reservation([counter], visit, who.hashes, now, report);
    const reserving = reservation.take();
    try {
      // These are read beside the reservation, so they cost no time. A shadow rule reserves nothing, so has to look.
      const [revokedAt, item] = await Promise.all([
        revokedAtMs(visit, who.account),
        rule.mode === 'shadow' && visit.read(counter),
      ]);
      await reserving;
      const isUsedUp = item ? judge(item, rule, now()).state === 'revoked' : reservation.isUsedUp;
      if (isUsedUp || revokedAt > device.generation) return reservation.cancel().then(() => undefined);
    } catch (error) {
      await reserving;
      reservation.refusal = refusal(reasonFor(error), DEVICE_RULE);
    }
    if (!visit.degraded || reservation.refusal) return reservation;

    // In an outage a revocation may be unknown here, so all of the account's tokens also share one budget.
    await reservation.cancel();
    reservation = new Reservation([counter, counterFor(rule, who)], visit, who.hashes, now, report);
    await reservation.take();
    return reservation.isUsedUp ? reservation.cancel().then(() => undefined) : reservation;
  }

  async function reserveAsStranger(visit: Visit, who: Who, address: Address | undefined): Promise<Reservation> {
    const { limits, isAllowed } = inForce();
    const rules = rulesForStranger(limits, isAllowed(address), address !== undefined);
    const reservation = new Reservation(
      rules.map((rule) => counterFor(rule, who)),
      visit,
      who.hashes,
      now,
      report,
    );
    await reservation.take();
    return reservation;
  }

  async function runChallenge(
    reservation: Reservation,
    { verify, always }: Challenge = {},
  ): Promise<Refusal | undefined> {
    const asked = reservation.challenge ?? (always ? refusal('challenge', 'always') : undefined);
    try {
      return asked && (await verify?.()) !== true ? asked : undefined;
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

  async function begin(applicant: Applicant, mayRetry: () => boolean): Promise<Attempt | Refusal> {
    const startedAtMs = now();
    const visit = await openVisit();
    const { limits: rules, refusalFor } = inForce();
    const who = identify(applicant, rules);
    const refuse = (refused: Refusal): Refusal => {
      if (refused.reason !== 'busy' || !mayRetry()) reportDecision(report, visit, who.hashes, refused);
      return refused;
    };
    const denial = refusalFor(applicant.address, () => who.client.hash);
    if (denial) return refuse(denial);

    const device = trustsDevices ? findDevice(keys, applicant, applicant.device, now()) : undefined;
    const trusted = device && (await reserveAsDevice(visit, who, device));
    const reservation = trusted ?? (await reserveAsStranger(visit, who, applicant.address));
    const refused = reservation.refusal ?? (await runChallenge(reservation, applicant.challenge));
    if (refused) return reservation.cancel().then(() => refuse(refused));
    reportDecision(report, visit, who.hashes);

    async function settle(outcome: Outcome): Promise<Settlement> {
      const followUp = visit.followUp();
      const earnsTrust = outcome === 'success' && trustsDevices;
      const issuing = earnsTrust ? issue(visit.followUp(), applicant, who.account, startedAtMs) : undefined;
      const settlement = await reservation.settle(outcome, followUp);
      const { key, client } = who.hashes;
      const deviceHash = trusted && keys.sign('counter', ['device', device.id]);
      const facts = { key, client, startedAtMs, device: deviceHash };
      if (outcome === 'success')
        report({ type: 'succeeded', earlierFailures: reservation.earlierFailures(), ...facts });
      else if (outcome !== 'ignored') report({ type: 'failed', ...facts });
      const token = await issuing;
      return token ? { ...settlement, device: token } : settlement;
    }
    let settled: Promise<Settlement> | undefined;
    return { allowed: true, settle: (outcome) => (settled ??= settle(outcome)) };
  }

  async function trust(owner: Owner): Promise<string | undefined> {
    const visit = (await openVisit()).followUp();
    return issue(visit, owner, keys.subject('resource', owner.resource), now());
  }

  return { begin, trust };
}
