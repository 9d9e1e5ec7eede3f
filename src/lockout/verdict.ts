// What a counter's item means under a rule, as pure functions of the item and the time.
import { DAY_MS, isWithin } from '../base/duration.js';
import { without } from '../base/lists.js';
import { timeOf } from '../counters/tickets/ticket.js';
import { type Item, secondAfter } from '../store/item.js';
import { newReceipt, type Planned } from '../store/receipts.js';
import {
  hasRoom,
  type Lifetime,
  type Lock,
  type Remember,
  type Reserve,
  type Restart,
  strikesEndOf,
  ticketsIn,
} from '../store/tickets.js';
import { FAMILIAR_FOR_MS, failuresSinceSignIn } from './familiar.js';
import type { Rule } from './rules.js';

/** API Gateway gives up after 29 s, so an older attempt is not in flight any more. */
const LONGEST_ATTEMPT_MS = 30_000;

export interface Verdict {
  /** `'revoked'` is a device that has used up its locks. */
  readonly state: 'open' | 'busy' | 'locked' | 'revoked';
  /** The end of the lock. */
  readonly untilMs?: number;
}

/** What counts against a client. */
export interface Tally {
  readonly tickets: readonly string[];
  readonly strikes: number;
}

/** The time of the last attempt. A ticket from a clock that runs far ahead must not push the others out of view. */
function newestMs(item: Item, nowMs: number): number {
  const times = ticketsIn(item).map(timeOf);
  const plausible = times.filter((ms) => ms < nowMs + LONGEST_ATTEMPT_MS);
  return Math.max(...(plausible.length > 0 ? plausible : times));
}

export function ticketsInWindow(item: Item, rule: Rule, endMs: number): string[] {
  return ticketsIn(item).filter((ticket) => timeOf(ticket) > endMs - rule.windowMs);
}

/** The window is measured back from the last attempt and not from now, because a lock can outlast it. */
export function isFull(item: Item, rule: Rule, nowMs: number): boolean {
  if (ticketsIn(item).length < rule.maxFailures) return false;
  return ticketsInWindow(item, rule, newestMs(item, nowMs)).length >= rule.maxFailures;
}

/** Whether the counter stays closed for good after its current lock, or its next one. */
export function isOnLastStrike(item: Item, rule: Rule): boolean {
  return (item.strikes ?? 0) + 1 >= rule.maxLocks;
}

function isProgressive(rule: Rule): boolean {
  return rule.lockForMs.length > 1;
}

function lockLengthMs(item: Item, rule: Rule): number {
  return rule.lockForMs[Math.min(item.strikes ?? 0, rule.lockForMs.length - 1)] ?? 0;
}

/** The end of the lock that was written, unless a ticket that it counted has been withdrawn since. */
export function writtenLockEndMs(item: Item): number | undefined {
  return ticketsIn(item).length >= (item.lockedTickets ?? 0) ? item.lockedUntilMs : undefined;
}

/** A full counter with no lock written is locked all the same: the last attempt may have crashed. */
function lockEndMs(item: Item, rule: Rule, nowMs: number): number | undefined {
  const writtenMs = writtenLockEndMs(item);
  if (writtenMs !== undefined) return capped(writtenMs, rule);
  return isFull(item, rule, nowMs) ? capped(newestMs(item, nowMs) + lockLengthMs(item, rule), rule) : undefined;
}

function capped(endMs: number, { locksEndByMs = endMs }: Rule): number {
  return Math.min(endMs, locksEndByMs);
}

// DynamoDB deletes expired items days late, so expiry is decided here and TTL only reclaims space.
export function judge(item: Item, rule: Rule, nowMs: number): Verdict {
  const untilMs = lockEndMs(item, rule, nowMs);
  if (untilMs === undefined) return { state: 'open' };
  if (nowMs >= untilMs) {
    const locksServed = (item.strikes ?? 0) + 1;
    return { state: locksServed >= rule.maxLocks ? 'revoked' : 'open' };
  }
  const isLockWritten = writtenLockEndMs(item) !== undefined;
  const mayBeInFlight = !isLockWritten && isWithin(LONGEST_ATTEMPT_MS, newestMs(item, nowMs), nowMs);
  return mayBeInFlight ? { state: 'busy' } : { state: 'locked', untilMs };
}

