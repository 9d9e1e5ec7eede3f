// The rate limit guard up to the handler, for any front end.
import * as v from 'valibot';
import { hasCode } from '../base/errors.js';
import { without } from '../base/lists.js';
import { createReporter, logEvent, warn } from '../base/reporter.js';
import { check, fields, flag } from '../base/validate.js';
import { internalsOf } from '../limiter/internals.js';
import { checkAll, type JointDecision, type Take, takeAll } from '../rate/take-all.js';
import { UNREADABLE } from './callbacks.js';
import { highestCosts, stillOwed } from './counting-once.js';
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
import { compileLimits, type Limits, type Metering, meteringFields, uses } from './limit-table.js';
import { failedWith } from './outcome.js';
import { problem } from './problem.js';
import { admittedTakes } from './rate-finish.js';
import type { Charged, MeteredTake, SharedState } from './shared-state.js';
import { wantedTakes } from './wanted-takes.js';

export interface RateOptionsFor<Input> extends GuardOptions<Input>, Metering<Input> {
  /** Also sends `RateLimit-Limit`, `X-RateLimit-Limit` and their like. Default false. */
  readonly olderHeaders?: boolean;
}

const optionsSchema = fields({ ...guardFields, ...meteringFields, olderHeaders: v.optional(flag) });

export function createRateGuard<Input>(limits: Limits<Input>, options: RateOptionsFor<Input>): Guard<Input> {
  check(optionsSchema, options, 'INVALID_OPTIONS');
  const table = compileLimits(limits);
  const [first] = table.limiters;
  // A guard reports through its first limiter's `onEvent`, and to the log if it has no limiter.
  const report = first ? internalsOf(first).report : createReporter('rateLimitGuard', logEvent, Date.now);
  const addressOf = addressFinder(options, report);
  for (const [code, message] of table.warnings) warn(report, code, message);

  async function guard(incoming: Incoming<Input>): Promise<Admitted | Refused> {
    if (!(await applies(incoming, options, report))) return UNGUARDED;
    const ip = await addressOf(incoming);
    let takes: MeteredTake[];
    try {
      takes = await wantedTakes(incoming, ip, table, options, report);
    } catch (error) {
      return turnAway(incoming, ip, error);
    }
    return charge(incoming, takes);
  }

  async function charge(incoming: Incoming<Input>, wanted: readonly MeteredTake[]): Promise<Admitted | Refused> {
    const { shared } = incoming;
    const { takes, replaced } = stillOwed(wanted, shared.charged, guard);
    const plainTakes = takes.map(withoutFinalCost);

    let decision: JointDecision;
    try {
      if (replaced.length > 0) {
        // Checked first, or a cost that can never fit would make the outer guard's charge free.
        await checkAll(plainTakes);
        shared.charged = without(shared.charged, replaced);
        await Promise.all(replaced.map(giveBack));
      }
      decision = await takeAll(plainTakes);
    } catch (error) {
      if (!hasCode(error, 'COST_EXCEEDS_LIMIT', 'INVALID_COST')) throw error;
      if (error.code === 'INVALID_COST') {
        warn(
          report,
          'BAD_CALLBACK_RESULT',
          'cost gave no usable number, so the request got a 400; return one of at least 0.',
        );
      }
      return { problem: problem(400, `Refused: ${error.detail}`, { code: error.code }) };
    }

    const admitted = admittedTakes(
      record(shared, takes, decision, guard),
      shared,
      Boolean(options.olderHeaders),
      report,
    );
    if (admitted.readsBody) incoming.keepBody?.();
    return decision.allowed ? admitted : refuse(incoming, options, report, decision, admitted.headers());
  }

  /** A request on which a callback throws still counts by its address, or a flood of those would be free. */
  async function turnAway(incoming: Incoming<Input>, ip: string | undefined, error: unknown): Promise<Refused> {
    const { method, paths } = incoming.request;
    const chosen = table.choose({ method, paths, caller: undefined, ip });
    const result = await charge(incoming, highestCosts(chosen.map(({ limiter }) => ({ limiter, key: { ip } }))));
    if ('problem' in result) return result;
    await result.finish(failedWith(error));
    if (!(error instanceof SyntaxError)) throw error;
    return { problem: problem(400, `Refused: ${UNREADABLE}`) };
  }

  return guard;
}

/** Tells the request's other guards of a decision. Returns what it charged. */
function record(shared: SharedState, takes: readonly MeteredTake[], decision: JointDecision, guard: object): Charged[] {
  // The headers describe quotas over time, so a cap on requests in flight is left out.
  const withHeaders = takes.filter(({ limiter }) => uses(limiter, 'cost')).map(({ limiter }) => limiter.name);
  for (const quota of decision.quotas) {
    if (withHeaders.includes(quota.name)) shared.quotas.set(quota.name, quota);
  }
  if (!decision.allowed) return [];
  const charged = takes.flatMap((take, index) => {
    const part = decision.parts[index];
    return part ? { take, part, guard } : [];
  });
  shared.charged = [...shared.charged, ...charged];
  return charged;
}

function withoutFinalCost({ finalCost: _, ...take }: MeteredTake): Take {
  return take;
}

async function giveBack({ part }: Charged): Promise<void> {
  if (part.release) await part.release();
  else await part.settle?.(0);
}
