import { without } from '../base/lists.js';
import type { Change, Item, Lock, Refund, Release, Reserve, Restart, Spend, Tidy, Withdraw } from './contract.js';
import { hasReceipt, unitsOf } from './receipts.js';

export const GUESSES_KEPT = 3;

/**
 * What each change means: the item after it, or `undefined` if its condition fails. A store of your own needs
 * only to run this atomically.
 *
 * @example
 * const write = (key, change) => database.transaction(async (table) => {
 *   const before = (await table.get(key)) ?? {};
 *   const after = applyChange(before, change);
 *   if (after) await table.put(key, after);
 *   return { applied: after !== undefined, item: after ?? before };
 * });
 */
export function applyChange(item: Item, change: Change): Item | undefined {
  const isRepeat = 'receipt' in change && change.kind !== 'withdraw' && hasReceipt(item, change.receipt);
  const after = isRepeat ? undefined : apply(item, change);
  if (!after || !('dropReceipts' in change) || change.dropReceipts.length === 0) return after;
  return { ...after, receipts: omit(after.receipts, change.dropReceipts) };
}

function apply(item: Item, change: Change): Item | undefined {
  switch (change.kind) {
    case 'reserve':
      return reserve(item, change);
    case 'restart':
      return restart(item, change);
    case 'lock':
      return lock(item, change);
    case 'release':
      return release(item, change);
    case 'remember': {
      const { signIn, client = item.client, expiresAtSeconds } = change;
      return withReceipt({ ...item, signIn, pastFailures: undefined, client, expiresAtSeconds }, change.receipt);
    }
    case 'noteGuess': {
      const { guesses = [] } = item;
      if (guesses.some((note) => note.startsWith(change.fingerprint))) return undefined;
      return { guesses: [change.note, ...guesses].slice(0, GUESSES_KEPT), expiresAtSeconds: change.expiresAtSeconds };
    }
    case 'spend':
      return spend(item, change);
    case 'refund':
      return refund(item, change);
    case 'withdraw':
      return withdraw(item, change);
    case 'tidy':
      return tidy(item, change);
    case 'revoke': {
      const { atMs, previousMs, expiresAtSeconds } = change;
      if ((item.revokedAtMs ?? 0) >= atMs) return undefined;
      // An instance that is still on format version 2 looks for the time among the counts' names.
      const counts = omit({ ...item.counts, [atMs]: 1 }, [previousMs]);
      return { revokedAtMs: atMs, counts, expiresAtSeconds };
    }
    case 'publish':
      if ((item.version ?? 0) !== change.version - 1) return undefined;
      return { policy: change.policy, version: change.version };
    case 'recordVersion':
      if ((item.version ?? 0) >= change.version) return undefined;
      return { policy: change.policy ?? item.policy, version: change.version };
  }
}

/** Whether a `reserve` finds room, no lock and no expired strike. */
export function hasRoom(item: Item, { capacity, nowSeconds }: Pick<Reserve, 'capacity' | 'nowSeconds'>): boolean {
  const hasExpiredStrikes = item.strikes !== undefined && strikesEndOf(item) <= nowSeconds;
  return ticketsIn(item).length < capacity && item.lockedUntilMs === undefined && !hasExpiredStrikes;
}

/** In epoch seconds. */
export function strikesEndOf({ expiresAtSeconds = 0, strikesEndSeconds = expiresAtSeconds }: Item): number {
  return Math.min(expiresAtSeconds, strikesEndSeconds);
}

export function ticketsIn({ tokens = [] }: Item): readonly string[] {
  return tokens;
}

function reserve(item: Item, change: Reserve): Item | undefined {
  return hasRoom(item, change) ? addTicket(item, ticketsIn(item), change) : undefined;
}

function restart(item: Item, change: Restart): Item | undefined {
  const { expected, kept, strikes, pastFailures } = change;
  if (item.lockedUntilMs !== expected.lockedUntilMs || item.strikes !== expected.strikes) return undefined;
  if (!hasExactly(item, ticketsIn(expected))) return undefined;
  return addTicket({ ...unlocked(item), strikes, pastFailures }, kept, change);
}

