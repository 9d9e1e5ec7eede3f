// The lockout guard, for any front end.
import * as v from 'valibot';
import type { CaptchaVerifier } from '../adapters/captcha.js';
import { hasCode, LimiterError } from '../base/errors.js';
import { warn } from '../base/reporter.js';
import { callback, check, fields, flag } from '../base/validate.js';
import { invalidResource } from '../identity/resource.js';
import { internalsOf, madeBy } from '../limiter/internals.js';
import type { Challenge } from '../lockout/challenge.js';
import { withDevice } from '../lockout/devices.js';
import type { Lockout } from '../lockout/lockout.js';
import type { Outcome, Settlement } from '../lockout/settlement.js';
import { isFormError } from './callback-bugs.js';
import { deviceCookie, devicesIn } from './device-cookie.js';
import { kindOf } from './event.js';
import { type GuardOptions, guardFields, guardSteps, type Incoming, type Stop } from './guard.js';
import { NEEDS_STATUS, type Reply } from './outcome.js';
import { problem } from './problem.js';

export interface LockoutCheckOptions<Input, Refused> extends GuardOptions<Input, Refused> {
  /** What is being guessed at. Anything but a usable string is a 400. */
  readonly resource: (event: Input) => unknown;
  /** The secret that is being tried, for rules that are `distinct`. It must be the one that the handler checks. */
  readonly guess?: (event: Input) => unknown;
  /** Usually `byStatus(...)`. */
  readonly outcome: (reply: Reply) => Outcome | Promise<Outcome>;
  /** Awaited when a failure begins a lock, so that you can tell the owner. Its failure never changes the reply. */
  readonly onLocked?: (lock: { readonly rule: string; readonly retryAfterSeconds: number }, event: Input) => unknown;
  readonly captcha?: {
    readonly verifier: CaptchaVerifier;
    /** The widget's token, if the request has one. */
    readonly answer: (event: Input) => unknown;
    /** Asks on every attempt, not only once a rule in challenge mode has tripped. Default false. */
    readonly always?: boolean;
  };
}

/** A request that may go on to the handler. */
export interface Pass {
  /** Only the first call counts. */
  settle(outcome: Outcome): Promise<Settlement>;
  /** Settles by the handler's reply, unless that is done. Gives the cookie to set, if there is one. */
  finish(reply: Reply): Promise<string | undefined>;
}

/** A handler may crash on the right password too. The lockout counts an unknown outcome, and notes no guess for it. */
const UNPROVEN_FAILURE = 'crash' as Outcome;

const optionsSchema = fields({
  ...guardFields,
  resource: callback('give a function such as (event) => event.body.username'),
  guess: v.optional(callback('give a function such as (event) => event.body.password')),
  outcome: callback('give byStatus({ success: [200], ignored: [400] }) or a function of your own'),
  onLocked: v.optional(callback('give a function that takes the lock and the request')),
  captcha: v.optional(
    fields({
      verifier: callback('give turnstile(...) or recaptcha(...)'),
      answer: callback('give a function such as (event) => event.body.captcha'),
      always: v.optional(flag),
    }),
  ),
});

