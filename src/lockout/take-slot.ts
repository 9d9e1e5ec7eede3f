import { haveSameSlots } from '../store/changes.js';
import type { Item } from '../store/contract.js';
import { type CatchUp, type Cell, MAX_ROUNDS } from '../store/resilient/counter.js';
import { tooManyRaces } from '../store/resilient/decision.js';
import type { Rule } from './rules.js';
import { judge, merge, reservation, type Verdict } from './slots.js';

export type Slot = { readonly state: 'held'; readonly item: Item } | Exclude<Verdict, { state: 'open' }>;

export function closedVerdict(item: Item | undefined, rule: Rule, nowMs: number): Slot | undefined {
  const verdict = item && judge(item, rule, nowMs);
  return verdict?.state === 'locked' || verdict?.state === 'revoked' ? verdict : undefined;
}

/** Adds `token` to the rule's counter if there is room. Usually one write, made without looking first. */
export async function takeSlot(cell: Cell, rule: Rule, token: string, nowMs: number): Promise<Slot> {
  // A write that fails is billed as a write, so a lock that is probably still there is checked with a read.
  let item = closedVerdict(cell.known, rule, nowMs) ? await cell.read() : {};
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const verdict = judge(item, rule, nowMs);
    if (verdict.state !== 'open') return verdict;
    ({ item } = await cell.write(reservation(item, rule, token, nowMs)));
    // Not `applied`: when the SDK resends a write, its condition can fail on its own first copy.
    if (item.tokens?.includes(token)) return { state: 'held', item };
  }
  return { state: 'busy' };
}

/** `onLock` hears of a lock that neither the store nor this instance had enough failures for alone. */
export function catchUpSlots(rule: Rule, now: () => number, onLock: (untilMs: number) => void): CatchUp {
  return async (cell, backlog) => {
    const local = cell.known;
    let stored = await cell.read();
    for (let round = 0; round < MAX_ROUNDS; round++) {
      const merged = merge(stored, local, backlog, rule, now());
      if (haveSameSlots(stored, merged)) return stored;
      const result = await cell.write({ kind: 'replace', expected: stored, item: merged });
      if (result.applied) {
        if (merged.lockedUntilMs && !stored.lockedUntilMs && !local.lockedUntilMs) onLock(merged.lockedUntilMs);
        return result.item;
      }
      stored = result.item;
    }
    throw tooManyRaces();
  };
}
