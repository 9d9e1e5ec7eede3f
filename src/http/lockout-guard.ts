// The lockout guard up to the handler, for any front end.
import * as v from 'valibot';
import type { CaptchaVerifier } from '../adapters/captcha.js';
import { hasCode, LimiterError } from '../base/errors.js';
import type { Report } from '../base/events.js';
import { callback, check, fields, flag } from '../base/validate.js';
import { invalidResource } from '../identity/resource.js';
import { internalsOf, madeBy } from '../limiter/internals.js';
import type { Outcome } from '../lockout/attempt.js';
import type { Challenge } from '../lockout/challenge.js';
import { withDevice } from '../lockout/devices.js';
import type { AttemptRequest, Lockout } from '../lockout/lockout.js';
import type { Settlement } from '../lockout/settle.js';
import { isBadRead, runCallback, UNREADABLE } from './callbacks.js';
import { deviceCookie, devicesIn, type Grant, redeem } from './device-cookie.js';
import {
  type Admitted,
  addressFinder,
  applies,
  type Guard,
  type GuardOptions,
  guardFields,
  type Refused,
  refuse,
  UNGUARDED,
} from './guard.js';
import type { Incoming } from './incoming.js';
import { type AdmittedAttempt, admittedAttempt, type SettlingOptions } from './lockout-finish.js';
import { problem } from './problem.js';
import { isSameInAll, readingsOf } from './repeated-fields.js';
import type { HeaderLines } from './request.js';
import { routeMatcher } from './routes.js';

export interface LockoutOptionsFor<Input> extends GuardOptions<Input>, SettlingOptions<Input> {
  /** What is being guessed at. Anything but a usable string is a 400. */
  readonly resource: (event: Input) => unknown;
  /** The password that is being tried, for rules that are `distinct`. It must be the one that the handler checks. */
  readonly guess?: (event: Input) => unknown;
  /** Guards only this route, such as `'POST /login'`, or these, however the path is spelled. Default: every route. */
  readonly route?: string | readonly string[];
  readonly captcha?: {
    readonly verifier: CaptchaVerifier;
    /** The widget's token, if the request has one. */
    readonly answer: (event: Input) => unknown;
    /** Asks on every attempt, not only once a rule in challenge mode has tripped. Default false. */
    readonly always?: boolean;
  };
}

/** What a lockout guard offers on every front end. `Holder` is anything that has the request's cookies. */
export interface LockoutMethods<Input, Holder = Input> {
  /** Settles early, from inside the handler, for a reply that says how many attempts remain. */
  settle(request: Input, outcome: Outcome): Promise<Settlement>;
  /** The Set-Cookie value for a token from `lockout.trust()`. It keeps the other tokens in the request's cookie. */
  deviceCookie(request: Holder, device: string): string;
  /** The same for a mailed link. It gives undefined if the token does not work, and keeps one with more tries left. */
  redeem(request: Holder, grant: Grant): Promise<string | undefined>;
}

const optionsSchema = fields({
  ...guardFields,
  resource: callback('give a function such as (event) => event.body.username'),
  guess: v.optional(callback('give a function such as (event) => event.body.password')),
  route: v.optional(v.unknown()),
  outcome: callback('give byStatus({ success: [200], ignored: [400, 429] }) or a function of your own'),
  onLocked: v.optional(callback('give a function that takes the lock and the request')),
  captcha: v.optional(
    fields({
      verifier: callback('give turnstile(...) or recaptcha(...)'),
      answer: callback('give a function such as (event) => event.body.captcha'),
      always: v.optional(flag),
    }),
  ),
});

