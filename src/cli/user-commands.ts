import { type Accounts, isMailAddress } from '../app/api/accounts.js';
import { MAX_PASSWORD_LENGTH } from '../app/api/passwords.js';
import { LOCKOUT_NAME } from '../app/api/routes.js';
import { printable } from '../base/text.js';
import { show } from '../base/validate.js';
import { isLongerThan, normalizeResource } from '../identity/resource.js';
import type { Deployment } from './deployment.js';
import { badInput, CliError, toCliError } from './failures.js';
import { lockoutOf } from './lock-commands.js';
import { type Answer, readPassword, type Terminal } from './terminal.js';

export async function addUser(
  deployment: Deployment,
  name: string,
  { replace, email }: { readonly replace?: boolean; readonly email?: string },
  terminal: Terminal,
): Promise<Answer> {
  const username = normalizeResource(name);
  const accounts = accountsOf(deployment);
  if (email !== undefined && !isMailAddress(email)) {
    throw badInput(`--email is ${show(email)}; give one address, such as alice@example.com.`);
  }
  const lockout = replace ? await lockoutOf(deployment, LOCKOUT_NAME) : undefined;
  const password = await readPassword(terminal);
  if (password === '' || isLongerThan(password, MAX_PASSWORD_LENGTH) || /[\r\n]/.test(password)) {
    throw badInput(
      `Give a password of 1 to ${MAX_PASSWORD_LENGTH} characters on one line, at the prompt or on standard input.`,
    );
  }
  if (!(await accounts.add(username, password, { replace, email }))) {
    throw new CliError(`The account ${show(username)} already exists; pass --replace to enable it with this password.`);
  }
  await lockout?.unlock({ resource: username }, { revokeDevices: true }).catch((error: unknown) => {
    const remedy = "run 'unlock --revoke-devices' for it";
    throw new CliError(
      `The password is saved, but the devices are not revoked (${toCliError(error).message}); ${remedy}.`,
    );
  });
  return done(username, replace ? 'saved' : 'added');
}

export async function changeUser(
  deployment: Deployment,
  name: string,
  change: 'disable' | 'enable' | 'remove',
): Promise<Answer> {
  const username = normalizeResource(name);
  if (!(await accountsOf(deployment)[change](username))) {
    throw new CliError(`There is no account ${show(username)}; check the spelling and the deployment.`);
  }
  return done(username, `${change}d`);
}

function accountsOf({ accounts }: Deployment): Accounts {
  if (!accounts) throw badInput('Only the login stack has accounts; choose it with --stack or --local, not --table.');
  return accounts;
}

function done(username: string, result: string): Answer {
  return { json: { username, result }, lines: [`Account ${printable(username)} ${result}.`] };
}
