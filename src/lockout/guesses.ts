// One item for each account holds the fingerprints of its last three wrong guesses.
import type { CounterName, Keys, Subject } from '../identity/keys.js';
import { secondAfter } from '../store/contract.js';
import { newReceipt } from '../store/receipts.js';
import type { Visit } from '../store/resilient/visit.js';

/** 18 bits: a new guess is taken for a repeat once in 87,000, and a fingerprint fits countless passwords. */
const FINGERPRINT_LENGTH = 3;

export interface WrongGuess {
  readonly account: Subject;
  /** An unusual spelling of the name, which may be another account. */
  readonly spelling: string | undefined;
  readonly guess: string;
}

export function guessesOf(keys: Keys, account: Subject): CounterName {
  return keys.counter(account, 'guesses', '\n');
}

/** Notes a guess that has proved wrong, and says whether it was among the last three already. */
export async function isRepeat(keys: Keys, visit: Visit, wrong: WrongGuess, keepUntilMs: number): Promise<boolean> {
  const { account, spelling = '', guess } = wrong;
  const fingerprint = keys.sign('guess', [account.name, spelling, guess])?.slice(0, FINGERPRINT_LENGTH);
  if (!fingerprint) return false;
  // The random part tells this attempt's own note from an earlier one, if the write is sent twice.
  const note = fingerprint + newReceipt();
  const change = { kind: 'noteGuess', fingerprint, note, expiresAtSeconds: secondAfter(keepUntilMs) } as const;
  const { item } = await visit.write(guessesOf(keys, account), change);
  return item.guesses?.some((other) => other !== note && other.startsWith(fingerprint)) ?? false;
}
