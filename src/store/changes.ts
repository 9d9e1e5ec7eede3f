import type { Adjust, Change, Item, Release, Spend } from './contract.js';

/**
 * What each change means: the item after it, or `undefined` if its condition fails. A store of your own needs
 * only to run this atomically.
 *
 * @example
 * const write = (key, change) => database.transaction(async (table) => {
 *   const before = (await table.get(key)) ?? {};
 *   const after = applyChange(before, change);
 *   if (after) await table.put(key, after);
 *   return { applied: after !== undefined, item: after ?? before };
 * });
 */
export function applyChange(item: Item, change: Change): Item | undefined {
  const { tokens = [], lockedUntilMs, strikes } = item;
  switch (change.kind) {
    case 'reserve': {
      const { token, expiresAtSeconds } = change;
      if (tokens.includes(token)) return { tokens, lockedUntilMs, strikes, expiresAtSeconds };
      const hasExpiredStrikes = strikes !== undefined && (item.expiresAtSeconds ?? 0) <= change.nowSeconds;
      if (tokens.length >= change.capacity || lockedUntilMs !== undefined || hasExpiredStrikes) return undefined;
      return { tokens: tokens.concat(token), lockedUntilMs, strikes, expiresAtSeconds };
    }
    case 'lock': {
      const hasOtherLock = (lockedUntilMs ?? change.lockedUntilMs) !== change.lockedUntilMs;
      if (!areSameTokens(tokens, change.tokens) || hasOtherLock) return undefined;
      return { tokens, lockedUntilMs: change.lockedUntilMs, strikes, expiresAtSeconds: change.expiresAtSeconds };
    }
    case 'release':
      if (!tokens.includes(change.token)) return undefined;
      return {
        tokens: nonEmpty(without(tokens, change.tokens)),
        lockedUntilMs: undefined,
        strikes: change.forgetStrikes ? undefined : strikes,
        expiresAtSeconds: item.expiresAtSeconds,
      };
    case 'replace':
      return haveSameFailures(item, change.expected) ? change.item : undefined;
    case 'spend': {
      const count = (offset: number): number => item.counts?.[change.window + offset] ?? 0;
      const fits = change.bounds.some(({ previous, current }) => count(-1) <= previous && count(0) <= current);
      return fits && item.counts?.[change.window + 1] === undefined ? addToWindow(item, change) : undefined;
    }
    case 'adjust':
      return (item.counts?.[change.window] ?? 0) + change.amount >= 0 ? addToWindow(item, change) : undefined;
    case 'publish':
      if ((item.version ?? 0) !== change.version - 1) return undefined;
      return { policy: change.policy, version: change.version };
  }
}

function addToWindow(item: Item, { window, amount, dropWindows, expiresAtSeconds }: Spend | Adjust): Item {
  const counts = { ...item.counts, [window]: (item.counts?.[window] ?? 0) + amount };
  for (const old of dropWindows) delete counts[old];
  return { counts, expiresAtSeconds };
}

export function haveSameFailures(a: Item, b: Item): boolean {
  return a.lockedUntilMs === b.lockedUntilMs && a.strikes === b.strikes && areSameTokens(a.tokens, b.tokens);
}

function areSameTokens(a: readonly string[] = [], b: readonly string[] = []): boolean {
  return a.length === b.length && without(a, b).length === 0;
}

export function without(tokens: readonly string[] = [], unwanted: readonly string[] = []): string[] {
  if (unwanted.length < 8) return tokens.filter((token) => !unwanted.includes(token));
  const skip = new Set(unwanted);
  return tokens.filter((token) => !skip.has(token));
}

/** DynamoDB has no empty sets, so no item has an empty list of tokens. */
export function nonEmpty(tokens: readonly string[]): readonly string[] | undefined {
  return tokens.length > 0 ? tokens : undefined;
}

/** Removes `tokens` if `token` is still there. */
export function releasing(token: string, tokens: readonly string[] = [token], forgetStrikes: boolean = false): Release {
  return { kind: 'release', token, tokens, forgetStrikes };
}

export function tokensAddedBy(change: Change): readonly string[] {
  if (change.kind === 'reserve') return [change.token];
  return change.kind === 'replace' ? without(change.item.tokens, change.expected.tokens) : [];
}