export function lockoutCheck<Input, Refused>(
  lockout: Lockout,
  options: LockoutCheckOptions<Input, Refused>,
): (incoming: Incoming<Input>) => Promise<Pass | Stop<Refused>> {
  check(madeBy('createLockout', 'lockout'), lockout, 'INVALID_OPTIONS', ['lockout']);
  check(optionsSchema, options, 'INVALID_OPTIONS');
  const { report } = internalsOf(lockout);
  const steps = guardSteps(options, report);

  async function resourceOf(incoming: Incoming<Input>): Promise<unknown> {
    return steps.call('resource', incoming, options.resource).catch((error: unknown) => {
      // What reading a field of `null`, or parsing broken JSON, throws. A failed fetch() has a cause.
      const isBadRead = error instanceof SyntaxError || (error instanceof TypeError && !error.cause);
      if (isBadRead || isFormError(error)) return undefined;
      throw error;
    });
  }

  /** Null for a request whose guess is not plain text. That attempt always counts. */
  async function guessOf(incoming: Incoming<Input>): Promise<string | null | undefined> {
    if (!options.guess) return undefined;
    const guess = await steps.call('guess', incoming, options.guess).catch(() => null);
    return typeof guess === 'string' ? guess : null;
  }

  async function challengeOf(incoming: Incoming<Input>, ip: string | undefined): Promise<Challenge | undefined> {
    if (!options.captcha) return undefined;
    const { verifier, always } = options.captcha;
    const answer = await steps.call('captcha.answer', incoming, options.captcha.answer);
    return { always, verify: typeof answer === 'string' && answer !== '' ? () => verifier(answer, ip) : undefined };
  }

  async function outcomeOf(incoming: Incoming<Input>, reply: Reply): Promise<Outcome> {
    if (NEEDS_STATUS in options.outcome && kindOf(incoming.event) !== 'http' && !reply.statusCode && !reply.error) {
      warn(report, 'NO_STATUS', 'byStatus takes a result with no statusCode for a failure; give outcome a function.');
    }
    const outcome = await steps.call('outcome', incoming, () => options.outcome(reply)).catch(() => 'failure' as const);
    if (!['success', 'failure', 'ignored'].includes(outcome)) {
      const remedy = "return 'success', 'failure' or 'ignored'";
      warn(
        report,
        'BAD_CALLBACK_RESULT',
        `outcome gave an unknown ${typeof outcome}, which counts as a failure; ${remedy}.`,
      );
    }
    const hasCrashed = (reply.statusCode ?? (reply.error === undefined ? 0 : 500)) >= 500;
    return outcome === 'failure' && hasCrashed ? UNPROVEN_FAILURE : outcome;
  }

  function pass(incoming: Incoming<Input>, settleAttempt: Pass['settle']): Pass {
    let settled: Promise<Settlement> | undefined;
    async function settle(outcome: Outcome): Promise<Settlement> {
      const settlement = await settleAttempt(outcome);
      const { rule, retryAfterSeconds = 0 } = settlement;
      const tell = (input: Input): unknown => rule && options.onLocked?.({ rule, retryAfterSeconds }, input);
      if (rule) await steps.call('onLocked', incoming, tell).catch(() => {});
      return settlement;
    }
    return {
      settle: (outcome) => (settled ??= settle(outcome)),
      async finish(reply) {
        settled ??= outcomeOf(incoming, reply).then(settle);
        const { device } = await settled;
        return device && deviceCookie(lockout.name, withDevice(devicesIn(lockout.name, incoming.event), device));
      },
    };
  }

  return async (incoming) => {
    if (!(await steps.applies(incoming))) return { settle: async () => ({}), finish: async () => undefined };
    const ip = await steps.addressOf(incoming);
    try {
      const resource = await resourceOf(incoming);
      if (typeof resource !== 'string') throw invalidResource(resource);
      const [challenge, devices] = [await challengeOf(incoming, ip), devicesIn(lockout.name, incoming.event)];
      const attempt = await lockout.begin({ resource, ip, device: devices, guess: await guessOf(incoming), challenge });
      return attempt.allowed ? pass(incoming, (outcome) => attempt.settle(outcome)) : steps.refuse(incoming, attempt);
    } catch (error) {
      if (!hasCode(error, 'INVALID_RESOURCE')) throw error;
      return { problem: problem(400, `Refused: ${error.detail}`) };
    }
  };
}

export function settleEarly(pass: Pass | undefined, outcome: Outcome): Promise<Settlement> {
  const remedy = "pass the handler's own event or request, from inside the guard";
  return (
    pass?.settle(outcome) ?? Promise.reject(new LimiterError('INVALID_OPTIONS', `this has no attempt; ${remedy}.`))
  );
}

export function toStatus(value: unknown): number | undefined {
  return Number(value) || undefined;
}
