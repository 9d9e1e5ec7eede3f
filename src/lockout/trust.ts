import { patiently } from '../base/timeout.js';
import type { CounterName } from '../identity/keys.js';
import type { Parts } from '../limiter/set-up.js';
import type { Item, Store } from '../store/contract.js';
import type { Visit } from '../store/resilient/visit.js';
import { deviceRule } from './derived-rules.js';
import { findDevice, issueDevice, type Owner } from './devices.js';
import { revocationOf, revokedAt } from './revocation.js';
import type { Rule } from './rules.js';
import { judge } from './verdict.js';

/**
 * A device token for a proof that began at `sinceMs`. Returns undefined if the account's devices were revoked since
 * then, because the proof may have used a password that has been changed.
 */
export async function deviceTokenFor(
  { keys, now }: Pick<Parts<unknown>, 'keys' | 'now'>,
  visit: Visit,
  owner: Owner,
  sinceMs: number,
): Promise<string | undefined> {
  const revocation = revocationOf(keys, keys.subject('resource', owner.resource).hash);
  // If the last revocation is not known, the token is made to outrank any from before the proof.
  const assumed = { revokedAtMs: Math.max(sinceMs - 1, revokedAt(visit.known(revocation))) };
  const revokedAtMs = revokedAt(await visit.read(revocation, assumed));
  if (revokedAtMs > sinceMs && revokedAtMs <= now()) return undefined;
  return issueDevice(keys, owner, revokedAtMs, now());
}

/** Whether one of the tokens would count as a trusted device now. It asks the store, since memory could be wrong. */
export async function isWorking(
  parts: Parts<readonly Rule[]>,
  store: Store,
  owner: Owner,
  tokens: unknown,
): Promise<boolean> {
  const { keys, inForce, now } = parts;
  async function read(counter: CounterName): Promise<Item> {
    const key = counter.key();
    return key ? patiently((signal) => store.read(key, signal)) : {};
  }

  await parts.loadPatiently();
  const device = findDevice(keys, owner, tokens, now());
  if (!device) return false;
  const rule = deviceRule(inForce().limits);
  const account = keys.subject('resource', owner.resource);
  const [revocation, counter] = await Promise.all([
    read(revocationOf(keys, account.hash)),
    read(keys.counter(account, rule.storedName, device.id)),
  ]);
  const { state } = judge(counter, rule, now());
  const isLocked = state === 'locked' && rule.mode === 'enforce';
  return revokedAt(revocation) <= device.generation && state !== 'revoked' && !isLocked;
}
