// One item for each account holds the fingerprints of its last three wrong guesses. A familiar or rationed address has
// an item of its own, so that an attack from elsewhere cannot push out the old password that a phone keeps retrying.
import { StoredItem } from '../counters/stored-item.js';
import { secondAfter } from '../store/item.js';
import type { AttemptRecord } from './attempt-record.js';

/** 18 bits: a new guess is taken for a repeat once in 87,000, and a fingerprint fits countless passwords. */
const FINGERPRINT_LENGTH = 3;

/** Notes a guess that has proved wrong, and says whether it was among the last three already. */
export async function noteWrongGuess(attempt: AttemptRecord, guess: string, keepForMs: number): Promise<boolean> {
  const { context, calls, account, client, request } = attempt;
  // An unusual spelling of the name may be another account, so it has other fingerprints.
  const fingerprint = context.keys
    .hash('guess', [account.name, request.spelling ?? '', guess])
    ?.slice(0, FINGERPRINT_LENGTH);
  if (!fingerprint) return false;
  // The random part tells this attempt's own note from an earlier one, if the write is sent twice.
  const note = fingerprint + calls.newId();
  const expiresAtSeconds = secondAfter(context.now() + keepForMs);
  const hasOwnItem = attempt.isFamiliar || attempt.isRationed;
  const guesses = new StoredItem(calls, context.keys.counter(account, 'guesses', `\n${hasOwnItem ? client.name : ''}`));
  const { item } = await guesses.write({ kind: 'noteGuess', fingerprint, note, expiresAtSeconds });
  return item.guesses?.some((other) => other !== note && other.startsWith(fingerprint)) ?? false;
}
