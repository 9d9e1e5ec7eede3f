import * as v from 'valibot';
import { type Duration, isDuration, toMs } from '../base/duration.js';
import { LimiterError } from '../base/errors.js';
import type { Refusal } from '../base/refusal.js';
import { warn, warnOfUnknownOptions } from '../base/reporter.js';
import { check, fields, flag, must, show } from '../base/validate.js';
import { parseAddress } from '../identity/address.js';
import { normalizeResource, unusualSpelling } from '../identity/resource.js';
import { withInternals } from '../limiter/internals.js';
import { type LimiterOptions, limiterFields } from '../limiter/options.js';
import { setUp } from '../limiter/set-up.js';
import { type Attempt, attempts, type Challenge } from './attempts.js';
import type { Owner } from './devices.js';
import { type Operator, operator } from './operate.js';
import { checkRules, DEFAULT_RULES, overrideRules, type RuleSet, toRules } from './rules.js';

export interface LockoutOptions extends LimiterOptions {
  /** Default: five failures in five minutes lock a resource and address for five minutes. */
  readonly rules?: RuleSet;
  /** Gives a device that has succeeded before a budget of its own. Default false. */
  readonly trustDevices?: boolean;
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
  readonly challenge?: Challenge;
}

export interface Lockout extends Operator {
  readonly name: string;
  /** Reserves an attempt. Call it before checking the secret, or parallel guesses all get checked. */
  begin(request: AttemptRequest): Promise<Attempt | Refusal>;
  /** A device token for someone whom you have proved in another way. Each call gives a new budget of failures. */
  trust(owner: { readonly resource: string }): Promise<string>;
}

const optionsSchema = fields({
  ...limiterFields,
  rules: v.optional(v.unknown()),
  trustDevices: v.optional(flag),
  caseSensitive: v.optional(flag),
  waitIfBusy: v.optional(
    must<Duration>((wait) => isDuration(wait) && toMs(wait) <= 30_000, "give a duration such as '2s', at most '30s'"),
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
  const checked = check(optionsSchema, options, 'INVALID_OPTIONS');
  const { name, store, trustDevices = false, caseSensitive, waitIfBusy } = checked;
  const coded = checkRules(checked.rules ?? DEFAULT_RULES, ['rules']);
  const parts = setUp(checked, (overrides) => toRules(overrideRules(name, coded, overrides)));
  const { report } = parts;
  const steps = attempts(parts, trustDevices);
  const maxWaitMs = waitIfBusy ? toMs(waitIfBusy) : 0;

  if (Object.values(coded).every(({ by, mode }) => by === 'resource' && !mode)) {
    const problem = `rule ${show(Object.keys(coded)[0])} is by 'resource', so by default it only reports`;
    warn(report, 'NO_ENFORCED_RULE', `${problem}; give it mode: 'enforce', or mode: 'shadow' if that is meant.`);
  }

  function ownerOf(given: string): Owner {
    const resource = normalizeResource(given, { caseSensitive });
    return { resource, spelling: unusualSpelling(given, resource) };
  }

  async function begin(request: AttemptRequest): Promise<Attempt | Refusal> {
    warnOfUnknownOptions(report, 'begin', request, ['resource', 'ip', 'device', 'challenge']);
    const { resource, spelling } = ownerOf(request.resource);
    const { device, challenge } = request;
    const applicant = { resource, spelling, address: parseAddress(request.ip), device, challenge };
    const endsAtTick = performance.now() + maxWaitMs;
    for (let pauseMs = 40; ; pauseMs = Math.min(2 * pauseMs, 200)) {
      let leftMs = 0;
      const result = await steps.begin(applicant, () => {
        leftMs = endsAtTick - performance.now();
        return leftMs >= 1;
      });
      if (leftMs < 1) return result;
      // The jitter keeps the waiting requests from all coming back at once.
      await new Promise((resolve) => setTimeout(resolve, Math.min(leftMs, pauseMs * (0.5 + Math.random()))));
    }
  }

  async function trust({ resource }: { readonly resource: string }): Promise<string> {
    if (!trustDevices) {
      throw new LimiterError('INVALID_OPTIONS', 'trustDevices is off, so a token would count as none; turn it on.');
    }
    const token = await steps.trust(ownerOf(resource));
    if (token) return token;
    // The devices were revoked during the call, and this proof is meant to come after that.
    if (parts.keys.secret) return trust({ resource });
    throw new LimiterError('SECRET_UNAVAILABLE', 'no token can be signed without the secret; try again shortly.');
  }

  return { name, begin: withInternals(begin, { report }), trust, ...operator(parts, store, caseSensitive) };
}
