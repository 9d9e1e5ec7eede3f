// The lockout's rules, as pure functions of an item and the time.

import { DAY_MS } from '../base/duration.js';
import { applyChange, nonEmpty, without } from '../store/changes.js';
import { type Item, type Lock, type Replace, type Reserve, secondAfter } from '../store/contract.js';
import type { Backlog } from '../store/resilient/mirror.js';
import type { Rule } from './rules.js';

/** API Gateway gives up after 29 s, so an older attempt is not in flight any more. */
const LONGEST_ATTEMPT_MS = 30_000;

export type Verdict =
  | { readonly state: 'open' }
  | { readonly state: 'busy' }
  | { readonly state: 'locked'; readonly untilMs: number }
  | { readonly state: 'revoked' };

export function toToken(nowMs: number, nonce: string): string {
  return [nowMs.toString(36), nonce].join('.');
}

function timeOf(token: string): number {
  return Number.parseInt(token, 36);
}

function newestMs(item: Item): number {
  return Math.max(...(item.tokens ?? []).map(timeOf));
}

export function tokensInWindow(item: Item, rule: Rule, endMs: number): string[] {
  return (item.tokens ?? []).filter((token) => timeOf(token) > endMs - rule.windowMs);
}

/** Measured back from the newest token, not from now: a lock outlasts the window that caused it. */
export function isFull(item: Item, rule: Rule): boolean {
  return tokensInWindow(item, rule, newestMs(item)).length >= rule.maxFailures;
}

function isProgressive(rule: Rule): boolean {
  return rule.lockForMs.length > 1;
}

function lockLengthMs(item: Item, rule: Rule): number {
  return rule.lockForMs[Math.min(item.strikes ?? 0, rule.lockForMs.length - 1)] ?? 0;
}

/** A full set with no lock written is locked all the same: its last holder may have crashed. */
function lockEndMs(item: Item, rule: Rule): number | undefined {
  return item.lockedUntilMs ?? (isFull(item, rule) ? newestMs(item) + lockLengthMs(item, rule) : undefined);
}

// DynamoDB deletes expired items days late, so expiry is decided here and TTL only reclaims space.
export function judge(item: Item, rule: Rule, nowMs: number): Verdict {
  const untilMs = lockEndMs(item, rule);
  if (untilMs === undefined) return { state: 'open' };
  if (nowMs >= untilMs) {
    return (item.strikes ?? 0) + 1 >= (rule.maxLocks ?? Number.POSITIVE_INFINITY)
      ? { state: 'revoked' }
      : { state: 'open' };
  }
  const mayBeInFlight = item.lockedUntilMs === undefined && nowMs - newestMs(item) < LONGEST_ATTEMPT_MS;
  return mayBeInFlight ? { state: 'busy' } : { state: 'locked', untilMs };
}

/** What still counts of an item: a served lock leaves only a strike, and a quiet day leaves nothing. */
export function carryOver(item: Item, rule: Rule, nowMs: number): Item {
  if (judge(item, rule, nowMs).state !== 'open') return item;
  const hasServedLock = lockEndMs(item, rule) !== undefined;
  const remembers = isProgressive(rule) && (item.expiresAtSeconds ?? 0) > secondAfter(nowMs);
  return {
    tokens: hasServedLock ? undefined : nonEmpty(tokensInWindow(item, rule, nowMs)),
    strikes: (remembers && (item.strikes ?? 0) + Number(hasServedLock)) || undefined,
  };
}

// For a progressive rule the item's expiry is also the end of the quiet day.
function expiry(rule: Rule, nowMs: number, lockedUntilMs?: number): number {
  const quietMs = isProgressive(rule) ? DAY_MS : 0;
  const neededUntilMs = lockedUntilMs ? lockedUntilMs + quietMs : nowMs + Math.max(quietMs, ...rule.lockForMs);
  return secondAfter(Math.max(neededUntilMs, nowMs + rule.windowMs));
}

/** The write that adds `token` to an open item. A plain reservation commutes with others, so it is preferred. */
export function reservation(item: Item, rule: Rule, token: string, nowMs: number): Reserve | Replace {
  const expiresAtSeconds = expiry(rule, nowMs);
  const nowSeconds = secondAfter(nowMs);
  const reserve: Reserve = { kind: 'reserve', token, capacity: rule.maxFailures, nowSeconds, expiresAtSeconds };
  if (applyChange(item, reserve)) return reserve;
  const { tokens = [], strikes } = carryOver(item, rule, nowMs);
  return { kind: 'replace', expected: item, item: { tokens: [...tokens, token], strikes, expiresAtSeconds } };
}

/** If a slot has changed hands since `item`, the attempt that took it is the one to decide on a lock. */
export function lock(item: Item, rule: Rule, nowMs: number): Lock {
  const lockedUntilMs = nowMs + lockLengthMs(item, rule);
  const expiresAtSeconds = expiry(rule, nowMs, lockedUntilMs);
  return { kind: 'lock', tokens: item.tokens ?? [], lockedUntilMs, expiresAtSeconds };
}

/** The stored item, plus what one instance counted, locked and refunded while it could not reach the store. */
export function merge(stored: Item, local: Item, { base, released }: Backlog, rule: Rule, nowMs: number): Item {
  const kept = without(stored.tokens, released);
  const wasRefunded = kept.length < (stored.tokens?.length ?? 0);
  const refunded = wasRefunded ? { ...stored, tokens: nonEmpty(kept), lockedUntilMs: undefined } : stored;
  const theirs = carryOver(refunded, rule, nowMs);
  const ours = carryOver(local, rule, nowMs);

  // Only our own news: what we merely heard from the store may have been cleared there since.
  const added = without(without(ours.tokens, base.tokens), theirs.tokens);
  // Only an unlock deletes an item before it expires.
  const wasUnlocked = !stored.expiresAtSeconds && (base.expiresAtSeconds ?? 0) > secondAfter(nowMs);
  const ourLockMs = wasUnlocked || ours.lockedUntilMs === base.lockedUntilMs ? undefined : ours.lockedUntilMs;
  const tokens = nonEmpty([...(theirs.tokens ?? []), ...added]);
  const strikes = local.strikes === base.strikes ? theirs.strikes : ours.strikes;

  const jointLockMs = theirs.lockedUntilMs ?? (added.length > 0 ? lockEndMs({ tokens, strikes }, rule) : undefined);
  const lockedUntilMs = (tokens && Math.max(jointLockMs ?? 0, ourLockMs ?? 0)) || undefined;
  return { tokens, lockedUntilMs, strikes, expiresAtSeconds: expiry(rule, nowMs, lockedUntilMs) };
}
