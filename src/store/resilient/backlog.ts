// What an instance owes the store after deciding without it, as pure functions.
import { without } from '../changes.js';
import type { Change, Item } from '../contract.js';

/**
 * Only what this instance did itself. It never holds a lock, or a token that was only learned from the store,
 * because those may have been lifted or forgiven in the meantime.
 */
export interface Backlog {
  /** Failures to add. Sending one twice does no harm. */
  readonly tokens?: readonly string[];
  /** Those of `tokens` that no write has carried yet, so the store cannot have them. */
  readonly unsent?: readonly string[];
  /** Tokens that the store may hold and should not. */
  readonly released?: readonly string[];
  /** Present if the strikes changed here. Zero means that a success cleared them. */
  readonly strikes?: number;
  /** Units to add, by slice. Each is sent at most once. */
  readonly counts?: Readonly<Record<number, number>>;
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
