import type { Parts } from '../limiter/set-up.js';
import type { Visit } from '../store/resilient/visit.js';
import { issueDevice, type Owner } from './devices.js';
import { revocationOf, revokedAt } from './revocation.js';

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
