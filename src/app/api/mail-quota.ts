import { generationIn } from '../../lockout/devices.js';
import { toQuota } from '../../rate/quota.js';
import { MAIL_QUOTA } from './routes.js';

/**
 * The key under which an account's mails are counted. A revocation voids the links that were sent, so the count
 * starts again after one. `deviceToken` is a new one for the account, and tells when the last revocation was.
 */
export function mailKey(username: string, deviceToken: string, nowMs: number): string {
  const revokedAtMs = generationIn(deviceToken);
  return revokedAtMs > nowMs - toQuota(MAIL_QUOTA).windowMs ? `${username} since ${revokedAtMs}` : username;
}
