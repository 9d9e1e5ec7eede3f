// An unlock link carries a device token that was made when the mail was. So every opening of the link gives the
// same token, with one budget of failures. It is encrypted, or it could be taken out and used after the hour.
import { EncryptJWT, jwtDecrypt } from 'jose';
import { type Keyring, signingKey, verifyingKeys } from '../../identity/keyring.js';

const LINK_SECONDS = 3600;

export interface Link {
  readonly device: string;
  /** Absent in format version 2. */
  readonly username?: string;
}

export function sealLink(keyring: Keyring, link: Link, nowMs: number): Promise<string> {
  return new EncryptJWT({ ...link })
    .setProtectedHeader({ alg: 'dir', enc: 'A256GCM' })
    .setExpirationTime(Math.ceil(nowMs / 1000) + LINK_SECONDS)
    .encrypt(signingKey(keyring, 'link', nowMs));
}

/** Returns undefined for a link that is forged or has expired. */
export function openLink(keyring: Keyring, sealed: string, nowMs: number): Promise<Link | undefined> {
  const options = { keyManagementAlgorithms: ['dir'], requiredClaims: ['exp'], currentDate: new Date(nowMs) };
  // The expiry was rounded up.
  const keys = verifyingKeys(keyring, 'link', (LINK_SECONDS + 1) * 1000, nowMs);
  return Promise.any(keys.map((key) => jwtDecrypt<Link>(sealed, key, options))).then(
    ({ payload: { device, username } }) => ({ device, username }),
    () => undefined,
  );
}
