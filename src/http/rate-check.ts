// The rate limit guard, for any front end.
import * as v from 'valibot';
import { hasCode } from '../base/errors.js';
import type { Report } from '../base/events.js';
import { without } from '../base/lists.js';
import { createReporter, logEvent, warn } from '../base/reporter.js';
import { check, fields, flag } from '../base/validate.js';
import { internalsOf } from '../limiter/internals.js';
import type { PlanOptions } from '../rate/pending-take.js';
import { checkAll, type JointDecision, type Take, takeAll } from '../rate/take-all.js';
import { isBadRead, UNREADABLE } from './callback-bugs.js';
import { type CallerKey, toCaller } from './caller.js';
import { dearest, stillOwed } from './counting-once.js';
import { FREE_PASS, type GuardOptions, GuardSteps, guardFields, type Incoming, type Pass, type Stop } from './guard.js';
import {
  compileLimits,
  type Limits,
  type LimitTable,
  type Metered,
  type Metering,
  meteringFields,
  uses,
} from './limit-table.js';
import { problem } from './problem.js';
import { RatePass } from './rate-pass.js';
import type { ClientRequest } from './request.js';
import type { Charged, MeteredTake, SharedState } from './shared-state.js';

export interface RateCheckOptions<Input, Refused> extends GuardOptions<Input, Refused>, Metering<Input> {
  /** Also sends `RateLimit-Limit`, `X-RateLimit-Limit` and their like. Default false. */
  readonly olderHeaders?: boolean;
}

const optionsSchema = fields({ ...guardFields, ...meteringFields, olderHeaders: v.optional(flag) });

export class RateCheck<Input, Refused> {
  readonly #table: LimitTable<Input>;
  readonly #report: Report;
  readonly #steps: GuardSteps<Input, Refused>;

