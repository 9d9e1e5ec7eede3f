import { randomBytes } from 'node:crypto';
import * as v from 'valibot';
import { callback, check, fields, flag } from '../base/validate.js';
import { DEVICE_LIFETIME_MS, type Keyring, liveSigners, type Signer, signingKeysOf } from './keyring.js';
import { REFRESH_AFTER_MS } from './secret-source.js';
import { parseSecret, writeSecret } from './secret-text.js';

/** An instance has the new key in time even if two of its refreshes fail. */
const TIME_TO_LEARN_MS = 3 * REFRESH_AFTER_MS;

/** The rest of this delay is for storing the new secret. */
const SIGNS_AFTER_MS = TIME_TO_LEARN_MS + 5 * 60_000;

export interface RotateOptions {
  /** After a leak: voids every earlier device token, session and link. Default false. */
  readonly revoke?: boolean;
  /** Epoch milliseconds. Default `Date.now`. */
  readonly now?: () => number;
}

const optionsSchema = fields({
  revoke: v.optional(flag),
  now: v.optional(callback<() => number>('give a function that returns epoch milliseconds')),
});

/**
 * Returns the next secret, from a plain one or from an earlier result. Every count, lock and ban carries over. Store the
 * result at once, because its key begins to sign in twenty minutes.
 *
 * @example
 * const next = rotateSecret(secret);
 */
export function rotateSecret(secret: string, options: RotateOptions = {}): string {
  const { revoke = false, now = Date.now } = check(optionsSchema, options, 'INVALID_OPTIONS');
  const keyring = parseSecret(secret);
  const nowMs = Math.floor(now());
  const [oldest, ...later] = revoke ? [] : liveSigners(keyring, DEVICE_LIFETIME_MS, nowMs);
  // The signers stay in order even if this clock is behind that of the last rotation.
  const signsFromMs = Math.max(nowMs + SIGNS_AFTER_MS, newestOf(keyring).signsFromMs);
  const signers: Keyring['signers'] = oldest ? [oldest, ...later, newSigner(signsFromMs)] : [newSigner(nowMs)];
  return writeSecret({ lasting: keyring.lasting, signers, rotatedAtMs: nowMs });
}

/** Whether `next` was made from `current`, and instances still have the time to learn its key before it signs. */
export function canReplace(next: Keyring, current: Keyring, nowMs: number): boolean {
  const previous = next.signers.at(-2);
  const follows = previous !== undefined && Buffer.compare(previous.keys.device, newestOf(current).keys.device) === 0;
  return follows && newestOf(next).signsFromMs - nowMs >= TIME_TO_LEARN_MS;
}

function newestOf({ signers }: Keyring): Signer {
  return signers.at(-1) ?? signers[0];
}

function newSigner(signsFromMs: number): Signer {
  const seed = randomBytes(32).toString('base64url');
  return { signsFromMs, seed, keys: signingKeysOf(seed) };
}
