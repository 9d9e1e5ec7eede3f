import * as v from 'valibot';
import { messageOf } from '../base/errors.js';
import type { Hashes } from '../base/events.js';
import { type Refusal, refusal } from '../base/refusal.js';
import { check, fields, flag } from '../base/validate.js';
import { type Address, inRanges, parseAddress } from '../identity/address.js';
import { normalizeResource } from '../identity/resource.js';
import { type LimiterOptions, limiterFields } from '../limiter/options.js';
import { followPolicy } from '../policy/live.js';
import { Decision } from '../store/resilient/decision.js';
import { Engine, UNKNOWN_CLIENT } from '../store/resilient/engine.js';
import { deviceRule, issueDevice, verifyDevice } from './devices.js';
import { type Inspection, inspect, type Target, type Unlocked, unlock } from './operate.js';
import { type Claimant, type Outcome, Reservation, type Settlement } from './reservation.js';
import { checkRules, DEFAULT_RULES, overrideRules, type RuleSet, toRules } from './rules.js';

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

export function createLockout(options: LockoutOptions): Lockout {
  const { name, trustDevices, caseSensitive } = check(optionsSchema, options, 'INVALID_OPTIONS');
  const codedRules = checkRules(options.rules ?? DEFAULT_RULES, ['rules']);
  const engine = new Engine(options);
  const inForce = followPolicy(name, engine, (overrides) => toRules(overrideRules(name, codedRules, overrides)));
  const operator = { engine, caseSensitive, inForce };

  function asStranger(resource: string, client: string, address: Address | undefined): Claimant[] {
    const { limits: rules, allow } = inForce();
    // Unreadable addresses are all one client, whom an address rule would lock out together.
    const hasPairRule = rules.some((rule) => rule.by === 'resource+ip' && rule.mode === 'enforce');
    const skipsAddressRules = inRanges(address, allow) || (client === UNKNOWN_CLIENT && hasPairRule);
    return rules.flatMap((rule): Claimant | [] => {
      if (rule.by === 'ip')
        return skipsAddressRules ? [] : { rule, subject: { kind: 'address', id: client }, client: '' };
      return { rule, subject: { kind: 'resource', id: resource }, client: rule.by === 'resource' ? '' : client };
    });
  }

  function asDevice(resource: string, token: string | undefined): Claimant[] {
    const { keyring } = engine.secret;
    const device = trustDevices && keyring && verifyDevice(keyring, resource, token, engine.now());
    return device
      ? [{ rule: deviceRule(inForce().limits), subject: { kind: 'resource', id: resource }, client: device }]
      : [];
  }

  async function runChallenge(asked: Refusal, verify: Challenge['verify']): Promise<Refusal | undefined> {
    try {
      return (await verify?.()) === true ? undefined : asked;
    } catch (error) {
      engine.report({ type: 'captcha-failed', message: messageOf(error) });
      return refusal('unavailable', asked.rule);
    }
  }

  async function begin(request: AttemptRequest): Promise<Attempt | Refusal> {
    const resource = normalizeResource(request.resource, { caseSensitive });
    const address = parseAddress(request.ip);
    const { verify, always } = request.challenge ?? {};
    const decision = await Decision.open(engine);
    const { limits: rules, deny } = inForce();
    const needsAddress = rules.some((rule) => rule.by !== 'resource');
    const client = address || needsAddress ? engine.clientOf(address) : UNKNOWN_CLIENT;
    const { keyring } = engine.secret;
    const hashes: Hashes = {
      key: keyring?.partition({ kind: 'resource', id: resource }),
      client: keyring?.partition({ kind: 'address', id: client }),
    };

    const reservation = new Reservation(engine, decision, hashes);
    let refused = inRanges(address, deny) ? refusal('denied', 'deny') : undefined;
    refused ??= await reservation.take(asDevice(resource, request.device), false);
    if (!refused && reservation.isEmpty) {
      refused = await reservation.take(asStranger(resource, client, address), verify !== undefined);
    }

    let refunding = decision;
    const asked = reservation.challenge ?? (always ? refusal('challenge', 'always') : undefined);
    if (!refused && asked) {
      refused = await runChallenge(asked, verify);
      // The provider's time is not the store's.
      refunding = decision.followUp();
    }
    if (refused) await reservation.settle('ignored', refunding);
    decision.close(hashes, refused);
    if (refused) return refused;

    for (const { rule, reason } of reservation.shadowRefusals) {
      engine.report({ type: 'would-refuse', rule, reason, ...hashes });
    }
    let settled: Promise<Settlement> | undefined;
    async function settle(outcome: Outcome): Promise<Settlement> {
      const result = await reservation.settle(outcome, decision.followUp());
      const earnsTrust = outcome === 'success' && trustDevices && keyring;
      return earnsTrust ? { ...result, device: issueDevice(keyring, resource, engine.now()) } : result;
    }
    return { allowed: true, settle: (outcome) => (settled ??= settle(outcome)) };
  }

  return {
    name,
    begin,
    inspect: (target) => inspect(operator, target),
    unlock: (target) => unlock(operator, target),
  };
}
