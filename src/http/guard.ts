// What both guards share, whatever the front end.
import * as v from 'valibot';
import type { Report } from '../base/events.js';
import type { Refusal } from '../base/refusal.js';
import { warn } from '../base/reporter.js';
import { callback } from '../base/validate.js';
import { runCallback } from './callbacks.js';
import { type AddressSource, addressReader } from './client-address.js';
import type { Incoming } from './incoming.js';
import type { Reply } from './outcome.js';
import { type Problem, refusalProblem } from './problem.js';
import { expectsHttp } from './request.js';

/** A guard without its front end. */
export type Guard<Input> = (incoming: Incoming<Input>) => Promise<Admitted | Refused>;

/** A request that may go on to the handler. */
export interface Admitted {
  /** When to call `finish`: as soon as the reply has its status, or once its body is over. Absent if there is no need. */
  readonly finishesAt?: 'status' | 'end';
  /** Whether `finish` may read the reply's body. */
  readonly readsBody?: boolean;
  /** Only the first call counts. Gives the cookie to set, if there is one. */
  finish(reply: Reply): Promise<string | undefined>;
  /** Call it last, so that it also lists the limits of guards further in. */
  headers(): Record<string, string>;
}

/** A request that goes no further. */
export interface Refused {
  /** The default reply. */
  readonly problem: Problem;
  /** Absent if the request was malformed. */
  readonly refusal?: Refusal;
  /** Runs `onRefused`, and gives what that returns. */
  ownReply?(): Promise<unknown>;
}

/** For a request that the guard does not apply to. */
export const UNGUARDED: Admitted = { finish: async () => undefined, headers: () => ({}) };

export interface GuardOptions<Input> {
  /** False skips the guard for this request. Default: every request is guarded. */
  readonly when?: (event: Input) => boolean | Promise<boolean>;
  /**
   * The reply to send in place of the default one, or only its body, as text or as an object for JSON. A 429 or 503
   * still gets Retry-After.
   */
  readonly onRefused?: (refusal: Refusal, event: Input) => unknown;
  /** Default: whoever connected to AWS. No forwarded header is trusted. */
  readonly address?: AddressSource<Input>;
}

export const guardFields = {
  when: v.optional(callback('give a function from the request to true or false')),
  onRefused: v.optional(callback('give a function from the refusal and the request to a reply')),
  address: v.optional(v.unknown()),
};

/** Only a plain false skips the guard, so that a mistake cannot switch it off. */
export async function applies<Input>(
  incoming: Incoming<Input>,
  { when }: GuardOptions<Input>,
  report: Report,
): Promise<boolean> {
  const answer: unknown = when ? await runCallback('when', when, incoming, report).catch(() => true) : true;
  if (typeof answer !== 'boolean') {
    warn(report, 'BAD_CALLBACK_RESULT', `when gave ${typeof answer}, so the guard applies; return true or false.`);
  }
  return answer !== false;
}

/** Checks the `address` option, and returns the function that follows it. */
export function addressFinder<Input>(
  { address }: GuardOptions<Input>,
  report: Report,
): (incoming: Incoming<Input>) => Promise<string | undefined> {
  if (typeof address === 'function') {
    return (incoming) => runCallback('address', address, incoming, report).catch(() => undefined);
  }
  const readAddress = addressReader(address);
  return async ({ request }) => {
    if (address === undefined && request.doubt) warn(report, ...request.doubt);
    return readAddress(request);
  };
}

export function refuse<Input>(
  incoming: Incoming<Input>,
  { onRefused }: GuardOptions<Input>,
  report: Report,
  { reason, rule, retryAfterSeconds, siteWide }: Refusal,
  headers?: Record<string, string>,
): Refused {
  const refusal: Refusal = { allowed: false, reason, rule, retryAfterSeconds, ...(siteWide && { siteWide }) };
  async function ownReply(): Promise<unknown> {
    if (!onRefused) return undefined;
    // A trigger or a resolver refuses by throwing, so there the user's own error is the reply.
    if (!expectsHttp(incoming.request)) return onRefused(refusal, incoming.input());
    return runCallback('onRefused', (input) => onRefused(refusal, input), incoming, report).catch(() => undefined);
  }
  return { problem: refusalProblem(refusal, headers), refusal, ownReply };
}
