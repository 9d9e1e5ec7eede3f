import { LimiterError } from '../base/errors.js';
import { haveSameFailures } from '../store/changes.js';
import { type Item, type ItemKey, MAX_ROUNDS } from '../store/contract.js';
import type { StoredItem } from '../store/resilient/visit.js';
import { markedAtMs } from './marks.js';
import type { Rule } from './rules.js';
import { timeOf } from './tokens.js';
import { withMissed } from './verdict.js';

/**
 * Adds the failures of an outage to the stored item, except those made before the last unlock.
 * Returns the end of the lock, if this wrote one.
 */
export async function restoreFailures(
  stored: StoredItem,
  missed: Item,
  unlockMark: ItemKey | undefined,
  rule: Rule,
  nowMs: number,
): Promise<number | undefined> {
  let [item, mark] = await Promise.all([stored.read(), stored.read(unlockMark)]);
  const tokens = missed.tokens?.filter((token) => timeOf(token) > markedAtMs(mark));
  const strikes = tokens?.length === missed.tokens?.length ? missed.strikes : undefined;
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const merged = withMissed(item, { tokens, strikes }, rule, nowMs);
    if (haveSameFailures(item, merged)) return undefined;
    const result = await stored.write({ kind: 'replace', expected: item, item: merged });
    if (result.applied) return merged.lockedUntilMs;
    item = result.item;
  }
  throw new LimiterError('STORE_BUSY', 'other instances kept changing one key; its clients are told to retry.');
}
