// The rate limit guard, for any front end.
import * as v from 'valibot';
import { hasCode } from '../base/errors.js';
import type { Report } from '../base/events.js';
import { createReporter, logEvent, warn } from '../base/reporter.js';
import { check, fields, flag } from '../base/validate.js';
import { internalsOf } from '../limiter/internals.js';
import type { PlanOptions } from '../rate/share.js';
import { type NamedQuota, type Take, takeAll } from '../rate/take-all.js';
import { isBadRead } from './callback-bugs.js';
import { type CallerKey, toCaller } from './caller.js';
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
import type { MeteredTake, SharedState } from './shared-state.js';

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
    const chargedBefore = shared.charged;
    const takes = (await Promise.all(wanted.map((take) => this.#stillOwed(take, shared)))).flat();
    try {
      const decision = await takeAll(takes.map(withoutFinalCost));
      // The headers describe quotas over time, so a cap on requests in flight is left out.
      const hasHeaders = ({ name }: NamedQuota): boolean =>
        takes.some(({ limiter }) => limiter.name === name && uses(limiter, 'cost'));
      for (const quota of decision.quotas.filter(hasHeaders)) shared.quotas.set(quota.name, quota);
      const parts = decision.allowed ? decision.parts : [];
      const charged = takes.flatMap((take, index) => (parts[index] ? { take, part: parts[index], guard: this } : []));
      shared.charged = [...shared.charged, ...charged];
      const pass = new RatePass(charged, shared, Boolean(this.options.olderHeaders), this.#report);
      if (takes.some(({ finalCost }) => finalCost)) incoming.keepBody?.();
      return decision.allowed ? pass : this.#steps.refuse(incoming, decision, pass.headers());
    } catch (error) {
      if (!hasCode(error, 'COST_EXCEEDS_LIMIT', 'INVALID_COST')) throw error;
      // What an outer guard had charged stands, or such requests would be free.
      const takenBack = chargedBefore.filter((one) => one.part.settle && !shared.charged.includes(one));
      await takeAll(takenBack.map(({ take }) => withoutFinalCost(take)));
      return { problem: problem(400, `Refused: ${error.detail}`, { code: error.code }) };
    }
  }

  /** A request on which a callback throws still counts by its address, or a flood of those would be free. */
  async #turnAway(incoming: Incoming<Input>, ip: string | undefined, error: unknown): Promise<Stop<Refused>> {
    const { method, paths } = incoming.request;
    const chosen = this.#table.choose({ method, paths, caller: undefined, ip });
    const result = await this.#charge(incoming, dearest(chosen.map(({ limiter }) => ({ limiter, key: { ip } }))));
    if ('problem' in result) return result;
    await result.abandon();
    if (!(error instanceof SyntaxError)) throw error;
    return { problem: problem(400, 'Refused: the request cannot be read; send well-formed JSON.') };
  }

  /** A request is charged once for each counter, however many guards share it. */
  async #stillOwed(take: MeteredTake, shared: SharedState): Promise<MeteredTake[]> {
    const earlier = shared.charged.findLast((other) => other.guard !== this && isSameCounter(other.take, take));
    if (!earlier) return [take];
    const isDearer = (take.cost ?? 1) > (earlier.take.cost ?? 1);
    const hasOwnLimit = take.limit !== undefined && take.limit !== earlier.take.limit;
    const hasOwnEnd = take.resetsAt !== undefined && Number(take.resetsAt) !== Number(earlier.take.resetsAt);
    if (!isDearer && !hasOwnLimit && !hasOwnEnd && !take.finalCost) return [];
    // This guard asks for more, so the first charge is taken back and made again on the terms of both.
    shared.charged = shared.charged.filter((other) => other !== earlier);
    await (earlier.part.release?.() ?? earlier.part.settle?.(0));
    const own = Object.entries(take).filter(([, value]) => value !== undefined);
    const cost = 'cost' in take && { cost: isDearer ? take.cost : earlier.take.cost };
    return [{ ...earlier.take, ...Object.fromEntries(own), ...cost }];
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

function isSameCounter(one: Take, other: Take): boolean {
  return one.limiter === other.limiter && JSON.stringify(one.key) === JSON.stringify(other.key);
}

/** Where two readings of a path lead to one counter, only the dearer one is charged. */
function dearest(takes: readonly MeteredTake[]): MeteredTake[] {
  const byCost = takes.toSorted((a, b) => (b.cost ?? 1) - (a.cost ?? 1));
  return takes.filter((take) => take === byCost.find((other) => isSameCounter(other, take)));
}
