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
import type { Lockout } from '../lockout/lockout.js';
import type { Settlement } from '../lockout/settle.js';
import { isBadRead, UNREADABLE } from './callback-bugs.js';
import { deviceCookie, devicesIn, type Grant, redeem } from './device-cookie.js';
import { FREE_PASS, type GuardOptions, GuardSteps, guardFields, type Incoming, type Pass, type Stop } from './guard.js';
import { LockoutPass, type SettlingOptions } from './lockout-pass.js';
import { problem } from './problem.js';
import { holdsGuess, holdsResource, repeatedFields } from './repeated-fields.js';
import type { ClientRequest, HeaderLines } from './request.js';
import { routeMatcher } from './routes.js';

export interface LockoutCheckOptions<Input, Refused> extends GuardOptions<Input, Refused>, SettlingOptions<Input> {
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
  /** The same for a mailed link. It gives undefined if the token no longer works, and keeps a token that does. */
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

export class LockoutCheck<Input, Refused> {
  readonly #report: Report;
  readonly #steps: GuardSteps<Input, Refused>;
  readonly #isOnRoute: (request: ClientRequest) => boolean;
  /** By what the handler has in hand. A request that the guard skipped has no pass. */
  readonly #passes = new WeakMap<object, LockoutPass<Input> | undefined>();

  constructor(
    private readonly lockout: Lockout,
    private readonly options: LockoutCheckOptions<Input, Refused>,
  ) {
    check(madeBy('createLockout', 'lockout'), lockout, 'INVALID_OPTIONS', ['lockout']);
    check(optionsSchema, options, 'INVALID_OPTIONS');
    this.#report = internalsOf(lockout).report;
    this.#steps = new GuardSteps(options, this.#report);
    this.#isOnRoute = options.route === undefined ? () => true : routeMatcher(options.route);
  }

  readonly admit = async (incoming: Incoming<Input>): Promise<Pass | Stop<Refused>> => {
    if (incoming.mayComeTwice && this.#passes.get(Object(incoming.original))) return FREE_PASS;
    if (!this.#isOnRoute(incoming.request) || !(await this.#steps.applies(incoming))) {
      this.#passes.set(Object(incoming.original), undefined);
      return FREE_PASS;
    }
    try {
      return await this.#begin(incoming);
    } catch (error) {
      if (!hasCode(error, 'INVALID_RESOURCE')) throw error;
      return { problem: problem(400, `Refused: ${error.detail}`) };
    }
  };

  methods<Holder>(headersOf: (request: Holder) => HeaderLines): LockoutMethods<Input, Holder> {
    const { lockout } = this;
    const heldBy = (request: Holder): string | undefined => devicesIn(lockout.name, headersOf(request));
    return {
      settle: (request, outcome) => this.#settleEarly(Object(request), outcome),
      deviceCookie: (request, device) => deviceCookie(lockout.name, withDevice(heldBy(request), device)),
      redeem: async (request, grant) => (await redeem(lockout, heldBy(request), grant))?.cookie,
    };
  }

  async #begin(incoming: Incoming<Input>): Promise<Pass | Stop<Refused>> {
    const { lockout, options } = this;
    const { request } = incoming;
    const ip = await this.#steps.addressOf(incoming);
    const resource = await this.#resourceOf(incoming);
    const challenge = await this.#challengeOf(incoming, ip);
    const guess = await this.#guessOf(incoming);

    const body = incoming.hasReadBody() ? await incoming.body().catch(() => undefined) : undefined;
    const repeated = await repeatedFields(request, body);
    if (holdsResource(repeated, resource)) {
      throw new LimiterError('INVALID_RESOURCE', "the name's field has two values; give it once.");
    }
    const attempt = await lockout.begin({
      resource,
      ip,
      device: devicesIn(lockout.name, request.headers),
      guess: guess && holdsGuess(repeated, guess) ? null : guess,
      challenge,
    });
    if (!attempt.allowed) return this.#steps.refuse(incoming, attempt);

    if (options.onLocked) incoming.keepBody?.();
    const pass = new LockoutPass(lockout.name, attempt, incoming, options, this.#steps, this.#report);
    this.#passes.set(Object(incoming.original), pass);
    return pass;
  }

  async #resourceOf(incoming: Incoming<Input>): Promise<string> {
    const resource = await this.#steps.call('resource', incoming, this.options.resource).catch((error: unknown) => {
      if (error instanceof SyntaxError) throw new LimiterError('INVALID_RESOURCE', UNREADABLE);
      if (!isBadRead(error)) throw error;
    });
    if (typeof resource !== 'string') throw invalidResource(resource);
    return resource;
  }

  /** Null makes the attempt count in any case. With an empty field, a handler may look for the password elsewhere. */
  async #guessOf(incoming: Incoming<Input>): Promise<string | null | undefined> {
    if (!this.options.guess) return undefined;
    const guess = await this.#steps.call('guess', incoming, this.options.guess).catch(() => null);
    return typeof guess === 'string' && guess !== '' ? guess : null;
  }

  async #challengeOf(incoming: Incoming<Input>, ip: string | undefined): Promise<Challenge | undefined> {
    const { captcha } = this.options;
    if (!captcha) return undefined;
    const answer = await this.#steps.call('captcha.answer', incoming, captcha.answer);
    const verify = typeof answer === 'string' && answer !== '' ? () => captcha.verifier(answer, ip) : undefined;
    return { always: captcha.always, verify };
  }

  async #settleEarly(original: object, outcome: Outcome): Promise<Settlement> {
    if (this.#passes.has(original)) return this.#passes.get(original)?.settle(outcome) ?? {};
    const remedy = "pass the handler's own event or request, from inside the guard";
    throw new LimiterError('INVALID_OPTIONS', `this has no attempt; ${remedy}.`);
  }
}
