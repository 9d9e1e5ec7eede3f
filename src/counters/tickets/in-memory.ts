// What a set of tickets holds while the store is down.
import { without } from '../../base/lists.js';
import type { CounterName } from '../../identity/keys.js';
import type { Change, Item, WriteResult } from '../../store/contract.js';
import { secondAfter } from '../../store/item.js';
import { ticketsIn, withTickets } from '../../store/tickets.js';
import type { Mirror } from '../calls/mirror.js';

/** On a throttled table, a set of failures counts as nearly empty below this share of its capacity. */
const NEARLY_EMPTY_SHARE = 1 / 5;

export interface TicketSetName extends CounterName {
  /** Slots are soon released, so in an outage an instance counts only those that it holds itself. */
  readonly holds: 'failures' | 'slots';
  /** How many tickets fill the set. */
  readonly capacity: number;
  /** It counts the failures of many users. */
  readonly isShared?: boolean;
  /** The set that counts in its place in an outage, unless this one is already locked. */
  readonly outageId?: string;
}

/** The item as last known, with the tickets that this instance gave out from memory, in any earlier outage too. */
export function readInMemory(mirror: Mirror, set: TicketSetName): Item {
  const { item, heardAtMs, ownTickets = [] } = mirror.get(idInMemory(mirror, set));
  // A set that the store showed full, but not locked, had attempts in flight. They may all have succeeded.
  const wasBusy = ticketsIn(item).length >= set.capacity && heardAtMs !== undefined && item.lockedUntilMs === undefined;
  const others = set.holds === 'slots' || wasBusy ? [] : without(ticketsIn(item), ownTickets);
  return withTickets(item, [...others, ...ownTickets]);
}

export function writeInMemory(mirror: Mirror, set: TicketSetName, change: Change): WriteResult {
  const id = idInMemory(mirror, set);
  const result = mirror.apply(id, change, readInMemory(mirror, set));
  if (!result.applied) return result;
  const own = new Set(mirror.get(id).ownTickets);
  if (change.kind === 'reserve' || change.kind === 'restart') own.add(change.ticket);
  mirror.update(id, { ownTickets: ticketsIn(result.item).filter((ticket) => own.has(ticket)) });
  return result;
}

/** Changes the list of tickets that this instance counts as its own. */
export function updateOwnTickets(
  mirror: Mirror,
  set: TicketSetName,
  update: (tickets: readonly string[]) => readonly string[],
): void {
  const id = idInMemory(mirror, set);
  const { ownTickets = [] } = mirror.get(id);
  const updated = update(ownTickets);
  if (ownTickets.length + updated.length > 0) mirror.update(id, { ownTickets: updated });
}

/** Whether the set holds so little that a ticket can be given out without being stored. */
export function isNearlyEmpty(mirror: Mirror, set: TicketSetName, nowMs: number): boolean {
  const ownTickets = mirror.get(idInMemory(mirror, set)).ownTickets?.length ?? 0;
  // No other instance hears of such a ticket, so one is enough, except where many users share the set.
  if (ownTickets > 0 && !set.isShared) return false;
  const { item } = mirror.get(set.id);
  const storedTickets = (item.expiresAtSeconds ?? 0) < secondAfter(nowMs) ? 0 : ticketsIn(item).length;
  return storedTickets + ownTickets < (set.holds === 'slots' ? 1 : set.capacity * NEARLY_EMPTY_SHARE);
}

function idInMemory(mirror: Mirror, { id, outageId }: TicketSetName): string {
  return outageId && mirror.get(id).item.lockedUntilMs === undefined ? outageId : id;
}
