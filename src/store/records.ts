// The changes to items that count nothing. Each function gives the item afterwards, or undefined if its condition fails.
import type { Expiring, Item } from './item.js';

export const GUESSES_KEPT = 3;

/** Puts `note` before an account's last wrong guesses, unless one of those begins with `fingerprint`. */
export interface NoteGuess extends Expiring {
  readonly kind: 'noteGuess';
  readonly fingerprint: string;
  readonly note: string;
}

/** Records a revocation of devices, unless a later one is recorded. */
export interface Revoke extends Expiring {
  readonly kind: 'revoke';
  readonly atMs: number;
}

/** Stores a policy as `version`, if the stored one is the version before. */
export interface Publish {
  readonly kind: 'publish';
  readonly policy: string;
  readonly version: number;
}

/** Records a policy's version, with or without its text, unless that version or a later one is recorded. */
export interface RecordVersion {
  readonly kind: 'recordVersion';
  readonly version: number;
  readonly policy?: string;
}

/** Never applies. It shows whether the store answers writes, which a read would not show. */
export interface Probe {
  readonly kind: 'probe';
}

export type RecordChange = NoteGuess | Revoke | Publish | RecordVersion | Probe;

export function noteGuess(
  { guesses = [] }: Item,
  { fingerprint, note, expiresAtSeconds }: NoteGuess,
): Item | undefined {
  if (guesses.some((earlier) => earlier.startsWith(fingerprint))) return undefined;
  return { guesses: [note, ...guesses].slice(0, GUESSES_KEPT), expiresAtSeconds };
}

export function revoke(item: Item, { atMs, expiresAtSeconds }: Revoke): Item | undefined {
  return (item.revokedAtMs ?? 0) < atMs ? { ...item, revokedAtMs: atMs, expiresAtSeconds } : undefined;
}

export function publish(item: Item, { policy, version }: Publish): Item | undefined {
  return (item.version ?? 0) === version - 1 ? { policy, version } : undefined;
}

export function recordVersion(item: Item, { policy = item.policy, version }: RecordVersion): Item | undefined {
  return (item.version ?? 0) < version ? { policy, version } : undefined;
}
