// The lockout guard after the handler, for any front end.
import type { Report } from '../base/events.js';
import { warn } from '../base/reporter.js';
import type { Attempt, Ending, Outcome } from '../lockout/attempt.js';
import { withDevice } from '../lockout/devices.js';
import type { Settlement } from '../lockout/settle.js';
import { deviceCookie, devicesIn } from './device-cookie.js';
import type { GuardSteps, Incoming, Pass } from './guard.js';
import { NEEDS_STATUS, type Reply } from './outcome.js';
import { expectsHttp, takesOneCookie } from './request.js';

export interface SettlingOptions<Input> {
  /** Usually `byStatus(...)`. */
  readonly outcome: (reply: Reply) => Outcome | Promise<Outcome>;
  /** Awaited when a failure begins a lock, so that you can tell the owner. Its failure never changes the reply. */
  readonly onLocked?: (lock: { readonly rule: string; readonly retryAfterSeconds: number }, event: Input) => unknown;
}

export class LockoutPass<Input> implements Pass {
  #settled: Promise<Settlement> | undefined;

  constructor(
    private readonly lockoutName: string,
    private readonly attempt: Attempt,
    private readonly incoming: Incoming<Input>,
    private readonly options: SettlingOptions<Input>,
    private readonly steps: Pick<GuardSteps<Input, unknown>, 'call'>,
    private readonly report: Report,
  ) {}

  /** Only the first call counts. */
  settle(outcome: Ending): Promise<Settlement> {
    this.#settled ??= this.#settle(outcome);
    return this.#settled;
  }

  async finish(reply: Reply): Promise<string | undefined> {
    const { lockoutName } = this;
    const { request } = this.incoming;
    this.#settled ??= this.#outcomeOf(reply).then((outcome) => this.#settle(outcome));
    const { device } = await this.#settled;
    if (!device) return undefined;
    if (takesOneCookie(request)) {
      const problem = 'this load balancer takes one value for each header, so a reply with two cookies can lose one';
      warn(this.report, 'ONE_COOKIE', `${problem}; on an ALB, turn on the target group's multi-value headers.`);
    }
    return deviceCookie(lockoutName, withDevice(devicesIn(lockoutName, request.headers), device));
  }

  async abandon(): Promise<void> {
    await this.settle('crashed');
  }

  headers(): Record<string, string> {
    return {};
  }

  async #settle(outcome: Ending): Promise<Settlement> {
    const { onLocked } = this.options;
    const settlement = await this.attempt.settle(outcome);
    const { rule, retryAfterSeconds = 0 } = settlement;
    if (rule && onLocked) {
      const tell = (input: Input): unknown => onLocked({ rule, retryAfterSeconds }, input);
      await this.steps.call('onLocked', this.incoming, tell).catch(() => {});
    }
    return settlement;
  }

  async #outcomeOf(reply: Reply): Promise<Ending> {
    const { incoming, options, report } = this;
    const { statusCode, error } = reply;
    // If a guard further in stopped the request, the handler never saw the secret.
    if (statusCode !== undefined && statusCode === incoming.shared.stoppedWith) return 'ignored';
    if (NEEDS_STATUS in options.outcome && !expectsHttp(incoming.request) && !statusCode && !error) {
      warn(report, 'NO_STATUS', 'byStatus takes a result with no statusCode for a failure; give outcome a function.');
    }
    const outcome = await this.steps
      .call('outcome', incoming, () => options.outcome(reply))
      .catch(() => 'failure' as const);
    if (!['success', 'failure', 'ignored'].includes(outcome)) {
      const problem = `outcome gave an unknown ${typeof outcome}, which counts as a failure`;
      warn(report, 'BAD_CALLBACK_RESULT', `${problem}; return 'success', 'failure' or 'ignored'.`);
    }
    const hasCrashed = (statusCode ?? (error === undefined ? 0 : 500)) >= 500;
    return outcome === 'failure' && hasCrashed ? 'crashed' : outcome;
  }
}