/** `headersOf` finds the cookies for the guard's methods. */
export function createLockoutGuard<Input, Holder>(
  lockout: Lockout,
  options: LockoutOptionsFor<Input>,
  headersOf: (request: Holder) => HeaderLines,
): { readonly guard: Guard<Input>; readonly methods: LockoutMethods<Input, Holder> } {
  check(madeBy('createLockout', 'lockout'), lockout, 'INVALID_OPTIONS', ['lockout']);
  check(optionsSchema, options, 'INVALID_OPTIONS');
  const { report } = internalsOf(lockout);
  const addressOf = addressFinder(options, report);
  const isOnRoute = options.route === undefined ? () => true : routeMatcher(options.route);
  /** By what the handler has in hand. A request that the guard skipped has no attempt. */
  const attempts = new WeakMap<object, AdmittedAttempt | undefined>();

  async function guard(incoming: Incoming<Input>): Promise<Admitted | Refused> {
    const { request, shared, original } = incoming;
    if (shared.lockoutGuards.has(guard)) return UNGUARDED;
    if (!isOnRoute(request) || !(await applies(incoming, options, report))) {
      attempts.set(Object(original), undefined);
      return UNGUARDED;
    }
    try {
      const ip = await addressOf(incoming);
      const device = devicesIn(lockout.name, request.headers);
      const attempt = await lockout.begin({ ip, device, ...(await askCallbacks(incoming, ip, options, report)) });
      if (!attempt.allowed) return refuse(incoming, options, report, attempt);
      if (options.onLocked) incoming.keepBody?.();
      const admitted = admittedAttempt(lockout.name, attempt, incoming, options, report);
      shared.lockoutGuards.add(guard);
      attempts.set(Object(original), admitted);
      return admitted;
    } catch (error) {
      if (!hasCode(error, 'INVALID_RESOURCE')) throw error;
      return { problem: problem(400, `Refused: ${error.detail}`) };
    }
  }

  async function settle(request: Input, outcome: Outcome): Promise<Settlement> {
    if (attempts.has(Object(request))) return attempts.get(Object(request))?.settleEarly(outcome) ?? {};
    const remedy = "pass the handler's own event or request, from inside the guard";
    throw new LimiterError('INVALID_OPTIONS', `this has no attempt; ${remedy}.`);
  }

  const heldBy = (request: Holder): string | undefined => devicesIn(lockout.name, headersOf(request));
  const methods: LockoutMethods<Input, Holder> = {
    settle,
    deviceCookie: (request, device) => deviceCookie(lockout.name, withDevice(heldBy(request), device)),
    redeem: async (request, grant) => (await redeem(lockout, heldBy(request), grant)).cookie,
  };
  return { guard, methods };
}

async function askCallbacks<Input>(
  incoming: Incoming<Input>,
  ip: string | undefined,
  options: LockoutOptionsFor<Input>,
  report: Report,
): Promise<Pick<AttemptRequest, 'resource' | 'guess' | 'challenge'>> {
  const resource = await runCallback('resource', options.resource, incoming, report).catch((error: unknown) => {
    if (error instanceof SyntaxError) throw new LimiterError('INVALID_RESOURCE', UNREADABLE);
    if (!isBadRead(error)) throw error;
  });
  if (typeof resource !== 'string') throw invalidResource(resource);
  const challenge = await challengeOf(incoming, ip, options, report);
  const guess = options.guess && (await runCallback('guess', options.guess, incoming, report).catch(() => null));

  const readings = await readingsOf(incoming);
  if (!(await isSameInAll(readings, incoming, options.resource, resource))) {
    throw new LimiterError('INVALID_RESOURCE', "the name's field has two values; give it once.");
  }
  if (!options.guess) return { resource, challenge };
  // Null makes the attempt count in any case. With an empty field, a handler may look for the password elsewhere.
  const isCertain =
    typeof guess === 'string' && guess !== '' && (await isSameInAll(readings, incoming, options.guess, guess));
  return { resource, challenge, guess: isCertain ? guess : null };
}

async function challengeOf<Input>(
  incoming: Incoming<Input>,
  ip: string | undefined,
  { captcha }: LockoutOptionsFor<Input>,
  report: Report,
): Promise<Challenge | undefined> {
  if (!captcha) return undefined;
  const answer = await runCallback('captcha.answer', captcha.answer, incoming, report);
  const verify = typeof answer === 'string' && answer !== '' ? () => captcha.verifier(answer, ip) : undefined;
  return { always: captcha.always, verify };
}
