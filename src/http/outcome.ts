import * as v from 'valibot';
import { LimiterError } from '../base/errors.js';
import { check, fields, must } from '../base/validate.js';
import type { Outcome } from '../lockout/attempt.js';
import { statusIn } from './sources/lookup.js';

/** How the handler ended: with a response, or with an error. */
export interface Reply {
  /** Of the response, or of a thrown HTTP error. */
  readonly statusCode: number | undefined;
  readonly response?: unknown;
  readonly error?: unknown;
  /** The client left before the reply's end. */
  readonly aborted?: boolean;
}

/** For a handler that threw, or a body that failed. */
export function failedWith(error: unknown, aborted: boolean = false): Reply {
  return { statusCode: statusIn(error), error, aborted };
}

export interface StatusOutcomes {
  readonly success: readonly number[];
  /** Replies that say nothing about the secret. Never list one that a wrong secret can cause. */
  readonly ignored?: readonly number[];
}

/** Marks the functions that `byStatus` makes. */
export const NEEDS_STATUS: unique symbol = Symbol.for('lambda-limiter.needs-status');

const statuses = must<number[]>(
  (value) => Array.isArray(value) && value.every((status) => Number.isInteger(status) && status >= 100 && status < 600),
  'give a list of status codes, such as [200]',
);
const optionsSchema = fields({
  success: statuses,
  ignored: v.optional(statuses),
});

/**
 * Anything not listed is a failure, so a provider that throws on a wrong password cannot switch the lockout off.
 *
 * @example
 * const outcome = byStatus({ success: [200], ignored: [400, 429, 503] });
 */
export function byStatus(options: StatusOutcomes): (reply: Reply) => Outcome {
  const { success, ignored = [] } = check(optionsSchema, options, 'INVALID_OPTIONS');
  if (success.length === 0) throw new LimiterError('INVALID_OPTIONS', 'success is []; give at least one status code.');
  const inBoth = success.find((status) => ignored.includes(status));
  if (inBoth) throw new LimiterError('INVALID_OPTIONS', `${inBoth} is in both success and ignored; keep it in one.`);
  const outcome = ({ statusCode = 0, error }: Reply): Outcome => {
    if (success.includes(statusCode) && error === undefined) return 'success';
    return ignored.includes(statusCode) ? 'ignored' : 'failure';
  };
  return Object.assign(outcome, { [NEEDS_STATUS]: true });
}
