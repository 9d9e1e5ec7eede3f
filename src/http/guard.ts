// What both guards share, whatever the front end.
import * as v from 'valibot';
import type { Report } from '../base/events.js';
import type { Refusal } from '../base/refusal.js';
import { warn } from '../base/reporter.js';
import { callback } from '../base/validate.js';
import { reportBug } from './callback-bugs.js';
import { type AddressSource, addressReader } from './client-address.js';
import type { Reply } from './outcome.js';
import { type Problem, refusalProblem } from './problem.js';
import { type Body, type ClientRequest, expectsHttp } from './request.js';
import type { SharedState } from './shared-state.js';

/** What a front end gives a guard. `Input` is what the user's callbacks get, such as an event or a `Request`. */
export interface Incoming<Input> {
  readonly request: ClientRequest;
  readonly shared: SharedState;
  /** What the handler has in hand. */
  readonly original: Input;
  /** The same for a callback, which may need a copy. */
  input(): Input;
  /** The framework may lead this request through one guard twice, as when two mounts match its path. */
  readonly mayComeTwice?: boolean;
  /** Whether a callback can have seen the body. */
  hasReadBody(): boolean;
  /** Throws if the body is used up. */
  body(): Promise<Body>;
  /** Keeps the body readable for a callback that runs after the handler. */
  keepBody?(): void;
}

/** A request that may go on to the handler. */
export interface Pass {
  /** Settles by the handler's reply. Only the first call counts. Gives the cookie to set, if there is one. */
  finish(reply: Reply): Promise<string | undefined>;
  /** Settles for a client that hung up before the reply was whole. */
  abandon(): Promise<void>;
  /** Call it last, so that it also lists the limits of guards further in. */
  headers(): Record<string, string>;
}

/** Why a request goes no further. */
export interface Stop<Refused> {
  readonly problem: Problem;
  /** Absent if the request was malformed. */
  readonly refusal?: Refusal;
  /** Runs `onRefused`. */
  ownReply?(): Promise<Refused | undefined>;
}

/** A guard without its front end. */
export type Check<Input, Refused> = (incoming: Incoming<Input>) => Promise<Pass | Stop<Refused>>;

/** For a request that the guard does not apply to. */
export const FREE_PASS: Pass = { finish: async () => undefined, abandon: async () => {}, headers: () => ({}) };

export interface GuardOptions<Input, Refused> {
  /** False skips the guard for this request. Default: every request is guarded. */
  readonly when?: (event: Input) => boolean | Promise<boolean>;
  /** The reply to send in place of the default one. A 429 or 503 still gets Retry-After. */
  readonly onRefused?: (refusal: Refusal, event: Input) => Refused | undefined | Promise<Refused | undefined>;
  /** Default: whoever connected to AWS. No forwarded header is trusted. */
  readonly address?: AddressSource<Input>;
}

export const guardFields = {
  when: v.optional(callback('give a function from the request to true or false')),
  onRefused: v.optional(callback('give a function from the refusal and the request to a reply')),
  address: v.optional(v.unknown()),
};

export class GuardSteps<Input, Refused> {
  readonly #readAddress: (request: ClientRequest) => string | undefined;

  constructor(
    private readonly options: GuardOptions<Input, Refused>,
    private readonly report: Report,
  ) {
    this.#readAddress = addressReader(typeof options.address === 'function' ? undefined : options.address);
  }

  /** Runs one of the user's callbacks. An error is reported, and thrown on. */
  async call<T>(name: string, incoming: Incoming<Input>, run: (input: Input) => T): Promise<Awaited<T>> {
    try {
      return await run(incoming.input());
    } catch (error) {
      await reportBug(this.report, name, error, incoming.request, () => incoming.body());
      throw error;
    }
  }

  /** Only a plain false skips the guard, so that a mistake cannot switch it off. */
  async applies(incoming: Incoming<Input>): Promise<boolean> {
    const { when } = this.options;
    const answer: unknown = when ? await this.call('when', incoming, when).catch(() => true) : true;
    if (typeof answer !== 'boolean') {
      const message = `when gave ${typeof answer}, so the guard applies; return true or false.`;
      warn(this.report, 'BAD_CALLBACK_RESULT', message);
    }
    return answer !== false;
  }

  async addressOf(incoming: Incoming<Input>): Promise<string | undefined> {
    const { address } = this.options;
    const { request } = incoming;
    if (typeof address === 'function') return this.call('address', incoming, address).catch(() => undefined);
    if (address === undefined && request.doubt) warn(this.report, ...request.doubt);
    return this.#readAddress(request);
  }

  refuse(incoming: Incoming<Input>, decision: Refusal, headers?: Record<string, string>): Stop<Refused> {
    const { reason, rule, retryAfterSeconds } = decision;
    const refusal: Refusal = { allowed: false, reason, rule, retryAfterSeconds };
    return { problem: refusalProblem(refusal, headers), refusal, ownReply: () => this.#ownReply(incoming, refusal) };
  }

  async #ownReply(incoming: Incoming<Input>, refusal: Refusal): Promise<Refused | undefined> {
    const { onRefused } = this.options;
    if (!onRefused) return undefined;
    // A trigger or a resolver refuses by throwing, so there the user's own error is the reply.
    if (!expectsHttp(incoming.request)) return onRefused(refusal, incoming.input());
    return this.call('onRefused', incoming, (input) => onRefused(refusal, input)).catch(() => undefined);
  }
}

/** The limiter's headers that belong on a reply from `onRefused` with this status. */
export function headersFor(status: number, { headers }: Problem): Record<string, string> {
  const wanted = status === 429 || status === 503 ? /ratelimit|retry-after|cache-control/i : /ratelimit/i;
  return Object.fromEntries(Object.entries(headers).filter(([name]) => wanted.test(name)));
}
