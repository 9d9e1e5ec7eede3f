// One attempt's steps on one counter: reserve a place, then keep it as a failure or give it back.
import { LimiterError } from '../base/errors.js';
import type { CounterName } from '../identity/keys.js';
import { haveSameFailures, releasing, without } from '../store/changes.js';
import { type Item, MAX_ROUNDS } from '../store/contract.js';
import type { Counter, Missed, StoredItem, Visit } from '../store/resilient/visit.js';
import { markedAtMs } from './marks.js';
import type { Rule } from './rules.js';
import { spellingOf, timeOf } from './tokens.js';
import { isFull, judge, lock, reservation, tokensInWindow, type Verdict, withMissed } from './verdict.js';

/** Tokens that have left the window are removed once there are this many, which keeps an item small. */
const MAX_STALE_TOKENS = 16;

export interface RuleCounter extends Counter {
  readonly rule: Rule;
  /** This attempt's token. */
  readonly token: string;
}

export interface Settled {
  readonly failuresLeft: number;
  /** Present if the counter is now locked. */
  readonly lockedUntilMs?: number;
  /** The rule's name, if this attempt wrote that lock. */
  readonly lockedBy?: string;
}

export async function look(visit: Visit, counter: RuleCounter, nowMs: number): Promise<Verdict> {
  return judge(await visit.read(counter), counter.rule, nowMs);
}

/** `'open'` means that the token is in the item. Usually that takes one write, made without looking first. */
export async function reserve(visit: Visit, counter: RuleCounter, nowMs: number): Promise<Verdict> {
  const { rule, token } = counter;
  // A write that fails is billed as a write, so a lock that is probably still there is checked with a read.
  const { state } = judge(visit.known(counter), rule, nowMs);
  let item = state === 'locked' || state === 'revoked' ? (visit.recent(counter) ?? (await visit.read(counter))) : {};
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const verdict = judge(item, rule, nowMs);
    if (verdict.state !== 'open') return verdict;
    ({ item } = await visit.write(counter, reservation(item, rule, token, nowMs)));
    // Not `applied`: when the SDK resends a write, its condition can fail on its own first copy.
    if (item.tokens?.includes(token)) return { state: 'open', item };
  }
  return { state: 'busy', item };
}

/** The token is already stored, so only the failure that fills the counter has a lock to write. */
export async function keep(visit: Visit, counter: RuleCounter, item: Item, nowMs: number): Promise<Settled> {
  const { rule } = counter;
  if (isFull(item, rule, nowMs)) {
    const { applied, item: after } = await visit.write(counter, lock(item, rule, nowMs));
    const { lockedUntilMs = 0 } = after;
    if (lockedUntilMs > nowMs) return { failuresLeft: 0, lockedUntilMs, lockedBy: applied ? rule.name : undefined };
    return { failuresLeft: rule.maxFailures - tokensInWindow(after, rule, nowMs).length };
  }
  const live = tokensInWindow(item, rule, nowMs);
  const stale = without(item.tokens, live);
  if (stale[0] && stale.length >= MAX_STALE_TOKENS) await visit.write(counter, releasing(stale[0], stale));
  return { failuresLeft: rule.maxFailures - live.length };
}

/**
 * Takes the token out. A success may also clear the failures in `item`, but not a guess made since then, nor one
 * under another spelling of the name, which may be another account.
 */
export async function release(
  visit: Visit,
  counter: RuleCounter,
  item: Item,
  nowMs: number,
  isSuccess: boolean,
): Promise<Settled> {
  const { rule, token } = counter;
  const [clears, spelling] = [isSuccess && rule.clearOnSuccess, spellingOf(token)];
  const tokens = (item.tokens ?? []).filter((one) => (clears ? spellingOf(one) === spelling : one === token));
  const forgetStrikes = clears && !spelling && tokens.length === item.tokens?.length;
  const named = tokens.includes(token) ? token : tokens[0];
  if (named) await visit.write(counter, releasing(named, tokens, forgetStrikes));
  return { failuresLeft: rule.maxFailures - without(tokensInWindow(item, rule, nowMs), tokens).length };
}

/** Stores an outage's failures, except those from before the last unlock. Returns the lock's end, if it wrote one. */
export async function restore(
  stored: StoredItem,
  missed: Missed,
  unlockMarks: readonly CounterName[],
  rule: Rule,
  nowMs: number,
): Promise<number | undefined> {
  let [item, ...marks] = await Promise.all([stored.read(), ...unlockMarks.map(({ key }) => stored.read(key))]);
  const unlockedAtMs = Math.max(...marks.map(markedAtMs));
  const tokens = (missed.tokens ?? []).filter((token) => timeOf(token) > unlockedAtMs);
  const wasUnlocked = tokens.length < (missed.tokens?.length ?? 0);
  if (wasUnlocked && tokens.length === 0) return undefined;
  const strikes = wasUnlocked ? undefined : missed.strikes;
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const merged = withMissed(item, { tokens, strikes }, rule, nowMs);
    if (haveSameFailures(item, merged)) return undefined;
    const result = await stored.write({ kind: 'replace', expected: item, item: merged });
    if (result.applied) return merged.lockedUntilMs;
    item = result.item;
  }
  throw new LimiterError('STORE_BUSY', 'other instances kept changing one key; its clients are told to retry.');
}
