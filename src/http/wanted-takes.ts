// Asks a rate limit guard's callbacks what one request has to take.
import type { Report } from '../base/events.js';
import { warn } from '../base/reporter.js';
import type { PlanOptions } from '../rate/pending-take.js';
import { isBadRead, runCallback } from './callbacks.js';
import { type CallerKey, toCaller } from './caller.js';
import { highestCosts } from './counting-once.js';
import type { Incoming } from './incoming.js';
import { type LimitTable, type Metered, type Metering, uses } from './limit-table.js';
import { roundedUp } from './rate-finish.js';
import type { ClientRequest } from './request.js';
import type { MeteredTake } from './shared-state.js';

/** `ofGuard` has the guard's own options, which a limiter in the table may replace with its own. */
export async function wantedTakes<Input>(
  incoming: Incoming<Input>,
  ip: string | undefined,
  table: LimitTable<Input>,
  ofGuard: Metering<Input>,
  report: Report,
): Promise<MeteredTake[]> {
  const { request } = incoming;
  const run = <T>(name: string, callback: (input: Input) => T): Promise<Awaited<T>> =>
    runCallback(name, callback, incoming, report);

  async function callerOf(key: CallerKey<Input>): Promise<string | undefined> {
    if (typeof key !== 'function') return key === 'ip' ? undefined : request.callers[key];
    const id: unknown = await run('key', key).catch((error: unknown) => {
      if (!isBadRead(error)) throw error;
    });
    if (typeof id === 'function' || typeof id === 'symbol') {
      warn(
        report,
        'BAD_CALLBACK_RESULT',
        `key gave a ${typeof id}, so the address counts; return a string or a number.`,
      );
    }
    return toCaller(id);
  }

  /** A database may give null for a caller who has no plan. */
  async function planOf({
    limiter,
    limit = ofGuard.limit,
    resetsAt = ofGuard.resetsAt,
  }: Metered<Input>): Promise<PlanOptions> {
    const ownLimit = limit && (await run('limit', (input) => limit(input, limiter.name)));
    if (!resetsAt || !uses(limiter, 'resetsAt')) return { limit: ownLimit ?? undefined };
    const ownEnd = await run('resetsAt', (input) => resetsAt(input, limiter.name));
    return { limit: ownLimit ?? undefined, resetsAt: ownEnd ?? undefined };
  }

  const guardsCaller = await callerOf(ofGuard.key ?? 'ip');
  const chosen = table.choose({ method: request.method, paths: request.paths, caller: guardsCaller, ip });
  const guardsCost = ofGuard.cost && (await run('cost', ofGuard.cost));

  async function toTake(metered: Metered<Input>): Promise<MeteredTake> {
    const { limiter, key, cost, finalCost = ofGuard.finalCost } = metered;
    const caller = key ? await callerOf(key) : guardsCaller;
    if ((key ?? ofGuard.key) === 'user' && !caller) warnOfNoUser(request, report);
    const take = { limiter, key: caller ?? { ip }, ip, ...(await planOf(metered)) };
    if (!uses(limiter, 'cost')) return take;
    return {
      cost: roundedUp(cost ? await run('cost', cost) : guardsCost),
      finalCost: finalCost && ((reply) => run('finalCost', (input) => finalCost(reply, input))),
      ...take,
    };
  }
  return highestCosts(await Promise.all(chosen.map(toTake)));
}

function warnOfNoUser({ method, callers }: ClientRequest, report: Report): void {
  // A preflight has no authorizer even on a route that does.
  if (method === 'OPTIONS') return;
  const found = callers.hasAuthorizer ? 'its authorizer names no user' : 'it has no authorizer';
  const remedy = 'add an authorizer that gives a sub or a principalId, or give key a function';
  warn(report, 'NO_USER', `key is 'user', but a request counts by address because ${found}; ${remedy}.`);
}
