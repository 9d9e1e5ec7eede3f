import * as v from 'valibot';
import type { CaptchaVerifier } from '../adapters/captcha.js';
import { hasCode, LimiterError } from '../base/errors.js';
import { callback, check, fields, flag, withMethod } from '../base/validate.js';
import { type AddressSource, addressReader } from '../http/client-address.js';
import { deviceCookie } from '../http/device-cookie.js';
import { at } from '../http/event.js';
import type { Reply } from '../http/outcome.js';
import { problem, refusalProblem } from '../http/problem.js';
import type { Attempt, Challenge, Lockout } from '../lockout/lockout.js';
import type { Outcome, Settlement } from '../lockout/reservation.js';
import { answerRejection, Rejection } from './rejection.js';
import { httpResponseOf, withCookie } from './response.js';
import type { GuardedEvent, Middleware, MiddyRequest, ParsedHttpEvent } from './types.js';

export interface LockoutGuardOptions<Event> {
  /** What is being guessed at. It may be async; anything but a usable string is a 400. */
  readonly resource: (event: Event) => unknown;
  /** Usually `byStatus(...)`. */
  readonly outcome: (reply: Reply) => Outcome;
  /** Default: whoever connected to AWS. No forwarded header is trusted. */
  readonly address?: AddressSource<Event>;
  readonly captcha?: {
    readonly verifier: CaptchaVerifier;
    /** The widget's token, if the request has one. */
    readonly answer: (event: Event) => unknown;
    /** Asks on every attempt, not only once a rule in challenge mode has tripped. Default false. */
    readonly always?: boolean;
  };
}

export interface LockoutGuard<Event> extends Middleware<Event> {
  /** Settles early, from inside the handler, for a reply that says how many attempts remain. */
  settle(event: Event, outcome: Outcome): Promise<Settlement>;
}

const optionsSchema = fields({
  resource: callback('give a function such as (event) => event.body.username'),
  outcome: callback('give byStatus({ success: [200], ignored: [400] }) or a function of your own'),
  address: v.optional(v.unknown()),
  captcha: v.optional(
    fields({
      verifier: callback('give turnstile(...) or recaptcha(...)'),
      answer: callback('give a function such as (event) => event.body.captcha'),
      always: v.optional(flag),
    }),
  ),
});

/** Register it last: a later middleware that returns early would skip the guard's settlement. */
export function lockoutGuard<Event = ParsedHttpEvent>(
  lockout: Lockout,
  options: LockoutGuardOptions<Event>,
): LockoutGuard<GuardedEvent<Event>> {
  check(withMethod('begin', 'give the result of createLockout()'), lockout, 'INVALID_OPTIONS', ['lockout']);
  check(optionsSchema, options, 'INVALID_OPTIONS');
  const readAddress = addressReader(options.address);
  const cookie = deviceCookie(lockout.name);
  // Not request.internal, which middy 6 can share between invocations. Hooks know the request, handlers the event.
  const attempts = new WeakMap<object, Attempt>();

  function challengeOf(event: Event, ip: string | undefined): Challenge | undefined {
    if (!options.captcha) return undefined;
    const { verifier, always } = options.captcha;
    const answer = options.captcha.answer(event);
    return { always, verify: typeof answer === 'string' && answer !== '' ? () => verifier(answer, ip) : undefined };
  }

  async function resourceOf(event: Event): Promise<unknown> {
    try {
      return await options.resource(event);
    } catch (error) {
      // What reading a field of `null`, or parsing broken JSON, throws. A failed fetch() has a cause.
      if (error instanceof SyntaxError || (error instanceof TypeError && !error.cause)) return undefined;
      throw error;
    }
  }

  async function before(request: MiddyRequest<Event>): Promise<void> {
    const { event } = request;
    const resource = (await resourceOf(event)) as string;
    const ip = readAddress(event);
    const challenge = typeof resource === 'string' ? challengeOf(event, ip) : undefined;
    const attempt = await lockout.begin({ resource, ip, device: cookie.read(event), challenge }).catch((error) => {
      throw hasCode(error, 'INVALID_RESOURCE') ? new Rejection(problem(400, `Refused: ${error.detail}`)) : error;
    });
    if (!attempt.allowed) throw new Rejection(refusalProblem(attempt));
    attempts.set(request, attempt).set(event as object, attempt);
  }

  function outcomeOf(reply: Reply): Outcome {
    try {
      return options.outcome(reply);
    } catch {
      return 'failure';
    }
  }

  async function after(request: MiddyRequest<Event>): Promise<void> {
    const response = httpResponseOf(request);
    const outcome = outcomeOf({ statusCode: toStatus(response?.statusCode), response: request.response });
    const { device } = (await attempts.get(request)?.settle(outcome)) ?? {};
    if (device && response) request.response = withCookie(request.event, response, cookie.serialize(device));
  }

  async function onError(request: MiddyRequest<Event>): Promise<void> {
    const { error } = request;
    // If another guard stopped the request, the handler never saw the secret.
    const wasStopped = answerRejection(request);
    const attempt = attempts.get(request);
    await attempt?.settle(wasStopped ? 'ignored' : outcomeOf({ statusCode: toStatus(at(error, 'statusCode')), error }));
  }

  async function settle(event: Event, outcome: Outcome): Promise<Settlement> {
    const attempt = attempts.get(event as object);
    if (attempt) return attempt.settle(outcome);
    throw new LimiterError(
      'INVALID_OPTIONS',
      "this event has no attempt; pass the handler's own event, and register the guard last with .use().",
    );
  }

  return { before, after, onError, settle } as LockoutGuard<unknown>;
}

function toStatus(value: unknown): number | undefined {
  return Number(value) || undefined;
}