/** What still counts of an item: a served lock leaves only a strike, and a quiet day leaves nothing. */
export function tally(item: Item, rule: Rule, nowMs: number): Tally {
  const { strikes = 0 } = item;
  if (judge(item, rule, nowMs).state !== 'open') return { tickets: ticketsIn(item), strikes };
  const servedAtMs = lockEndMs(item, rule, nowMs);
  // With clock skew, keep the failures that are dated after the lock's end.
  const tickets = ticketsInWindow(item, rule, nowMs).filter((ticket) => timeOf(ticket) >= (servedAtMs ?? 0));
  const remembersStrikes = isProgressive(rule) && strikesEndSeconds(item, rule) > secondAfter(nowMs);
  if (!remembersStrikes) return { tickets, strikes: 0 };
  return { tickets, strikes: servedAtMs === undefined ? strikes : strikes + 1 };
}

/** How long after an attempt its counter may still be needed. For a progressive rule that is at least a quiet day. */
function memoryMs(rule: Rule): number {
  return Math.max(isProgressive(rule) ? DAY_MS : 0, rule.windowMs, ...rule.lockForMs);
}

/**
 * Strikes last until a quiet day after the last lock. A failure that still stands begins that day again, and a sign-in
 * does not. A whole site is never a day without a failure, so there only the lock counts.
 */
function strikesEndSeconds(item: Item, rule: Rule): number {
  const failuresMs = rule.by === 'site' ? [] : ticketsIn(item).map(timeOf);
  const afterFailures = Math.min(secondAfter(Math.max(0, ...failuresMs) + memoryMs(rule)), item.expiresAtSeconds ?? 0);
  return Math.max(strikesEndOf(item), afterFailures);
}

function lifetime(rule: Rule, nowMs: number, lockedUntilMs?: number): Lifetime {
  const quietMs = isProgressive(rule) ? DAY_MS : 0;
  const neededUntilMs = lockedUntilMs
    ? Math.max(lockedUntilMs + quietMs, nowMs + rule.windowMs)
    : nowMs + memoryMs(rule);
  const endSeconds = secondAfter(neededUntilMs);
  // Any write may be the last, and must not let the item expire while its address is familiar.
  const expiresAtSeconds = Math.max(endSeconds, rule.remembersSignIns ? secondAfter(nowMs + FAMILIAR_FOR_MS) : 0);
  return isProgressive(rule) ? { expiresAtSeconds, strikesEndSeconds: endSeconds } : { expiresAtSeconds };
}

/** The write that adds a ticket to an open item. `reserve` is preferred, because it cannot lose a race. */
export function reserving(
  item: Item,
  rule: Rule,
  ticket: string,
  client: string | undefined,
): Planned<Reserve | Restart> {
  const nowMs = timeOf(ticket);
  const room = { capacity: rule.maxFailures, nowSeconds: secondAfter(nowMs) };
  if (hasRoom(item, room)) return { kind: 'reserve', ticket, client, ...room, ...lifetime(rule, nowMs) };
  const { tickets, strikes } = tally(item, rule, nowMs);
  return {
    kind: 'restart',
    ticket,
    client,
    ...lifetime(rule, nowMs),
    expected: { tokens: item.tokens, lockedUntilMs: item.lockedUntilMs, strikes: item.strikes },
    kept: tickets,
    strikes: strikes || undefined,
    strikesEndSeconds: strikes ? strikesEndSeconds(item, rule) : undefined,
    pastFailures: failuresSinceSignIn(item, without(ticketsIn(item), tickets)) || undefined,
  };
}

/** The write that locks a full item. If the tickets have changed meanwhile, a later attempt decides on the lock. */
export function locking(item: Item, rule: Rule, nowMs: number): Lock {
  const lockedUntilMs = capped(nowMs + lockLengthMs(item, rule), rule);
  return { kind: 'lock', tickets: ticketsIn(item), lockedUntilMs, ...lifetime(rule, nowMs, lockedUntilMs) };
}

/** The write that records a success in a counter where the attempt has no ticket. */
export function remembering(rule: Rule, signIn: string, client: string | undefined, nowMs: number): Remember {
  const { expiresAtSeconds } = lifetime(rule, nowMs, nowMs + Math.max(...rule.lockForMs));
  return { kind: 'remember', signIn, client, receipt: newReceipt(), dropReceipts: [], expiresAtSeconds };
}
