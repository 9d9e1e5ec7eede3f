import * as v from 'valibot';
import { type Duration, isDuration, mustBeDuration, toMs } from '../base/duration.js';
import { LimiterError } from '../base/errors.js';
import type { Refusal } from '../base/refusal.js';
import { warn, warnOfUnknownOptions } from '../base/reporter.js';
import { check, fields, flag, show } from '../base/validate.js';
import { StoredItem } from '../counters/stored-item.js';
import { parseAddress } from '../identity/address.js';
import { createContext } from '../limiter/context.js';
import { type Internals, withInternals } from '../limiter/internals.js';
import { type LimiterOptions, limiterFields } from '../limiter/options.js';
import { type Attempt, beginAttempt } from './attempt.js';
import type { LockoutContext } from './attempt-record.js';
import { type Challenge, ChallengeCheck } from './challenge.js';
import { ownerOf } from './devices.js';
import { type Operator, operator } from './operate.js';
import { revocationOf } from './revocation.js';
import {
  checkRules,
  checkSiteRules,
  DEFAULT_RULES,
  overrideRules,
  type RuleOptions,
  type RuleSet,
  toRules,
} from './rules.js';
import { deviceTokenFor, stateOfToken, type TokenState } from './trust.js';

export interface LockoutOptions extends LimiterOptions {
  /** Default: five failures in five minutes lock a resource and address for five minutes. */
  readonly rules?: RuleSet;
  /** Gives a device that has succeeded before a budget of its own. Default false. */
  readonly trustDevices?: boolean;
  /** Where an account has signed in within 30 days, its attempts count under the pair rule alone. Default false. */
  readonly trustAddresses?: boolean;
  /** Keeps `FOO` and `foo` apart. Default false. */
  readonly caseSensitive?: boolean;
  /** How long to keep trying while other attempts are in flight, such as `'2s'`. Default: no waiting. */
  readonly waitIfBusy?: Duration;
}

export interface AttemptRequest {
  /** What is being guessed at: a username, or the owner of a code. */
  readonly resource: string;
  readonly ip?: string;
  /** A token from an earlier success, or from `trust`. */
  readonly device?: string;
  /**
   * The password that is being tried. With it, rules that are `distinct` count a repeated wrong one once. For a
   * secret that changes, such as a one-time code, give `null`: the same digits are a new guess each time.
   */
  readonly guess?: string | null;
  readonly challenge?: Challenge;
}

export interface Lockout extends Operator {
  readonly name: string;
  /** Reserves an attempt. Call it before checking the secret, or parallel guesses all get checked. */
  begin(request: AttemptRequest): Promise<Attempt | Refusal>;
  /** A device token for someone whom you have proved in another way. Each call gives a new budget of failures. */
  trust(owner: { readonly resource: string }): Promise<string>;
  /** Whether a device token is good for this account now: not expired, revoked, locked or used up. */
  isTrusted(claim: { readonly resource: string; readonly device: string | undefined }): Promise<boolean>;
}

export interface LockoutInternals extends Internals {
  tokenState(claim: Parameters<Lockout['isTrusted']>[0]): Promise<TokenState>;
}

const optionsSchema = fields({
  ...limiterFields,
  rules: v.optional(v.unknown()),
  trustDevices: v.optional(flag),
  trustAddresses: v.optional(flag),
  caseSensitive: v.optional(flag),
  waitIfBusy: v.optional(
    mustBeDuration<Duration>(
      (wait) => isDuration(wait) && toMs(wait) <= 30_000,
      "give a duration such as '2s', at most '30s'",
    ),
  ),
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
  const context = createLockoutContext(options);
  const { name, now, report, keys, trustsDevices: trustDevices, caseSensitive } = context;
  const maxWaitMs = options.waitIfBusy ? toMs(options.waitIfBusy) : 0;

  function warnOfMissingGuess(): void {
    if (!context.inForce().limits.some(({ distinct }) => distinct)) return;
    const problem = 'a rule is distinct, but the attempt has no guess, so a repeated wrong password counts every time';
    warn(report, 'NO_GUESS', `${problem}; give guess to begin or to the guard.`);
  }

  async function begin(request: AttemptRequest): Promise<Attempt | Refusal> {
    warnOfUnknownOptions(report, 'begin', request, ['resource', 'ip', 'device', 'guess', 'challenge']);
    const { resource, spelling } = ownerOf(request.resource, caseSensitive);
    const parsed = {
      resource,
      spelling,
      address: parseAddress(request.ip),
      deviceTokens: request.device,
      guess: typeof request.guess === 'string' ? request.guess : undefined,
      challenge: new ChallengeCheck(request.challenge, report),
    };
    const decision = await beginAttempt(context, parsed, maxWaitMs);
    if (request.guess === undefined) warnOfMissingGuess();
    return decision;
  }

  async function trust({ resource }: { readonly resource: string }): Promise<string> {
    if (!trustDevices) {
      throw new LimiterError('INVALID_OPTIONS', 'trustDevices is off, so a token would count as none; turn it on.');
    }
    const owner = ownerOf(resource, caseSensitive);
    const calls = await context.startCalls();
    const revocation = new StoredItem(calls, revocationOf(keys, keys.subject('resource', owner.resource).hash));
    const deviceToken = await deviceTokenFor(context, revocation, owner, now());
    if (deviceToken) return deviceToken;
    // The devices were revoked during the call, and this proof is meant to come after that.
    if (keys.keyring) return trust({ resource });
    throw new LimiterError('SECRET_UNAVAILABLE', 'no token can be signed without the secret; try again shortly.');
  }

  const tokenState: LockoutInternals['tokenState'] = async ({ resource, device }) =>
    trustDevices ? stateOfToken(context, ownerOf(resource, caseSensitive), device) : { triesLeft: 0 };
  const isTrusted: Lockout['isTrusted'] = async (claim) => (await tokenState(claim)).triesLeft > 0;

  const lockout = { name, begin, trust, isTrusted, ...operator(context) };
  const internals: LockoutInternals = { kind: 'lockout', report, tokenState };
  return withInternals(lockout, internals);
}

/** Checks the options, and sets up what all attempts share. */
export function createLockoutContext(options: LockoutOptions): LockoutContext {
  const checked = check(optionsSchema, options, 'INVALID_OPTIONS');
  const { name, trustDevices = false, trustAddresses, caseSensitive } = checked;
  const coded = checkSiteRules(checkRules(checked.rules ?? DEFAULT_RULES, ['rules']), checked, 'rules');
  const context = createContext(checked, (overrides) =>
    toRules(checkSiteRules(overrideRules(name, coded, overrides), checked, name), trustAddresses),
  );
  if (trustAddresses && !Object.values(coded).some(({ by }) => by === 'resource+ip')) {
    const problem = "trustAddresses is on, but no rule is by 'resource+ip'";
    throw new LimiterError('INVALID_OPTIONS', `${problem}; add one, since a familiar address counts only under that.`);
  }
  if (Object.values(coded).every(({ by, mode }) => (by === 'resource' || by === 'site') && !mode)) {
    const [[first, { by }]] = Object.entries(coded) as [[string, RuleOptions]];
    const problem = `rule ${show(first)} is by '${by}', so by default it only reports`;
    warn(
      context.report,
      'NO_ENFORCED_RULE',
      `${problem}; give it mode: 'enforce', or mode: 'shadow' if that is meant.`,
    );
  }
  return { ...context, trustsDevices: trustDevices, caseSensitive };
}
