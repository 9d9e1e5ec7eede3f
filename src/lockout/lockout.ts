import * as v from 'valibot';
import { messageOf } from '../base/errors.js';
import type { Hashes } from '../base/events.js';
import { type Refusal, refusal } from '../base/refusal.js';
import { check, fields, flag } from '../base/validate.js';
import { parseAddress, UNKNOWN_CLIENT } from '../identity/address.js';
import type { Subject } from '../identity/keys.js';
import { normalizeResource } from '../identity/resource.js';
import { type LimiterOptions, limiterFields } from '../limiter/options.js';
import { reportDecision, setUp } from '../limiter/set-up.js';
import type { RuleCounter } from './counting.js';
import { deviceRule, issueDevice, verifyDevice } from './devices.js';
import { markOf } from './marks.js';
import { type Inspection, operator, type Target, type Unlocked } from './operate.js';
import { type Outcome, Reservation, reportLock, type Settlement } from './reservation.js';
import { restoreFailures } from './restore.js';
import {
  checkRules,
  DEFAULT_RULES,
  overrideRules,
  type Rule,
  type RuleSet,
  rulesForStranger,
  toRules,
} from './rules.js';
import { newToken } from './tokens.js';

export interface LockoutOptions extends LimiterOptions {
  /** Default: five failures in five minutes lock a resource and address for five minutes. */
  readonly rules?: RuleSet;
  /** Gives a device that has succeeded before a budget of its own. Default false. */
  readonly trustDevices?: boolean;
  /** Keeps `FOO` and `foo` apart. Default false. */
  readonly caseSensitive?: boolean;
}

export interface Challenge {
  /** Checks the client's answer. Omit it when there is none. Called last, and only if the answer matters. */
  readonly verify?: () => Promise<boolean>;
  /** Asks on every attempt, not only once a rule in challenge mode has tripped. */
  readonly always?: boolean;
}

export interface AttemptRequest {
  /** What is being guessed at: a username, or the owner of a code. */
  readonly resource: string;
  readonly ip?: string;
  /** A token from an earlier success. */
  readonly device?: string;
  readonly challenge?: Challenge;
}

export interface Attempt {
  readonly allowed: true;
  /** Never throws. Only the first call counts, and an attempt that is never settled stays a failure. */
  settle(outcome: Outcome): Promise<Settlement>;
}

export interface Lockout {
  readonly name: string;
  /** Reserves an attempt. Call it before checking the secret, or parallel guesses all get checked. */
  begin(request: AttemptRequest): Promise<Attempt | Refusal>;
  inspect(target: Target): Promise<Inspection>;
  unlock(target: Target): Promise<Unlocked>;
}

const optionsSchema = fields({
  ...limiterFields,
  rules: v.optional(v.unknown()),
  trustDevices: v.optional(flag),
  caseSensitive: v.optional(flag),
});

/**
 * Counts failed attempts at a secret, and locks whoever makes too many.
 *
 * @example
 * const lockout = createLockout({ name: 'login', store, secret });
 * const attempt = await lockout.begin({ resource: username, ip });
 * if (attempt.allowed) await attempt.settle((await passwordIsRight()) ? 'success' : 'failure');
 */
export function createLockout(options: LockoutOptions): Lockout {
  const checked = check(optionsSchema, options, 'INVALID_OPTIONS');
  const { name, store, trustDevices, caseSensitive } = checked;
  const coded = checkRules(checked.rules ?? DEFAULT_RULES, ['rules']);
  const { now, report, keys, inForce, forget, openVisit, clientAt } = setUp(checked, (overrides) =>
    toRules(overrideRules(name, coded, overrides)),
  );

  function counterFor(rule: Rule, subject: Subject, part: string, token: string, hashes: Hashes): RuleCounter {
    const restore: RuleCounter['restore'] = async (stored, missed) => {
      const untilMs = await restoreFailures(stored, missed, markOf(keys, subject.hash, 'unlocked').key, rule, now());
      // A lock that began in this instance's memory was reported then.
      const isNews = untilMs !== undefined && untilMs > now() && missed.lockedUntilMs === undefined;
      if (isNews) reportLock(report, rule, untilMs - now(), hashes, rule.mode === 'enforce');
    };
    return { ...keys.counter(subject, rule.name, part), rule, token, restore };
  }

  async function runChallenge(asked: Refusal, verify: Challenge['verify']): Promise<Refusal | undefined> {
    try {
      return (await verify?.()) === true ? undefined : asked;
    } catch (error) {
      report({ type: 'captcha-failed', message: messageOf(error) });
      return refusal('unavailable', asked.rule);
    }
  }

  async function begin(request: AttemptRequest): Promise<Attempt | Refusal> {
    const resource = normalizeResource(request.resource, { caseSensitive });
    const address = parseAddress(request.ip);
    const visit = await openVisit();
    const { limits: rules, isAllowed, refusalFor } = inForce();
    const needsAddress = rules.some((rule) => rule.by !== 'resource');
    const account = keys.subject('resource', resource);
    const client = keys.subject('address', address || needsAddress ? clientAt(address) : UNKNOWN_CLIENT);
    const hashes: Hashes = { key: account.hash, client: client.hash };
    const token = newToken(now());

    const reservationFor = (applying: readonly Rule[], part: string): Reservation => {
      const counters = applying.map((rule) => {
        const isWide = rule.by === 'ip' || rule.by === 'resource';
        return counterFor(rule, rule.by === 'ip' ? client : account, isWide ? '' : part, token, hashes);
      });
      return new Reservation(counters, visit, hashes, now, report);
    };
    const asStranger = (): Reservation =>
      reservationFor(rulesForStranger(rules, isAllowed(address), address !== undefined), client.name);
    const device = trustDevices && verifyDevice(keys, resource, request.device, now());
    let reservation = device ? reservationFor([deviceRule(rules)], device) : asStranger();
    let refused = refusalFor(address) ?? (await reservation.take());
    if (reservation.isRevoked) {
      reservation = asStranger();
      refused = await reservation.take();
    }

    const { verify, always } = request.challenge ?? {};
    const asked = reservation.challenge ?? (always ? refusal('challenge', 'always') : undefined);
    if (!refused && asked) refused = await runChallenge(asked, verify);
    if (refused) await reservation.cancel();
    reportDecision(report, visit, hashes, refused);
    if (refused) return refused;

    let settled: Promise<Settlement> | undefined;
    async function settle(outcome: Outcome): Promise<Settlement> {
      const result = await reservation.settle(outcome, visit.followUp());
      const earnsTrust = outcome === 'success' && trustDevices && keys.secret;
      return earnsTrust ? { ...result, device: issueDevice(keys, resource, now()) } : result;
    }
    return { allowed: true, settle: (outcome) => (settled ??= settle(outcome)) };
  }

  return { name, begin, ...operator({ store, keys, inForce, now, forget, clientAt, caseSensitive }) };
}
