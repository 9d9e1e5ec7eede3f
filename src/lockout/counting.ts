// One attempt's steps on one counter: reserve a place, then keep it as a failure or give it back.
import { type Item, MAX_ROUNDS } from '../store/contract.js';
import type { Counter, Visit } from '../store/resilient/visit.js';
import type { Rule } from './rules.js';
import { timeOf } from './tokens.js';
import { isFull, judge, lock, reservation, tokensInWindow, type Verdict } from './verdict.js';

/** Tokens that have left the window are removed once there are this many, which keeps an item small. */
const MAX_STALE_TOKENS = 16;

export interface RuleCounter extends Counter {
  readonly rule: Rule;
  /** This attempt's token. */
  readonly token: string;
}

/** If the verdict is `'open'`, `item` is the counter as this attempt's token left it. */
export interface Reserved {
  readonly verdict: Verdict;
  readonly item: Item;
}

export interface Settled {
  readonly rule: Rule;
  readonly failures: number;
  /** Present if the counter is now locked. */
  readonly lockedUntilMs?: number;
  /** This attempt wrote that lock. */
  readonly beganLock?: boolean;
}

function isClosed({ state }: Verdict): boolean {
  return state === 'locked' || state === 'revoked';
}

/** Adds the token if there is room. Usually that is one write, made without looking first. */
export async function reserve(visit: Visit, counter: RuleCounter, nowMs: number): Promise<Reserved> {
  const { rule, token } = counter;
  // A write that fails is billed as a write, so a lock that is probably still there is checked with a read.
  const isProbablyClosed = isClosed(judge(visit.known(counter), rule, nowMs));
  let item = isProbablyClosed ? (visit.recent(counter) ?? (await visit.read(counter))) : {};
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const verdict = judge(item, rule, nowMs);
    if (verdict.state !== 'open') return { verdict, item };
    ({ item } = await visit.write(counter, reservation(item, rule, token, nowMs)));
    // Not `applied`: when the SDK resends a write, its condition can fail on its own first copy.
    if (item.tokens?.includes(token)) return { verdict, item };
  }
  return { verdict: { state: 'busy' }, item };
}

/** The token is already stored, so only the failure that fills the counter has a lock to write. */
export async function keepFailure(visit: Visit, counter: RuleCounter, item: Item, nowMs: number): Promise<Settled> {
  const { rule } = counter;
  if (!isFull(item, rule, nowMs)) {
    const stale = staleTokens(item, rule, nowMs);
    if (stale.length >= MAX_STALE_TOKENS) await release(visit, counter, stale);
    return { rule, failures: (item.tokens?.length ?? 0) - stale.length };
  }
  const { applied, item: after } = await visit.write(counter, lock(item, rule, nowMs));
  const { lockedUntilMs = nowMs } = after;
  if (lockedUntilMs <= nowMs) return { rule, failures: tokensInWindow(after, rule, nowMs).length };
  return { rule, failures: rule.maxFailures, lockedUntilMs, beganLock: applied };
}

/** Removes `tokens` if the first of them is still there. */
export async function release(
  visit: Visit,
  counter: Counter,
  tokens: readonly string[],
  forgetStrikes: boolean = false,
): Promise<void> {
  const [token] = tokens;
  if (token) await visit.write(counter, { kind: 'release', token, tokens, forgetStrikes });
}

function staleTokens(item: Item, rule: Rule, nowMs: number): string[] {
  return (item.tokens ?? []).filter((token) => timeOf(token) <= nowMs - rule.windowMs);
}
