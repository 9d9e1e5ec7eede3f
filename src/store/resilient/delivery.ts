import { hasCode } from '../../base/errors.js';
import { without } from '../changes.js';
import type { Item, ItemKey } from '../contract.js';
import type { Backlog } from './backlog.js';
import type { Deadline } from './deadline.js';
import type { Mirror } from './mirror.js';
import type { Counter, StoredItem } from './visit.js';

/** Whether a write that ended in `error` may have been applied all the same. */
export function mayHaveLanded(error: unknown): boolean {
  if (hasCode(error, 'STORE_BUSY')) return hasCode(error.cause, 'TIMEOUT');
  return !hasCode(error, 'ACCESS_DENIED', 'TABLE_NOT_FOUND', 'STORE_THROTTLED');
}

/** Sends a counter's backlog to the store, and strikes it off. */
export async function deliver(mirror: Mirror, { id, restore }: Counter, key: ItemKey, calls: Deadline): Promise<void> {
  const stored: StoredItem = { read: (other) => calls.read(other ?? key), write: (change) => calls.write(key, change) };
  const { item, backlog: owed } = mirror.get(id);
  const { tokens = [], released = [], strikes, counts } = owed ?? {};
  // Units are struck off first. If the reply were lost, sending them again would charge them twice.
  const sending: Backlog = { tokens, released, strikes };
  mirror.owe(id, () => sending);

  // A release applies only if the token that it names is there. Its reply shows whether any other is.
  const release = async (token: string): Promise<Item> =>
    (await stored.write({ kind: 'release', token, tokens: released, forgetStrikes: false })).item;
  const other = released[0] && (await release(released[0])).tokens?.find((token) => released.includes(token));
  if (other) await release(other);

  const { lockedUntilMs } = item;
  if (tokens.length > 0 || strikes !== undefined || counts || lockedUntilMs) {
    await restore?.(stored, { tokens, strikes, counts, lockedUntilMs }).catch((error: unknown) => {
      const noneLanded = Object.keys(counts ?? {}).length === 1 && !mayHaveLanded(error);
      if (noneLanded) mirror.owe(id, (now) => (now === sending ? owed : now));
      throw error;
    });
  }
  // A parallel decision may have added to the backlog meanwhile.
  mirror.owe(id, (now) =>
    now && now !== sending
      ? { ...now, tokens: without(now.tokens, tokens), released: without(now.released, released) }
      : undefined,
  );
}
