import { jwtVerify, SignJWT } from 'jose';
import { deriveKey } from '../../identity/keys.js';

/** Short, because nothing revokes a token: a disabled account keeps its session this long. */
export const SESSION_SECONDS = 900;

const ISSUER = 'lambda-limiter';

export function issueSession(secret: string, username: string, nowMs: number): Promise<string> {
  const nowSeconds = Math.floor(nowMs / 1000);
  return new SignJWT()
    .setProtectedHeader({ alg: 'HS256', typ: 'JWT' })
    .setIssuer(ISSUER)
    .setSubject(username)
    .setIssuedAt(nowSeconds)
    .setExpirationTime(nowSeconds + SESSION_SECONDS)
    .sign(deriveKey(secret, 'session'));
}

/** The username, or nothing for a token that is forged or expired. */
export function verifySession(secret: string, token: string, nowMs: number): Promise<string | undefined> {
  const options = { algorithms: ['HS256'], issuer: ISSUER, requiredClaims: ['exp'], currentDate: new Date(nowMs) };
  return jwtVerify(token, deriveKey(secret, 'session'), options).then(
    ({ payload }) => payload.sub,
    () => undefined,
  );
}
