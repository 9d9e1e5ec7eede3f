// A request is charged once for each counter, however many guards or readings of its path lead there.
import type { Take } from '../rate/take-all.js';
import type { Charged, MeteredTake } from './shared-state.js';

/** Where two readings of a path lead to one counter, only the higher cost is charged. */
export function highestCosts(takes: readonly MeteredTake[]): MeteredTake[] {
  const byCost = takes.toSorted((a, b) => costOf(b) - costOf(a));
  return takes.filter((take) => take === byCost.find((other) => isSameCounter(other, take)));
}

export interface Owed {
  readonly takes: readonly MeteredTake[];
  /** Charges of outer guards that `takes` makes again, so they have to be given back first. */
  readonly replaced: readonly Charged[];
}

/** What `guard` still has to take, given what the outer guards have charged. It may be one of those itself. */
export function stillOwed(wanted: readonly MeteredTake[], byOuterGuards: readonly Charged[], guard: object): Owed {
  const takes: MeteredTake[] = [];
  const replaced: Charged[] = [];
  for (const take of wanted) {
    const outer = byOuterGuards.findLast((charged) => isSameCounter(charged.take, take));
    if (!outer) {
      takes.push(take);
    } else if (outer.guard === guard ? costOf(take) > costOf(outer.take) : asksForMore(take, outer.take)) {
      takes.push(onTermsOfBoth(take, outer.take));
      replaced.push(outer);
    }
  }
  return { takes, replaced };
}

function asksForMore(inner: MeteredTake, outer: MeteredTake): boolean {
  const hasOwnLimit = inner.limit !== undefined && inner.limit !== outer.limit;
  const hasOwnEnd = inner.resetsAt !== undefined && Number(inner.resetsAt) !== Number(outer.resetsAt);
  return costOf(inner) > costOf(outer) || hasOwnLimit || hasOwnEnd || inner.finalCost !== undefined;
}

/** The higher cost, and whatever else the inner guard gives. */
function onTermsOfBoth(inner: MeteredTake, outer: MeteredTake): MeteredTake {
  const given = Object.fromEntries(Object.entries(inner).filter(([, value]) => value !== undefined));
  const both = { ...outer, ...given };
  // A concurrency limiter's take has no cost.
  if (!('cost' in inner)) return both;
  return { ...both, cost: costOf(inner) > costOf(outer) ? inner.cost : outer.cost };
}

function costOf({ cost }: Take): number {
  return cost ?? 1;
}

function isSameCounter(one: Take, other: Take): boolean {
  return one.limiter === other.limiter && JSON.stringify(one.key) === JSON.stringify(other.key);
}
