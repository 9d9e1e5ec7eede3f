// The rate limit guard, for any front end.
import * as v from 'valibot';
import { hasCode } from '../base/errors.js';
import type { Report } from '../base/events.js';
import { createReporter, logEvent, warn } from '../base/reporter.js';
import { check, fields, flag } from '../base/validate.js';
import { internalsOf } from '../limiter/internals.js';
import { type Take, takeAll } from '../rate/take-all.js';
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
} from './limit-table.js';
import { problem } from './problem.js';
import { rateHeaders } from './rate-headers.js';
import type { ClientRequest } from './request.js';
import type { SharedState } from './shared-state.js';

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
    let takes: Take[];
    try {
      takes = await this.#takesFor(incoming, ip);
    } catch (error) {
      return this.#turnAway(incoming, ip, error);
    }
    return this.#charge(incoming, takes);
  };

  async #takesFor(incoming: Incoming<Input>, ip: string | undefined): Promise<Take[]> {
    const { options } = this;
    const { method, paths } = incoming.request;
    const guardsCaller = await this.#callerOf(options.key ?? 'ip', incoming);
    const chosen = this.#table.choose({ method, paths, caller: guardsCaller, ip });
    const guardsCost = options.cost && (await this.#steps.call('cost', incoming, options.cost));

    const toTake = async ({ limiter, key, cost, limit = options.limit }: Metered<Input>): Promise<Take> => {
      const caller = key ? await this.#callerOf(key, incoming) : guardsCaller;
      if ((key ?? options.key) === 'user' && !caller) this.#warnOfNoUser(incoming.request);
      return {
        limiter,
        key: caller ?? { ip },
        ip,
        cost: cost ? await this.#steps.call('cost', incoming, cost) : guardsCost,
        // A database may give null for a caller who has no plan.
        limit:
          (limit && (await this.#steps.call('limit', incoming, (input) => limit(input, limiter.name)))) ?? undefined,
      };
    };
    return dearest(await Promise.all(chosen.map(toTake)));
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

  async #charge(incoming: Incoming<Input>, takes: readonly Take[]): Promise<Pass | Stop<Refused>> {
    const { shared } = incoming;
    const headers = (): Record<string, string> => rateHeaders([...shared.quotas.values()], !!this.options.olderHeaders);
    try {
      const decision = await takeAll((await Promise.all(takes.map((take) => this.#uncharged(take, shared)))).flat());
      shared.charged.push(...takes.map((take) => ({ ...take, guard: this })));
      for (const quota of decision.quotas) shared.quotas.set(quota.name, quota);
      return decision.allowed ? { ...FREE_PASS, headers } : this.#steps.refuse(incoming, decision, headers());
    } catch (error) {
      if (!hasCode(error, 'COST_EXCEEDS_LIMIT', 'INVALID_COST')) throw error;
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

  /** A limiter that another guard has charged for this request and key is charged only what that left over. */
  async #uncharged(take: Take, { charged }: SharedState): Promise<Take[]> {
    const earlier = charged.findLast((other) => other.guard !== this && isSameCounter(other, take));
    if (!earlier) return [take];
    if (take.limit !== undefined && take.limit !== earlier.limit) {
      // The request has to fit this limit too, so its first charge is taken back and made again.
      await take.limiter.adjust(take.key, -(earlier.cost ?? 1));
      return [take];
    }
    const cost = (take.cost ?? 1) - (earlier.cost ?? 1);
    return cost <= 0 ? [] : [{ ...take, cost }];
  }

  #warnOfNoUser({ method, callers }: ClientRequest): void {
    // A preflight has no authorizer even on a route that does.
    if (method === 'OPTIONS') return;
    const found = callers.hasAuthorizer ? 'its authorizer names no user' : 'it has no authorizer';
    const remedy = 'add an authorizer that gives a sub or a principalId, or give key a function';
    warn(this.#report, 'NO_USER', `key is 'user', but a request counts by address because ${found}; ${remedy}.`);
  }
}

function isSameCounter(one: Take, other: Take): boolean {
  return one.limiter === other.limiter && JSON.stringify(one.key) === JSON.stringify(other.key);
}

/** Where two readings of a path lead to one counter, only the dearer one is charged. */
function dearest(takes: readonly Take[]): Take[] {
  const byCost = takes.toSorted((a, b) => (b.cost ?? 1) - (a.cost ?? 1));
  return takes.filter((take) => take === (byCost.find((other) => isSameCounter(other, take)) ?? take));
}
