import { type Account, type Accounts, findAccount } from './accounts.js';
import { DECOY_HASH, verifyPassword } from './passwords.js';
import { stampOf } from './sessions.js';

/**
 * The one function to swap for another user directory. The username arrives normalised. Only `'invalid'` and a
 * thrown error count as failures, so give `'disabled'` only for the right password, and `'unavailable'` only when
 * the password was not tested. `{ stamp }` is `'valid'` with a session that `GET /me` checks against the accounts table.
 */
export type CheckCredentials = (
  username: string,
  password: string,
) => Promise<'valid' | { readonly stamp: string } | 'invalid' | 'disabled' | 'unavailable'>;

export function checkAgainst(accounts: Pick<Accounts, 'find'>, onError: (error: unknown) => void): CheckCredentials {
  return async (username, password) => {
    let account: Account | undefined;
    try {
      account = await findAccount(accounts, username);
    } catch (error) {
      onError(error);
      return 'unavailable';
    }
    const matches = await verifyPassword(password, account?.passwordHash ?? DECOY_HASH);
    if (!account || !matches) return 'invalid';
    return account.disabled ? 'disabled' : { stamp: stampOf(account) };
  };
}
