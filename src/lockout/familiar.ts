// An address is familiar to an account that has lately signed in from it. The pair's counter records that sign-in
// as `<time in base 36>.<generation in base 36>[~<spelling>]`, so reserving there also tells whether it is familiar.
import { DAY_MS } from '../base/duration.js';
import { without } from '../base/lists.js';
import { spellingOf, timeOf } from '../counters/tickets/ticket.js';
import type { Item } from '../store/contract.js';
import { ticketsIn } from '../store/tickets.js';

export const FAMILIAR_FOR_MS = 30 * DAY_MS;

/** After this many failures without a success, the address is a stranger again. */
const MAX_FAILURES = 10;

/** The record of a success. Its generation is the last revocation before it, and a later one makes it void. */
export function signInRecord(ticket: string, revokedAtMs: number): string {
  const record = `${timeOf(ticket).toString(36)}.${revokedAtMs.toString(36)}`;
  const spelling = spellingOf(ticket);
  return spelling ? `${record}~${spelling}` : record;
}

export function generationOf({ signIn = '' }: Item): number {
  return Number.parseInt(signIn.split('.')[1] ?? '0', 36);
}

/** The failures since the recorded sign-in: those that have left the item, and those among `tickets`. */
export function failuresSinceSignIn({ signIn, pastFailures = 0 }: Item, tickets: readonly string[]): number {
  return signIn ? pastFailures + tickets.filter((ticket) => timeOf(ticket) >= timeOf(signIn)).length : 0;
}

export function isFamiliar(item: Item, revokedAtMs: number, nowMs: number): boolean {
  if (!item.signIn || nowMs >= timeOf(item.signIn) + FAMILIAR_FOR_MS) return false;
  return generationOf(item) >= revokedAtMs && !hasUsedUpFamiliarity(item);
}

/** Whether the failures in the item are enough to make its address a stranger again. */
export function hasUsedUpFamiliarity(item: Item): boolean {
  return failuresSinceSignIn(item, ticketsIn(item)) >= MAX_FAILURES;
}

/** `isFamiliar` for the attempt that has `ticket`. Another spelling of the name may be another account. */
export function isFamiliarTo(ticket: string, item: Item, revokedAtMs: number): boolean {
  const before = { ...item, tokens: without(ticketsIn(item), [ticket]) };
  return spellingOf(item.signIn ?? '') === spellingOf(ticket) && isFamiliar(before, revokedAtMs, timeOf(ticket));
}
