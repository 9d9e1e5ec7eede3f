import { type Accounts, isMailAddress, mailAddressOf } from '../../app/api/accounts.js';
import { MAX_PASSWORD_LENGTH } from '../../app/api/passwords.js';
import { LOCKOUT_NAME, MAIL_QUOTA } from '../../app/api/routes.js';
import { printable } from '../../base/text.js';
import { show } from '../../base/validate.js';
import { isLongerThan, normalizeResource } from '../../identity/resource.js';
import type { Lockout } from '../../index.js';
import type { Deployment } from '../common/deployment.js';
import { badInput, CliError, toCliError } from '../common/failures.js';
import { lockoutOf } from '../common/limiters.js';
import { type Answer, readPassword, type Terminal } from '../common/terminal.js';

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
  if (lockout) await revokeDevices(lockout, username, 'The password is saved');
  const account = deployment.catalog.has(MAIL_QUOTA.name) ? await accounts.find(username) : undefined;
  const warning =
    'Warning: it has no email address, so its owner can get no unlock link. Add one with --replace --email <address>.';
  return done(username, replace ? 'saved' : 'added', account && !mailAddressOf(account) ? [warning] : []);
}

async function revokeDevices(lockout: Lockout, username: string, whatIsDone: string): Promise<void> {
  try {
    await lockout.unlock({ resource: username }, { revokeDevices: true });
  } catch (error) {
    const problem = `${whatIsDone}, but the devices are not revoked (${toCliError(error).message})`;
    throw new CliError(`${problem}; run 'unlock --revoke-devices' for it.`);
  }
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
  // Otherwise a later account of that name would trust this one's devices and links.
  if (change === 'remove')
    await revokeDevices(await lockoutOf(deployment, LOCKOUT_NAME), username, 'The account is removed');
  return done(username, `${change}d`);
}

function accountsOf({ accounts }: Deployment): Accounts {
  if (!accounts) throw badInput('Only the login stack has accounts; choose it with --stack or --local, not --table.');
  return accounts;
}

function done(username: string, result: string, warnings: readonly string[] = []): Answer {
  return { json: { username, result, warnings }, lines: [`Account ${printable(username)} ${result}.`, ...warnings] };
}
