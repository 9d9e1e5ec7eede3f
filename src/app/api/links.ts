// An unlock link carries a device token that was made when the mail was. So every opening of the link gives the
// same token, with one budget of failures. It is encrypted, or it could be taken out and used after the hour.
import { EncryptJWT, jwtDecrypt } from 'jose';
import { deriveKey } from '../../identity/keys.js';

const LINK_SECONDS = 3600;

export function sealLink(secret: string, device: string, nowMs: number): Promise<string> {
  return new EncryptJWT({ device })
    .setProtectedHeader({ alg: 'dir', enc: 'A256GCM' })
    .setExpirationTime(Math.ceil(nowMs / 1000) + LINK_SECONDS)
    .encrypt(deriveKey(secret, 'link'));
}

/** The device token, or nothing for a link that is forged or has expired. */
export function openLink(secret: string, token: string, nowMs: number): Promise<string | undefined> {
  const options = { keyManagementAlgorithms: ['dir'], requiredClaims: ['exp'], currentDate: new Date(nowMs) };
  return jwtDecrypt<{ device: string }>(token, deriveKey(secret, 'link'), options).then(
    ({ payload }) => payload.device,
    () => undefined,
  );
}
