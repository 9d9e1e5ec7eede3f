import { withTimeout } from '../../base/timeout.js';
import type { Account, Accounts } from './accounts.js';
import { DECOY_HASH, verifyPassword } from './passwords.js';

/**
 * The one function to swap for another user directory. The username arrives normalised. Only `'invalid'` and a
 * thrown error count as failures, so give `'disabled'` only for the right password, and `'unavailable'` only when
 * the password was not tested.
 */
export type CheckCredentials = (
  username: string,
  password: string,
) => Promise<'valid' | 'invalid' | 'disabled' | 'unavailable'>;

const LOOKUP_TIMEOUT_MS = 5000;

export function checkAgainst(accounts: Pick<Accounts, 'find'>, onError: (error: unknown) => void): CheckCredentials {
  return async (username, password) => {
    let account: Account | undefined;
    try {
      account = await withTimeout('the accounts table', LOOKUP_TIMEOUT_MS, (signal) => accounts.find(username, signal));
    } catch (error) {
      onError(error);
      return 'unavailable';
    }
    const matches = await verifyPassword(password, account?.passwordHash ?? DECOY_HASH);
    if (!account || !matches) return 'invalid';
    return account.disabled ? 'disabled' : 'valid';
  };
}
