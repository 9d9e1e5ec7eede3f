// The rate limit guard after the handler, for any front end.
import { hasCode } from '../base/errors.js';
import type { Report } from '../base/events.js';
import { warn } from '../base/reporter.js';
import type { Admitted } from './guard.js';
import type { Reply } from './outcome.js';
import { rateHeaders } from './rate-headers.js';
import type { Charged, SharedState } from './shared-state.js';

/** `charged` is what this guard itself has taken. */
export function admittedTakes(
  charged: readonly Charged[],
  shared: SharedState,
  withOlderHeaders: boolean,
  report: Report,
): Admitted {
  const hasFinalCost = charged.some(({ take }) => take.finalCost);
  let finished: Promise<unknown> | undefined;
  return {
    finishesAt: hasFinalCost || charged.some(({ part }) => part.release) ? 'end' : undefined,
    readsBody: hasFinalCost,
    async finish(reply) {
      // The releases go first, because after a time-out only a moment is left.
      finished ??= Promise.all([releaseAll(charged), ...charged.map((one) => settle(one, reply, shared, report))]);
      await finished;
      return undefined;
    },
    headers: () => rateHeaders([...shared.quotas.values()], withOlderHeaders),
  };
}

async function releaseAll(charged: readonly Charged[]): Promise<void> {
  await Promise.all(charged.map(({ part }) => part.release?.()));
}

/** A fraction of a unit costs a whole one. Anything else is left for the limiter to accept or refuse. */
export function roundedUp<Cost>(cost: Cost): Cost | number {
  return typeof cost === 'number' && cost > 0 ? Math.ceil(cost) : cost;
}

async function settle({ take, part }: Charged, reply: Reply, shared: SharedState, report: Report): Promise<void> {
  // A guard further in may have made this charge again, as its own.
  if (!take.finalCost || !part.settle || !shared.charged.some((other) => other.part === part)) return;
  // An error in it has been reported.
  const cost = await take.finalCost(reply).catch(() => undefined);
  // A hang-up is never free, or a client could read a whole answer and leave before its end.
  if (cost === undefined || cost === null || (cost === 0 && reply.aborted)) return;
  try {
    const status = await part.settle(roundedUp(cost));
    if (shared.quotas.has(part.name)) shared.quotas.set(part.name, { name: part.name, ...status });
  } catch (error) {
    if (!hasCode(error, 'INVALID_COST')) throw error;
    const gave = typeof cost === 'number' ? 'a number out of range' : `a ${typeof cost}`;
    const remedy = 'return a number of at least 0, or undefined';
    warn(report, 'BAD_CALLBACK_RESULT', `finalCost gave ${gave}, so the estimate stands; ${remedy}.`);
  }
}
