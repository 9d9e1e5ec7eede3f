import { releasing, without } from '../changes.js';
import type { Change, Item } from '../contract.js';
import type { Counter, Missed, StoredItem } from './visit.js';

/**
 * What an instance owes the store after deciding without it. It never holds a lock, or a token that was only
 * learned from the store, because those may have been lifted or forgiven in the meantime.
 */
export interface Backlog extends Missed {
  /** Those of `tokens` that no write has carried yet. If one is forgiven, the store need not be told. */
  readonly unsent?: readonly string[];
  /** Tokens that the store may hold and should not: forgiven here, or left behind by an unanswered write. */
  readonly released?: readonly string[];
}

/** The backlog after `change` has turned `before` into `after` in memory. */
export function withChange(backlog: Backlog | undefined, change: Change, before: Item, after: Item): Backlog {
  if (change.kind === 'spend' || change.kind === 'adjust') {
    const counts = { ...backlog?.counts, [change.window]: (backlog?.counts?.[change.window] ?? 0) + change.amount };
    for (const slice of change.dropWindows) delete counts[slice];
    return { counts };
  }
  const { tokens = [], unsent = [], released = [], strikes } = backlog ?? {};
  const added = without(after.tokens, before.tokens);
  const gone = without(before.tokens, after.tokens);
  const refunded = change.kind === 'release' ? without(change.tokens, [...unsent, ...released]) : [];
  const hasNewStrikes = after.strikes !== before.strikes && (after.strikes !== undefined || change.kind === 'release');
  return {
    tokens: without(tokens, gone).concat(added),
    unsent: without(unsent, gone).concat(without(added, released)),
    released: without(released, added).concat(refunded),
    strikes: hasNewStrikes ? (after.strikes ?? 0) : strikes,
  };
}

/** Sends the releases, and has the counter add the rest. */
export async function send(backlog: Backlog, counter: Counter, stored: StoredItem, wasLocked: boolean): Promise<void> {
  const { tokens = [], released = [], strikes, counts } = backlog;
  // A release applies only if the token that it names is there. Its reply shows whether any other is.
  const first = released[0] ? await stored.write(releasing(released[0], released)) : undefined;
  const other = first?.item.tokens?.find((token) => released.includes(token));
  if (other) await stored.write(releasing(other, released));
  if (tokens.length > 0 || strikes !== undefined || counts || wasLocked)
    await counter.restore?.(stored, backlog, wasLocked);
}
