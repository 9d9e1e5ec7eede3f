// The keys that a secret stands for. Those that name or seal stored things last for ever. Those that sign are replaced
// by each rotation.
import { createHmac } from 'node:crypto';
import { DAY_MS } from '../base/duration.js';

/** No signed thing lives longer, so a replaced signing key is dropped after this time. */
export const DEVICE_LIFETIME_MS = 30 * DAY_MS;

/** `label` hashes a name's spelling, and the tag by which a browser's tokens are told apart. */
export type LastingPurpose = 'counter' | 'guess' | 'ban' | 'label';
export type SignedPurpose = 'device' | 'session' | 'link';

export interface Signer {
  /** Until then it only verifies, so that every instance has it before any meets its signature. */
  readonly signsFromMs: number;
  readonly keys: Readonly<Record<SignedPurpose, Uint8Array>>;
  /** What the keys are derived from. Absent for the first signer, whose seed was the plain secret. */
  readonly seed?: string;
}

export interface Keyring {
  readonly lasting: Readonly<Record<LastingPurpose, Uint8Array>>;
  /** Oldest first. */
  readonly signers: readonly [Signer, ...Signer[]];
  /** Absent for a plain secret. */
  readonly rotatedAtMs?: number;
}

export function keyringOfPlain(secret: string): Keyring {
  const keys = signingKeysOf(secret);
  const [counter, guess, ban] = [derive(secret, 'counter'), derive(secret, 'guess'), derive(secret, 'ban')];
  return { lasting: { counter, guess, ban, label: keys.device }, signers: [{ signsFromMs: 0, keys }] };
}

export function signingKeysOf(seed: string): Signer['keys'] {
  return { device: derive(seed, 'device'), session: derive(seed, 'session'), link: derive(seed, 'link') };
}

export function signingKey({ signers }: Keyring, purpose: SignedPurpose, nowMs: number): Uint8Array {
  return (signers.findLast(({ signsFromMs }) => signsFromMs <= nowMs) ?? signers[0]).keys[purpose];
}

/** The signers whose tokens may still be valid, if such a token lives for `lifetimeMs`. Oldest first. */
export function liveSigners({ signers }: Keyring, lifetimeMs: number, nowMs: number): Signer[] {
  return signers.filter((_, index) => nowMs < (signers[index + 1]?.signsFromMs ?? nowMs) + lifetimeMs);
}

/** Newest first, since most tokens are recent. */
export function verifyingKeys(
  keyring: Keyring,
  purpose: SignedPurpose,
  lifetimeMs: number,
  nowMs: number,
): Uint8Array[] {
  return liveSigners(keyring, lifetimeMs, nowMs)
    .map(({ keys }) => keys[purpose])
    .reverse();
}

/** Whether both come from one plain secret, and so find the same items. */
export function areRelated(a: Keyring, b: Keyring): boolean {
  return Buffer.compare(a.lasting.counter, b.lasting.counter) === 0;
}

/** Each purpose has its own key, so that a hash made for one cannot be used for another. */
function derive(secret: string, purpose: LastingPurpose | SignedPurpose): Uint8Array {
  return createHmac('sha256', secret).update(`lambda-limiter/v1/${purpose}`).digest();
}
