// The updates to items that count nothing.
import type { NoteGuess, Publish, RecordVersion, Revoke } from '../records.js';
import { ATTRIBUTES, GUESS_ATTRIBUTES, NO_GUESS } from './format.js';
import type { Update } from './update.js';

const { revokedAtMs, policy, version } = ATTRIBUTES;

export function noteGuess(update: Update, { fingerprint, note, expiresAtSeconds }: NoteGuess): void {
  // Oldest first, for engines that let one assignment see the one before.
  for (const [age, attribute] of [...GUESS_ATTRIBUTES.entries()].reverse()) {
    const newer = GUESS_ATTRIBUTES[age - 1];
    update.onlyIf(`NOT begins_with(${update.name(attribute)}, ${update.value(fingerprint)})`);
    if (newer) update.compute(attribute, `if_not_exists(${update.name(newer)}, ${update.value(NO_GUESS)})`);
    else update.set(attribute, note);
  }
  update.set(update.table.ttl, expiresAtSeconds);
}

export function revoke(update: Update, change: Revoke): void {
  raise(update, revokedAtMs, change.atMs);
  update.set(update.table.ttl, change.expiresAtSeconds);
}

export function publish(update: Update, change: Publish): void {
  // In a shared table, an item under this key that holds no policy is someone else's.
  if (change.version === 1) {
    update.expect(update.table.partition, undefined);
  } else {
    update.onlyIf(`attribute_exists(${update.name(policy)})`);
    update.expect(version, change.version - 1);
  }
  update.set(policy, change.policy);
  update.set(version, change.version);
}

export function recordVersion(update: Update, change: RecordVersion): void {
  raise(update, version, change.version);
  if (change.policy !== undefined) update.set(policy, change.policy);
}

/** A probe goes to an unused key, so its condition fails. */
export function probe(update: Update): void {
  update.onlyIf(`attribute_exists(${update.name(update.table.partition)})`);
  update.remove([version]);
}

/** Sets a number only if that makes it larger. */
function raise(update: Update, attribute: string, value: number): void {
  update.onlyIf(`NOT ${update.name(attribute)} >= ${update.value(value)}`);
  update.set(attribute, value);
}
