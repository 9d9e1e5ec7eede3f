import { createHash } from 'node:crypto';
import { jwtVerify, SignJWT } from 'jose';
import { type Keyring, signingKey, verifyingKeys } from '../../identity/keyring.js';
import type { Account } from './accounts.js';

export const SESSION_SECONDS = 900;

const ISSUER = 'lambda-limiter';

export interface Session {
  readonly username: string;
  /** The account's stamp at the sign-in. Absent if the account is in another directory. */
  readonly stamp?: string;
}

/** Changes with each new password and each disabling. The hash has a random salt, so this reveals nothing of it. */
export function stampOf({ passwordHash, disablings = 0 }: Account): string {
  return createHash('sha256').update(`${disablings} ${passwordHash}`).digest('base64url').slice(0, 16);
}

export function issueSession(keyring: Keyring, { username, stamp }: Session, nowMs: number): Promise<string> {
  const nowSeconds = Math.floor(nowMs / 1000);
  return new SignJWT({ stamp })
    .setProtectedHeader({ alg: 'HS256', typ: 'JWT' })
    .setIssuer(ISSUER)
    .setSubject(username)
    .setIssuedAt(nowSeconds)
    .setExpirationTime(nowSeconds + SESSION_SECONDS)
    .sign(signingKey(keyring, 'session', nowMs));
}

/** Returns undefined for a session that is forged or expired. */
export function verifySession(keyring: Keyring, bearer: string, nowMs: number): Promise<Session | undefined> {
  const options = { algorithms: ['HS256'], issuer: ISSUER, requiredClaims: ['exp'], currentDate: new Date(nowMs) };
  const keys = verifyingKeys(keyring, 'session', SESSION_SECONDS * 1000, nowMs);
  return Promise.any(keys.map((key) => jwtVerify<{ stamp?: string }>(bearer, key, options))).then(
    ({ payload: { sub = '', stamp } }) => ({ username: sub, stamp }),
    () => undefined,
  );
}
