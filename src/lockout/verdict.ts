// What a counter's item means under a rule, as pure functions of the item and the time.
import { DAY_MS, isWithin } from '../base/duration.js';
import { applyChange, nonEmpty, without } from '../store/changes.js';
import { type Item, type Lock, type Replace, type Reserve, secondAfter } from '../store/contract.js';
import type { Missed } from '../store/resilient/visit.js';
import type { Rule } from './rules.js';
import { timeOf } from './tokens.js';

/** API Gateway gives up after 29 s, so an older attempt is not in flight any more. */
const LONGEST_ATTEMPT_MS = 30_000;

export interface Verdict {
  /** `'revoked'` is a device that has used up its locks. */
  readonly state: 'open' | 'busy' | 'locked' | 'revoked';
  /** The end of the lock. */
  readonly untilMs?: number;
  readonly item: Item;
}

/** The time of the last attempt. A token from a clock that runs far ahead must not push the others out of view. */
function newestMs({ tokens = [] }: Item, nowMs: number): number {
  const times = tokens.map(timeOf);
  const plausible = times.filter((ms) => ms < nowMs + LONGEST_ATTEMPT_MS);
  return Math.max(...(plausible.length > 0 ? plausible : times));
}

export function tokensInWindow(item: Item, rule: Rule, endMs: number): string[] {
  return (item.tokens ?? []).filter((token) => timeOf(token) > endMs - rule.windowMs);
}

/** The window is measured back from the last attempt and not from now, because a lock can outlast it. */
export function isFull(item: Item, rule: Rule, nowMs: number): boolean {
  if ((item.tokens?.length ?? 0) < rule.maxFailures) return false;
  return tokensInWindow(item, rule, newestMs(item, nowMs)).length >= rule.maxFailures;
}

function isProgressive(rule: Rule): boolean {
  return rule.lockForMs.length > 1;
}

function lockLengthMs(item: Item, rule: Rule): number {
  return rule.lockForMs[Math.min(item.strikes ?? 0, rule.lockForMs.length - 1)] ?? 0;
}

/** A full counter with no lock written is locked all the same: the last attempt may have crashed. */
function lockEndMs(item: Item, rule: Rule, nowMs: number): number | undefined {
  if (item.lockedUntilMs !== undefined || !isFull(item, rule, nowMs)) return item.lockedUntilMs;
  return newestMs(item, nowMs) + lockLengthMs(item, rule);
}

// DynamoDB deletes expired items days late, so expiry is decided here and TTL only reclaims space.
export function judge(item: Item, rule: Rule, nowMs: number): Verdict {
  const untilMs = lockEndMs(item, rule, nowMs);
  if (untilMs === undefined) return { state: 'open', item };
  if (nowMs >= untilMs) return { state: (item.strikes ?? 0) + 1 >= rule.maxLocks ? 'revoked' : 'open', item };
  const mayBeInFlight = item.lockedUntilMs === undefined && isWithin(LONGEST_ATTEMPT_MS, newestMs(item, nowMs), nowMs);
  return mayBeInFlight ? { state: 'busy', item } : { state: 'locked', untilMs, item };
}

/** What still counts of an item: a served lock leaves only a strike, and a quiet day leaves nothing. */
export function carryOver(item: Item, rule: Rule, nowMs: number): Item {
  if (judge(item, rule, nowMs).state !== 'open') return item;
  const servedAtMs = lockEndMs(item, rule, nowMs);
  const remembers = isProgressive(rule) && (item.expiresAtSeconds ?? 0) > secondAfter(nowMs);
  return {
    // A lock that a slow clock wrote can end before some of its own failures, and does not pay for those.
    tokens: nonEmpty(tokensInWindow(item, rule, nowMs).filter((token) => timeOf(token) >= (servedAtMs ?? 0))),
    strikes: (remembers && (item.strikes ?? 0) + Number(servedAtMs !== undefined)) || undefined,
  };
}

// For a progressive rule the item's expiry is also the end of the quiet day.
function expiry(rule: Rule, nowMs: number, lockedUntilMs?: number): number {
  const quietMs = isProgressive(rule) ? DAY_MS : 0;
  const neededUntilMs = lockedUntilMs ? lockedUntilMs + quietMs : nowMs + Math.max(quietMs, ...rule.lockForMs);
  return secondAfter(Math.max(neededUntilMs, nowMs + rule.windowMs));
}

/** The write that adds `token` to an open item. `reserve` is preferred, because it cannot lose a race. */
export function reservation(item: Item, rule: Rule, token: string, nowMs: number): Reserve | Replace {
  const expiresAtSeconds = expiry(rule, nowMs);
  const nowSeconds = secondAfter(nowMs);
  const reserve: Reserve = { kind: 'reserve', token, capacity: rule.maxFailures, nowSeconds, expiresAtSeconds };
  if (applyChange(item, reserve)) return reserve;
  const { tokens = [], strikes } = carryOver(item, rule, nowMs);
  return { kind: 'replace', expected: item, item: { tokens: [...tokens, token], strikes, expiresAtSeconds } };
}

/** It applies only if the tokens are still these. Otherwise a later attempt is the one to decide on a lock. */
export function lock(item: Item, rule: Rule, nowMs: number): Lock {
  const lockedUntilMs = nowMs + lockLengthMs(item, rule);
  const expiresAtSeconds = expiry(rule, nowMs, lockedUntilMs);
  return { kind: 'lock', tokens: item.tokens ?? [], lockedUntilMs, expiresAtSeconds };
}

/** The stored item with the failures and strikes of an outage added, and the lock that they amount to. */
export function withMissed(stored: Item, missed: Missed, rule: Rule, nowMs: number): Item {
  const { state } = judge(stored, rule, nowMs);
  if (state === 'revoked' || (state === 'locked' && stored.lockedUntilMs !== undefined)) return stored;
  // Failures from before the end of a served lock have been paid for.
  const servedAtMs = state === 'open' ? lockEndMs(stored, rule, nowMs) : undefined;
  const kept = servedAtMs === undefined ? (stored.tokens ?? []) : [];
  const added = without(missed.tokens, stored.tokens).filter((token) => timeOf(token) >= (servedAtMs ?? 0));
  const { strikes: storedStrikes = 0 } = carryOver(stored, rule, nowMs);
  const strikes = missed.strikes === 0 ? undefined : Math.max(storedStrikes, missed.strikes ?? 0) || undefined;
  const tokens = nonEmpty([...kept, ...added]);
  const lockedUntilMs = lockEndMs({ tokens, strikes }, rule, nowMs);
  return { tokens, strikes, lockedUntilMs, expiresAtSeconds: expiry(rule, nowMs, lockedUntilMs) };
}
