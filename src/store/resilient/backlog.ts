import { releasing, without } from '../changes.js';
import type { Change, Item } from '../contract.js';
import type { Counter, StoredItem } from './visit.js';

/**
 * What an instance owes the store after deciding without it. It never holds a lock, or a token that was only
 * learned from the store, because those may have been lifted or forgiven in the meantime.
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

/** Sends the refunds, and has the counter add the rest. `lockedUntilMs` is the lock in memory, if there is one. */
export async function send(
  backlog: Backlog,
  counter: Counter,
  stored: StoredItem,
  lockedUntilMs?: number,
): Promise<void> {
  const { tokens = [], released = [], strikes, counts } = backlog;
  // A release applies only if the token that it names is there. Its reply shows whether any other is.
  const first = released[0] ? await stored.write(releasing(released[0], released)) : undefined;
  const other = first?.item.tokens?.find((token) => released.includes(token));
  if (other) await stored.write(releasing(other, released));
  if (tokens.length > 0 || strikes !== undefined || counts || lockedUntilMs) {
    await counter.restore?.(stored, { tokens, strikes, counts, lockedUntilMs });
  }
}
