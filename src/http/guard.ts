// What both guards share, whatever the front end.
import * as v from 'valibot';
import type { Report } from '../base/events.js';
import type { Refusal } from '../base/refusal.js';
import { warn } from '../base/reporter.js';
import { callback } from '../base/validate.js';
import { reportBug } from './callback-bugs.js';
import { type AddressSource, addressReader } from './client-address.js';
import { kindOf } from './event.js';
import { type Problem, refusalProblem } from './problem.js';

/** A request as a guard sees it. `Input` is what the user's callbacks get: an event, or a `Request`. */
export interface Incoming<Input> {
  /** Where the client, the route and the headers are read from. */
  readonly event: unknown;
  /** The path that the app's router sees, if the front end knows it. */
  readonly path?: string;
  /** Lives as long as the request, and is the same object for all the guards around it. */
  readonly scope: object;
  input(): Input;
  /** The body, if it is not in the event. */
  text?(): Promise<string>;
}

export interface GuardOptions<Input, Reply> {
  /** False skips the guard for this request. Default: every request is guarded. */
  readonly when?: (event: Input) => boolean | Promise<boolean>;
  /** The reply to send in place of the default one. A 429 or 503 still gets Retry-After. */
  readonly onRefused?: (refusal: Refusal, event: Input) => Reply | undefined | Promise<Reply | undefined>;
  /** Default: whoever connected to AWS. No forwarded header is trusted. */
  readonly address?: AddressSource<Input>;
}

/** Why a request goes no further. */
export interface Stop<Reply> {
  readonly problem: Problem;
  /** Absent if the request was malformed. */
  readonly refusal?: Refusal;
  /** From `onRefused`. */
  readonly reply?: Reply;
}

export const guardFields = {
  when: v.optional(callback('give a function from the request to true or false')),
  onRefused: v.optional(callback('give a function from the refusal and the request to a reply')),
  address: v.optional(v.unknown()),
};

export interface GuardSteps<Input, Reply> {
  /** Runs one of the user's callbacks. An error is reported, and thrown on. */
  call<T>(name: string, incoming: Incoming<Input>, run: (input: Input) => T): Promise<Awaited<T>>;
  applies(incoming: Incoming<Input>): Promise<boolean>;
  addressOf(incoming: Incoming<Input>): Promise<string | undefined>;
  refuse(incoming: Incoming<Input>, refusal: Refusal, headers?: Record<string, string>): Promise<Stop<Reply>>;
}

export function guardSteps<Input, Reply>(
  options: GuardOptions<Input, Reply>,
  report: Report,
): GuardSteps<Input, Reply> {
  const { when, onRefused, address } = options;
  const readAddress = addressReader(typeof address === 'function' ? undefined : address);

  async function call<T>(name: string, incoming: Incoming<Input>, run: (input: Input) => T): Promise<Awaited<T>> {
    try {
      return await run(incoming.input());
    } catch (error) {
      reportBug(report, name, error, incoming.event, await incoming.text?.().catch(() => undefined));
      throw error;
    }
  }

  return {
    call,
    // Only a plain false skips the guard, so that a mistake cannot switch it off.
    async applies(incoming) {
      const answer: unknown = when ? await call('when', incoming, when).catch(() => true) : true;
      if (typeof answer !== 'boolean') {
        warn(report, 'BAD_CALLBACK_RESULT', `when gave ${typeof answer}, so the guard applies; return true or false.`);
      }
      return answer !== false;
    },
    async addressOf(incoming) {
      if (typeof address !== 'function') return readAddress(incoming.event);
      return call('address', incoming, address).catch(() => undefined);
    },
    async refuse(incoming, { reason, rule, retryAfterSeconds }, headers) {
      const refusal: Refusal = { allowed: false, reason, rule, retryAfterSeconds };
      const stop = { problem: refusalProblem(refusal, headers), refusal };
      if (!onRefused) return stop;
      // A trigger or a resolver refuses by throwing, so there the user's own error is the reply.
      if (kindOf(incoming.event) !== 'http') return { ...stop, reply: await onRefused(refusal, incoming.input()) };
      const reply = await call('onRefused', incoming, (input) => onRefused(refusal, input)).catch(() => undefined);
      return { ...stop, reply };
    },
  };
}

/** The limiter's headers that belong on a reply from `onRefused` with this status. */
export function headersFor(status: number, { headers }: Problem): Record<string, string> {
  const wanted = status === 429 || status === 503 ? /ratelimit|retry-after|cache-control/i : /ratelimit/i;
  return Object.fromEntries(Object.entries(headers).filter(([name]) => wanted.test(name)));
}
