// A ban refuses a range of addresses, or one client known only by its hash, until a time.
import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import { parseRange } from '../identity/address.js';
import type { Keyring } from '../identity/keyring.js';
import { isHash } from '../identity/keys.js';

/** The end of each ban in epoch milliseconds, by a client's hash or a sealed range. */
export type StoredBans = Readonly<Record<string, number>>;

/** Encrypts a range, so that no plain address enters the table. A hash would not let the operator read it again. */
export function seal(range: string, { lasting }: Keyring): string {
  const nonce = randomBytes(12);
  const cipher = createCipheriv('aes-256-gcm', lasting.ban, nonce);
  return Buffer.concat([nonce, cipher.update(range), cipher.final(), cipher.getAuthTag()]).toString('base64url');
}

/** The range or the hash that a stored ban is about. Nothing for a range that this keyring cannot open. */
export function unseal(stored: string, keyring: Keyring | undefined): string | undefined {
  if (isHash(stored)) return stored;
  if (!keyring) return undefined;
  try {
    const bytes = Buffer.from(stored, 'base64url');
    const decipher = createDecipheriv('aes-256-gcm', keyring.lasting.ban, bytes.subarray(0, 12));
    decipher.setAuthTag(bytes.subarray(-16));
    return Buffer.concat([decipher.update(bytes.subarray(12, -16)), decipher.final()]).toString();
  } catch {
    return undefined;
  }
}

/** The end of each ban, by a client's hash or a range's bits. */
export function openBans(bans: StoredBans, keyring: Keyring): Map<string, number> {
  const opened = Object.entries(bans).map(([stored, untilMs]) => [unseal(stored, keyring) ?? '', untilMs] as const);
  return new Map(opened.map(([target, untilMs]) => [parseRange(target) ?? target, untilMs]));
}
