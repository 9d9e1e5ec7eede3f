// The rate limit guard, for any front end.
import * as v from 'valibot';
import { hasCode } from '../base/errors.js';
import { createReporter, logEvent, warn } from '../base/reporter.js';
import { check, fields, flag } from '../base/validate.js';
import { internalsOf } from '../limiter/internals.js';
import { type NamedQuota, type Take, takeAll } from '../rate/take-all.js';
import { type CallerKey, callerIn, toCaller } from './caller.js';
import { at, methodOf } from './event.js';
import { type GuardOptions, guardFields, guardSteps, type Incoming, type Stop } from './guard.js';
import { compileLimits, type Limits, type Metered, type Metering, meteringFields } from './limit-table.js';
import { problem } from './problem.js';
import { rateHeaders } from './rate-headers.js';
import { pathsOf } from './routes.js';

export interface RateCheckOptions<Input, Reply> extends GuardOptions<Input, Reply>, Metering<Input> {
  /** Also sends `RateLimit-Limit`, `X-RateLimit-Limit` and their like. Default false. */
  readonly olderHeaders?: boolean;
}

export interface RateResult<Reply> {
  readonly stop?: Stop<Reply>;
  /** Call it last, so that it also lists the limits of guards further in. */
  headers(): Record<string, string>;
}

/** What the guards around one request have done so far. */
interface Ledger {
  readonly charged: (Take & { readonly guard: object })[];
  readonly quotas: Map<string, NamedQuota>;
}

export const LEDGER: unique symbol = Symbol.for('lambda-limiter.ledger');

const optionsSchema = fields({ ...guardFields, ...meteringFields, olderHeaders: v.optional(flag) });

export function rateCheck<Input, Reply>(
  limits: Limits<Input>,
  options: RateCheckOptions<Input, Reply>,
): (incoming: Incoming<Input>) => Promise<RateResult<Reply>> {
  check(optionsSchema, options, 'INVALID_OPTIONS');
  const table = compileLimits(limits);
  const [first] = table.limiters;
  // A guard reports through its first limiter's `onEvent`, and to the log if it has no limiter.
  const report = first ? internalsOf(first).report : createReporter('rateLimitGuard', logEvent, Date.now);
  const steps = guardSteps(options, report);
  for (const [code, message] of table.warnings) warn(report, code, message);

  async function callerOf(key: CallerKey<Input>, incoming: Incoming<Input>): Promise<string | undefined> {
    if (typeof key !== 'function') return callerIn(incoming.event, key);
    const id: unknown = await steps.call('key', incoming, key);
    if (typeof id === 'function' || typeof id === 'symbol') {
      warn(
        report,
        'BAD_CALLBACK_RESULT',
        `key gave a ${typeof id}, so the address counts; return a string or a number.`,
      );
    }
    return toCaller(id);
  }

  async function takesFor(incoming: Incoming<Input>): Promise<Take[]> {
    const { event, path } = incoming;
    const method = methodOf(event) ?? '';
    const ip = await steps.addressOf(incoming);
    const guardsCaller = await callerOf(options.key ?? 'ip', incoming);
    const chosen = table.choose({ method, paths: [...pathsOf(event), ...(path ? [path] : [])], caller: guardsCaller });
    const guardsCost = options.cost && (await steps.call('cost', incoming, options.cost));

    async function toTake({ limiter, key, cost, limit = options.limit }: Metered<Input>): Promise<Take> {
      const caller = key ? await callerOf(key, incoming) : guardsCaller;
      // A preflight has no authorizer even on a route that does.
      if ((key ?? options.key) === 'user' && !caller && method !== 'OPTIONS') {
        const found = at(event, 'requestContext', 'authorizer')
          ? 'its authorizer names no user'
          : 'it has no authorizer';
        const remedy = 'add an authorizer that gives a sub or a principalId, or give key a function';
        warn(report, 'NO_USER', `key is 'user', but a request counts by address because ${found}; ${remedy}.`);
      }
      return {
        limiter,
        key: caller ?? { ip },
        ip,
        cost: cost ? await steps.call('cost', incoming, cost) : guardsCost,
        // A database may give null for a caller who has no plan.
        limit: (limit && (await steps.call('limit', incoming, (input) => limit(input, limiter.name)))) ?? undefined,
      };
    }
    return Promise.all(chosen.map(toTake));
  }

  /** A limiter that another guard has charged for this request and key is charged only what that left over. */
  async function uncharged(take: Take, { charged }: Ledger): Promise<Take[]> {
    const isSame = (other: Take): boolean =>
      other.limiter === take.limiter && JSON.stringify(other.key) === JSON.stringify(take.key);
    const earlier = charged.findLast((other) => other.guard !== steps && isSame(other));
    if (!earlier) return [take];
    if (take.limit !== undefined && take.limit !== earlier.limit) {
      // The request has to fit this limit too, so its first charge is taken back and made again.
      await take.limiter.adjust(take.key, -(earlier.cost ?? 1));
      return [take];
    }
    const cost = (take.cost ?? 1) - (earlier.cost ?? 1);
    return cost <= 0 ? [] : [{ ...take, cost }];
  }

  return async (incoming) => {
    const ledger: Ledger = Reflect.get(incoming.scope, LEDGER) ?? { charged: [], quotas: new Map() };
    Reflect.set(incoming.scope, LEDGER, ledger);
    if (!(await steps.applies(incoming))) return { headers: () => ({}) };

    const takes = await takesFor(incoming);
    try {
      const decision = await takeAll((await Promise.all(takes.map((take) => uncharged(take, ledger)))).flat());
      ledger.charged.push(...takes.map((take) => ({ ...take, guard: steps })));
      for (const quota of decision.quotas) ledger.quotas.set(quota.name, quota);
      const headers = (): Record<string, string> => rateHeaders([...ledger.quotas.values()], !!options.olderHeaders);
      return decision.allowed ? { headers } : { headers, stop: await steps.refuse(incoming, decision, headers()) };
    } catch (error) {
      if (!hasCode(error, 'COST_EXCEEDS_LIMIT', 'INVALID_COST')) throw error;
      return { headers: () => ({}), stop: { problem: problem(400, `Refused: ${error.detail}`, { code: error.code }) } };
    }
  };
}