function addTicket(item: Item, others: readonly string[], change: Reserve | Restart): Item {
  const { ticket, client = item.client, expiresAtSeconds, strikesEndSeconds } = change;
  const tokens = [...without(others, [ticket]), ticket];
  return withReceipt({ ...item, tokens, client, expiresAtSeconds, strikesEndSeconds }, change.receipt);
}

function lock(item: Item, { tickets, lockedUntilMs, expiresAtSeconds, strikesEndSeconds }: Lock): Item | undefined {
  const hasOtherLock = item.lockedUntilMs !== undefined && item.lockedUntilMs !== lockedUntilMs;
  if (hasOtherLock || !hasExactly(item, tickets)) return undefined;
  return { ...item, lockedUntilMs, lockedTickets: tickets.length, expiresAtSeconds, strikesEndSeconds };
}

function release(item: Item, { ticket, tickets, forgetStrikes, signIn }: Release): Item | undefined {
  if (!ticketsIn(item).includes(ticket)) return undefined;
  const released = { ...unlocked(withoutTickets(item, tickets)), strikes: forgetStrikes ? undefined : item.strikes };
  return signIn ? { ...released, signIn, pastFailures: undefined } : released;
}

function spend(item: Item, change: Spend): Item | undefined {
  const { slice, units, ifAtMost = Number.POSITIVE_INFINITY, expiresAtSeconds } = change;
  const before = item.counts?.[slice];
  if (before !== undefined && before > ifAtMost) return undefined;
  const counts = omit({ ...item.counts, [slice]: (before ?? 0) + units }, change.dropSlices);
  return withReceipt({ ...item, counts, expiresAtSeconds }, change.receipt, units);
}

function refund(item: Item, change: Refund): Item | undefined {
  if ((item.writes ?? 0) > change.untilWrites) return undefined;
  const counts: Record<string, number> = { ...item.counts };
  for (const [slice, units] of Object.entries(change.units)) {
    const left = (counts[slice] ?? 0) - units;
    if (left < 0) return undefined;
    counts[slice] = left;
  }
  return withReceipt({ ...item, counts }, change.receipt);
}

function withdraw(item: Item, { receipt, from, expiresAtSeconds }: Withdraw): Item | undefined {
  const expiring = { ...item, expiresAtSeconds: item.expiresAtSeconds ?? expiresAtSeconds };
  if ('tickets' in from) return withReceipt(withoutTickets(expiring, from.tickets), receipt);
  const before = item.counts?.[from.slice];
  const units = unitsOf(item, receipt) ?? 0;
  // A refund has taken these units already.
  if (before !== undefined && unitsOf(item, receipt) !== undefined && before < units) return undefined;
  return withReceipt({ ...expiring, counts: { ...item.counts, [from.slice]: (before ?? 0) - units } }, receipt, 0);
}

function tidy(item: Item, { dropTickets, dropSlices }: Tidy): Item | undefined {
  if (item.expiresAtSeconds === undefined) return undefined;
  return { ...withoutTickets(item, dropTickets), counts: omit(item.counts, dropSlices) };
}

function withReceipt(item: Item, receipt: string, units?: number): Item {
  const writes = (item.writes ?? 0) + 1;
  return {
    ...item,
    writes,
    receipts: { ...item.receipts, [receipt]: units === undefined ? [writes] : [writes, units] },
  };
}

function withoutTickets(item: Item, tickets: readonly string[]): Item {
  const left = without(ticketsIn(item), tickets);
  // DynamoDB has no empty sets.
  return { ...item, tokens: left.length > 0 ? left : undefined };
}

function unlocked(item: Item): Item {
  return { ...item, lockedUntilMs: undefined, lockedTickets: undefined };
}

function hasExactly(item: Item, tickets: readonly string[]): boolean {
  return ticketsIn(item).length === tickets.length && without(ticketsIn(item), tickets).length === 0;
}

/** Returns undefined if nothing is left. */
function omit<T>(
  record: Readonly<Record<string, T>> | undefined,
  names: readonly (string | number)[],
): Record<string, T> | undefined {
  const unwanted = new Set(names.map(String));
  const kept = Object.entries(record ?? {}).filter(([name]) => !unwanted.has(name));
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}
