import { toWaitSeconds } from '../base/duration.js';
import { patiently } from '../base/timeout.js';
import type { StoredItem } from '../counters/stored-item.js';
import type { CounterName } from '../identity/keys.js';
import type { Context } from '../limiter/context.js';
import type { Item } from '../store/contract.js';
import { deviceRule } from './derived-rules.js';
import { findDevice, issueDevice, type Owner } from './devices.js';
import { revocationOf, revokedAt } from './revocation.js';
import type { Rule } from './rules.js';
import { isOnLastStrike, judge, tally } from './verdict.js';

/**
 * A device token for a proof that began at `sinceMs`. Returns undefined if the account's devices were revoked since
 * then, because the proof may have used a password that has been changed.
 */
export async function deviceTokenFor(
  { keys, now }: Context,
  revocation: StoredItem,
  owner: Owner,
  sinceMs: number,
): Promise<string | undefined> {
  // If the last revocation is not known, the token is made to outrank any from before the proof.
  const assumed = { revokedAtMs: Math.max(sinceMs - 1, revokedAt(revocation.known())) };
  const revokedAtMs = revokedAt(await revocation.read(assumed));
  if (revokedAtMs > sinceMs && revokedAtMs <= now()) return undefined;
  return issueDevice(keys, owner, revokedAtMs, now());
}

/** What a device token is worth now. */
export interface TokenState {
  /** The wrong passwords that it may still send. Zero if it does not count as a trusted device now. */
  readonly triesLeft: number;
  /** Present if it is locked, and will work again after this wait. */
  readonly retryAfterSeconds?: number;
}

/** For the owner's token among `tokens`. It asks the store, since memory could be wrong. */
export async function stateOfToken(
  context: Context<readonly Rule[]>,
  owner: Owner,
  tokens: unknown,
): Promise<TokenState> {
  const { keys, inForce, now, store } = context;
  async function read(counter: CounterName): Promise<Item> {
    const key = counter.key();
    return key ? patiently((signal) => store.read(key, signal)) : {};
  }

  await context.loadPatiently();
  const device = findDevice(keys, owner, tokens, now());
  if (!device) return { triesLeft: 0 };
  const rule = deviceRule(inForce().limits);
  const account = keys.subject('resource', owner.resource);
  const [revocation, counter] = await Promise.all([
    read(revocationOf(keys, account.hash)),
    read(keys.counter(account, rule.storedName, device.id)),
  ]);
  const { state, untilMs = 0 } = judge(counter, rule, now());
  if (revokedAt(revocation) > device.generation || state === 'revoked') return { triesLeft: 0 };
  if (state === 'locked' && rule.mode === 'enforce') {
    if (isOnLastStrike(counter, rule)) return { triesLeft: 0 };
    return { triesLeft: 0, retryAfterSeconds: toWaitSeconds(untilMs - now()) };
  }
  return { triesLeft: Math.max(1, rule.maxFailures - tally(counter, rule, now()).tickets.length) };
}
