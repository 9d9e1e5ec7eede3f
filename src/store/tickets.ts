// The changes to a set of tickets. Each function gives the item afterwards, or undefined if its condition fails.
import { without } from '../base/lists.js';
import { changed, type Expiring, type Item } from './item.js';
import { type DropsReceipts, hasReceipt, type LeavesReceipt, withoutReceipts, withReceipt } from './receipts.js';

export interface Lifetime extends Expiring {
  readonly strikesEndSeconds?: number;
}

/** Adds a ticket if there is room, no lock and no expired strike. It never moves the end of the strikes. */
export interface Reserve extends LeavesReceipt, Lifetime {
  readonly kind: 'reserve';
  readonly ticket: string;
  readonly capacity: number;
  readonly client?: string;
  readonly nowSeconds: number;
}

/** Adds a ticket and drops what no longer counts, if the tickets, the lock and the strikes are still as expected. */
export interface Restart extends LeavesReceipt, Lifetime {
  readonly kind: 'restart';
  readonly ticket: string;
  readonly expected: Pick<Item, 'tokens' | 'lockedUntilMs' | 'strikes'>;
  /** The tickets that stay. */
  readonly kept: readonly string[];
  readonly strikes?: number;
  readonly pastFailures?: number;
  readonly client?: string;
}

/** Sets the lock's end if the tickets are still exactly these, and there is no lock yet. */
export interface Lock extends Lifetime {
  readonly kind: 'lock';
  readonly tickets: readonly string[];
  readonly lockedUntilMs: number;
}

/** Removes `tickets`, and the lock that they helped to cause, if `ticket` is there. */
export interface Release extends DropsReceipts {
  readonly kind: 'release';
  readonly ticket: string;
  readonly tickets: readonly string[];
  readonly forgetStrikes: boolean;
  /** A success to record, in place of the last one and the failures since. */
  readonly signIn?: string;
}

/** Records a success that holds no ticket in this set. */
export interface Remember extends LeavesReceipt, Expiring {
  readonly kind: 'remember';
  readonly signIn: string;
  readonly client?: string;
}

/** Takes one off the failures since the last sign-in, if `ticket` is there. The ticket stays. */
export interface Excuse extends LeavesReceipt {
  readonly kind: 'excuse';
  readonly ticket: string;
}

/** Removes tickets, and leaves the receipt of their reservation. If the reservation arrives later, it does not apply. */
export interface WithdrawTickets extends LeavesReceipt, Expiring {
  readonly kind: 'withdrawTickets';
  readonly tickets: readonly string[];
}

/** Drops old tickets and receipts from an item that exists. */
export interface TidyTickets extends DropsReceipts {
  readonly kind: 'tidyTickets';
  readonly dropTickets: readonly string[];
}

export type TicketChange = Reserve | Restart | Lock | Release | Remember | Excuse | WithdrawTickets | TidyTickets;

export function ticketsIn({ tokens = [] }: Item): readonly string[] {
  return tokens;
}

/** In epoch seconds. */
export function strikesEndOf({ expiresAtSeconds = 0, strikesEndSeconds = expiresAtSeconds }: Item): number {
  return Math.min(expiresAtSeconds, strikesEndSeconds);
}

/** Whether a `reserve` finds room, no lock and no expired strike. */
export function hasRoom(item: Item, { capacity, nowSeconds }: Pick<Reserve, 'capacity' | 'nowSeconds'>): boolean {
  const hasExpiredStrikes = item.strikes !== undefined && strikesEndOf(item) <= nowSeconds;
  return ticketsIn(item).length < capacity && item.lockedUntilMs === undefined && !hasExpiredStrikes;
}

export function reserve(item: Item, change: Reserve): Item | undefined {
  const { strikesEndSeconds = change.strikesEndSeconds } = item;
  return hasRoom(item, change) ? addTicket(changed(item, { strikesEndSeconds }), ticketsIn(item), change) : undefined;
}

export function restart(item: Item, change: Restart): Item | undefined {
  const { expected, kept, strikes, strikesEndSeconds, pastFailures } = change;
  if (item.lockedUntilMs !== expected.lockedUntilMs || item.strikes !== expected.strikes) return undefined;
  if (!hasExactly(item, ticketsIn(expected))) return undefined;
  return addTicket({ ...unlocked(item), strikes, strikesEndSeconds, pastFailures }, kept, change);
}

export function lock(item: Item, change: Lock): Item | undefined {
  const { tickets, lockedUntilMs, expiresAtSeconds, strikesEndSeconds } = change;
  if (item.lockedUntilMs !== undefined || !hasExactly(item, tickets)) return undefined;
  return { ...item, lockedUntilMs, lockedTickets: tickets.length, expiresAtSeconds, strikesEndSeconds };
}

export function release(item: Item, change: Release): Item | undefined {
  const { ticket, tickets, forgetStrikes, signIn } = change;
  if (!ticketsIn(item).includes(ticket)) return undefined;
  const strikes = forgetStrikes ? undefined : item.strikes;
  const released = changed(unlocked(withoutTickets(item, tickets)), { strikes });
  return withoutReceipts(signIn ? changed(released, { signIn, pastFailures: undefined }) : released, change);
}

export function remember(item: Item, change: Remember): Item | undefined {
  const { signIn, client = item.client, expiresAtSeconds } = change;
  if (hasReceipt(item, change.receipt)) return undefined;
  return withReceipt({ ...item, signIn, pastFailures: undefined, client, expiresAtSeconds }, change);
}

export function excuse(item: Item, change: Excuse): Item | undefined {
  if (hasReceipt(item, change.receipt) || !ticketsIn(item).includes(change.ticket)) return undefined;
  return withReceipt({ ...item, pastFailures: (item.pastFailures ?? 0) - 1 }, change);
}

export function withdrawTickets(item: Item, change: WithdrawTickets): Item {
  const { expiresAtSeconds = change.expiresAtSeconds } = item;
  return withReceipt({ ...withoutTickets(item, change.tickets), expiresAtSeconds }, change);
}

export function tidyTickets(item: Item, change: TidyTickets): Item | undefined {
  if (item.expiresAtSeconds === undefined) return undefined;
  return withoutReceipts(withoutTickets(item, change.dropTickets), change);
}

export function withTickets(item: Item, tickets: readonly string[]): Item {
  // DynamoDB has no empty sets.
  return { ...item, tokens: tickets.length > 0 ? tickets : undefined };
}

function addTicket(item: Item, others: readonly string[], change: Reserve | Restart): Item | undefined {
  const { ticket, client = item.client, expiresAtSeconds } = change;
  if (hasReceipt(item, change.receipt)) return undefined;
  const tokens = [...others.filter((other) => other !== ticket), ticket];
  return withReceipt(changed(item, { tokens, client, expiresAtSeconds }), change);
}

function withoutTickets(item: Item, tickets: readonly string[]): Item {
  return withTickets(item, without(ticketsIn(item), tickets));
}

function unlocked(item: Item): Item {
  return changed(item, { lockedUntilMs: undefined, lockedTickets: undefined });
}

function hasExactly(item: Item, tickets: readonly string[]): boolean {
  return ticketsIn(item).length === tickets.length && without(ticketsIn(item), tickets).length === 0;
}