  constructor(
    limits: Limits<Input>,
    private readonly options: RateCheckOptions<Input, Refused>,
  ) {
    check(optionsSchema, options, 'INVALID_OPTIONS');
    this.#table = compileLimits(limits);
    const [first] = this.#table.limiters;
    // A guard reports through its first limiter's `onEvent`, and to the log if it has no limiter.
    this.#report = first ? internalsOf(first).report : createReporter('rateLimitGuard', logEvent, Date.now);
    this.#steps = new GuardSteps(options, this.#report);
    for (const [code, message] of this.#table.warnings) warn(this.#report, code, message);
  }

  readonly admit = async (incoming: Incoming<Input>): Promise<Pass | Stop<Refused>> => {
    if (!(await this.#steps.applies(incoming))) return FREE_PASS;
    const ip = await this.#steps.addressOf(incoming);
    let takes: MeteredTake[];
    try {
      takes = await this.#takesFor(incoming, ip);
    } catch (error) {
      return this.#turnAway(incoming, ip, error);
    }
    return this.#charge(incoming, takes);
  };

  async #takesFor(incoming: Incoming<Input>, ip: string | undefined): Promise<MeteredTake[]> {
    const { options } = this;
    const { method, paths } = incoming.request;
    const guardsCaller = await this.#callerOf(options.key ?? 'ip', incoming);
    const chosen = this.#table.choose({ method, paths, caller: guardsCaller, ip });
    const guardsCost = options.cost && (await this.#steps.call('cost', incoming, options.cost));

    const toTake = async (metered: Metered<Input>): Promise<MeteredTake> => {
      const { limiter, key, cost } = metered;
      const caller = key ? await this.#callerOf(key, incoming) : guardsCaller;
      if ((key ?? options.key) === 'user' && !caller) this.#warnOfNoUser(incoming.request);
      const take = { limiter, key: caller ?? { ip }, ip, ...(await this.#planOf(metered, incoming)) };
      if (!uses(limiter, 'cost')) return take;
      const { finalCost = options.finalCost } = metered;
      return {
        ...take,
        cost: cost ? await this.#steps.call('cost', incoming, cost) : guardsCost,
        finalCost:
          finalCost && ((reply) => this.#steps.call('finalCost', incoming, (input) => finalCost(reply, input))),
      };
    };
    return dearest(await Promise.all(chosen.map(toTake)));
  }

  /** A database may give null for a caller who has no plan. */
  async #planOf(metered: Metered<Input>, incoming: Incoming<Input>): Promise<PlanOptions> {
    const { limiter, limit = this.options.limit, resetsAt = this.options.resetsAt } = metered;
    const ownLimit = limit && (await this.#steps.call('limit', incoming, (input) => limit(input, limiter.name)));
    if (!resetsAt || !uses(limiter, 'resetsAt')) return { limit: ownLimit ?? undefined };
    const ownEnd = await this.#steps.call('resetsAt', incoming, (input) => resetsAt(input, limiter.name));
    return { limit: ownLimit ?? undefined, resetsAt: ownEnd ?? undefined };
  }

  async #callerOf(key: CallerKey<Input>, incoming: Incoming<Input>): Promise<string | undefined> {
    if (typeof key !== 'function') return key === 'ip' ? undefined : incoming.request.callers[key];
    const id: unknown = await this.#steps.call('key', incoming, key).catch((error: unknown) => {
      if (!isBadRead(error)) throw error;
    });
    if (typeof id === 'function' || typeof id === 'symbol') {
      const message = `key gave a ${typeof id}, so the address counts; return a string or a number.`;
      warn(this.#report, 'BAD_CALLBACK_RESULT', message);
    }
    return toCaller(id);
  }

  async #charge(incoming: Incoming<Input>, wanted: readonly MeteredTake[]): Promise<Pass | Stop<Refused>> {
    const { shared } = incoming;
    // Unless a request may come twice, a charge by this guard belongs to a parallel call with the same Request object.
    const earlier = shared.charged.filter(({ guard }) => incoming.mayComeTwice || guard !== this);
    const { takes, replaced } = stillOwed(wanted, earlier);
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
      return { problem: problem(400, `Refused: ${error.detail}`, { code: error.code }) };
    }

    const charged = this.#record(shared, takes, decision);
    const pass = new RatePass(charged, shared, Boolean(this.options.olderHeaders), this.#report);
    if (takes.some(({ finalCost }) => finalCost)) incoming.keepBody?.();
    return decision.allowed ? pass : this.#steps.refuse(incoming, decision, pass.headers());
  }

  /** Tells the request's other guards of a decision. Returns what it charged. */
  #record(shared: SharedState, takes: readonly MeteredTake[], decision: JointDecision): Charged[] {
    // The headers describe quotas over time, so a cap on requests in flight is left out.
    const withHeaders = takes.filter(({ limiter }) => uses(limiter, 'cost')).map(({ limiter }) => limiter.name);
    for (const quota of decision.quotas) {
      if (withHeaders.includes(quota.name)) shared.quotas.set(quota.name, quota);
    }
    if (!decision.allowed) return [];
    const charged = takes.flatMap((take, index) => {
      const part = decision.parts[index];
      return part ? { take, part, guard: this } : [];
    });
    shared.charged = [...shared.charged, ...charged];
    return charged;
  }

  /** A request on which a callback throws still counts by its address, or a flood of those would be free. */
  async #turnAway(incoming: Incoming<Input>, ip: string | undefined, error: unknown): Promise<Stop<Refused>> {
    const { method, paths } = incoming.request;
    const chosen = this.#table.choose({ method, paths, caller: undefined, ip });
    const result = await this.#charge(incoming, dearest(chosen.map(({ limiter }) => ({ limiter, key: { ip } }))));
    if ('problem' in result) return result;
    await result.abandon();
    if (!(error instanceof SyntaxError)) throw error;
    return { problem: problem(400, `Refused: ${UNREADABLE}`) };
  }

  #warnOfNoUser({ method, callers }: ClientRequest): void {
    // A preflight has no authorizer even on a route that does.
    if (method === 'OPTIONS') return;
    const found = callers.hasAuthorizer ? 'its authorizer names no user' : 'it has no authorizer';
    const remedy = 'add an authorizer that gives a sub or a principalId, or give key a function';
    warn(this.#report, 'NO_USER', `key is 'user', but a request counts by address because ${found}; ${remedy}.`);
  }
}

function withoutFinalCost({ finalCost: _, ...take }: MeteredTake): Take {
  return take;
}

async function giveBack({ part }: Charged): Promise<void> {
  if (part.release) await part.release();
  else await part.settle?.(0);
}
