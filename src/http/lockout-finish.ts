// The lockout guard after the handler, for any front end.
import type { Report } from '../base/events.js';
import { warn } from '../base/reporter.js';
import type { Attempt, Ending, Outcome } from '../lockout/attempt.js';
import { withDevice } from '../lockout/devices.js';
import type { Settlement } from '../lockout/settle.js';
import { runCallback } from './callbacks.js';
import { deviceCookie, devicesIn } from './device-cookie.js';
import type { Admitted } from './guard.js';
import type { Incoming } from './incoming.js';
import { NEEDS_STATUS, type Reply } from './outcome.js';
import { expectsHttp, takesOneCookie } from './request.js';

export interface SettlingOptions<Input> {
  /** Usually `byStatus(...)`. */
  readonly outcome: (reply: Reply) => Outcome | Promise<Outcome>;
  /** Awaited when a failure begins a lock, so that you can tell the owner. Its failure never changes the reply. */
  readonly onLocked?: (lock: { readonly rule: string; readonly retryAfterSeconds: number }, event: Input) => unknown;
}

export interface AdmittedAttempt extends Admitted {
  /** Settles before the reply. Only the first of this and `finish` counts. */
  settleEarly(outcome: Outcome): Promise<Settlement>;
}

export function admittedAttempt<Input>(
  lockoutName: string,
  attempt: Attempt,
  incoming: Incoming<Input>,
  options: SettlingOptions<Input>,
  report: Report,
): AdmittedAttempt {
  const { request } = incoming;
  let settled: Promise<Settlement> | undefined;

  async function settle(ending: Ending): Promise<Settlement> {
    const { onLocked } = options;
    const settlement = await attempt.settle(ending);
    const { rule, retryAfterSeconds = 0 } = settlement;
    if (rule && onLocked) {
      const tell = (input: Input): unknown => onLocked({ rule, retryAfterSeconds }, input);
      await runCallback('onLocked', tell, incoming, report).catch(() => {});
    }
    return settlement;
  }

  async function finish(reply: Reply): Promise<string | undefined> {
    settled ??= endingOf(reply, incoming, options, report).then(settle);
    const { device } = await settled;
    if (!device) return undefined;
    if (takesOneCookie(request)) {
      const problem = 'this load balancer takes one value for each header, so a reply with two cookies can lose one';
      warn(report, 'ONE_COOKIE', `${problem}; on an ALB, turn on the target group's multi-value headers.`);
    }
    return deviceCookie(lockoutName, withDevice(devicesIn(lockoutName, request.headers), device));
  }

  return { finishesAt: 'status', finish, headers: () => ({}), settleEarly: (outcome) => (settled ??= settle(outcome)) };
}

async function endingOf<Input>(
  reply: Reply,
  incoming: Incoming<Input>,
  options: SettlingOptions<Input>,
  report: Report,
): Promise<Ending> {
  const { statusCode, error, aborted } = reply;
  // The hang-up may be what caused the status, so the status says nothing of the secret.
  if (aborted) return 'crashed';
  // If a guard further in stopped the request, the handler never saw the secret.
  if (statusCode !== undefined && statusCode === incoming.shared.stoppedWith) return 'ignored';
  if (NEEDS_STATUS in options.outcome && !expectsHttp(incoming.request) && !statusCode && !error) {
    warn(report, 'NO_STATUS', 'byStatus takes a result with no statusCode for a failure; give outcome a function.');
  }
  const outcome = await runCallback('outcome', () => options.outcome(reply), incoming, report).catch(
    () => 'failure' as const,
  );
  if (!['success', 'failure', 'ignored'].includes(outcome)) {
    const problem = `outcome gave an unknown ${typeof outcome}, which counts as a failure`;
    warn(report, 'BAD_CALLBACK_RESULT', `${problem}; return 'success', 'failure' or 'ignored'.`);
  }
  // A handler may crash on the right password too.
  const hasCrashed = (statusCode ?? (error === undefined ? 0 : 500)) >= 500;
  return outcome === 'failure' && hasCrashed ? 'crashed' : outcome;
}
