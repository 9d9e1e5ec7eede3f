import { LOCKOUT_NAME, MAIL_QUOTA } from '../../app/api/routes.js';
import type { CounterStatus, Inspection, Lockout, Target } from '../../index.js';
import type { Deployment } from '../common/deployment.js';
import { badInput, refuseHash } from '../common/failures.js';
import { limiterOf, lockoutOf, mailKeyOf } from '../common/limiters.js';
import { type Answer, table, timeLeft } from '../common/terminal.js';
import { explain } from './explanation.js';

const ASSUMED_RULES =
  "No --limiters file was given, so your rules are not known, and the library's default rule is assumed.";

export async function status(deployment: Deployment, limiter: string | undefined, target: Target): Promise<Answer> {
  checkTarget(target);
  const warnings: string[] = [];
  const lockout = await lockoutOf(deployment, limiter, warnings);
  const inspection = await lockout.inspect(target);
  const account = await accountState(deployment, target.resource);
  const notes = [...inspection.notes, ...(deployment.isCatalogAssumed ? [ASSUMED_RULES] : []), ...warnings];
  const counters = inspection.counters.length > 0 ? counterTable(inspection.counters) : ['No failures and no locks.'];
  const facts = table([...(account ? [['Account', account]] : []), ...hashRows(inspection)]);
  const explanation = [...explain(inspection), ...(await explainMails(deployment, lockout, target.resource))];
  return {
    json: { ...inspection, explanation, notes, account },
    lines: [...facts, '', ...explanation, '', ...counters, ...paragraph(notes)],
  };
}

export async function unlock(
  deployment: Deployment,
  limiter: string | undefined,
  target: Target,
  revokeDevices: boolean = false,
): Promise<Answer> {
  checkTarget(target);
  const warnings: string[] = [];
  const result = await (await lockoutOf(deployment, limiter, warnings)).unlock(target, { revokeDevices });
  const notes = [
    ...(revokeDevices ? ["The account's trusted devices are revoked, and its familiar addresses forgotten."] : []),
    ...result.notes,
    ...warnings,
  ];
  const cleared = result.cleared.length > 0 ? ['Cleared:', ...counterTable(result.cleared)] : ['Nothing to clear.'];
  const left = [
    'Left in place (unlock the account, the address or --site alone to clear these):',
    ...counterTable(result.left),
  ];
  return {
    json: { ...result, notes },
    lines: [...cleared, ...paragraph(result.left.length > 0 ? left : []), ...paragraph(notes)],
  };
}

function checkTarget({ resource, ip, key, client, site }: Target): void {
  refuseHash(resource, 'it as --key for an account, or as --client for an address');
  refuseHash(ip, 'it as --client');
  if ((resource && key) || (ip && client))
    throw badInput('Give an account or its --key, and --ip or its --client, not both.');
  if (!site && [resource, ip, key, client].every((value) => value === undefined)) {
    throw badInput(
      'Give an account, --ip <address>, both, or --site. For hashes from the logs, use --key and --client.',
    );
  }
}

/** Says so if the account can be sent no more unlock links for now. */
async function explainMails(deployment: Deployment, lockout: Lockout, resource: string | undefined): Promise<string[]> {
  if (resource === undefined || lockout.name !== LOCKOUT_NAME || !deployment.catalog.has(MAIL_QUOTA.name)) return [];
  const mails = await limiterOf(deployment, MAIL_QUOTA.name);
  const { remaining, limit, resetSeconds } = await mails.peek(await mailKeyOf(lockout, resource));
  if (remaining > 0) return [];
  const remedy = "'unlock --revoke-devices' restores them at once";
  return [`Their ${limit} unlock mails are used up, for ${timeLeft(resetSeconds)} more; ${remedy}.`];
}

async function accountState({ accounts }: Deployment, username: string | undefined): Promise<string | undefined> {
  if (!accounts || username === undefined) return undefined;
  const account = await accounts.find(username);
  if (!account) return 'unknown';
  return account.disabled ? 'disabled' : 'active';
}

function hashRows({ key, client, familiar }: Inspection): string[][] {
  const rows = [
    ['Key in logs', key],
    ['Client in logs', client],
    ['Familiar addresses', client ? '' : familiar.join(' ')],
  ];
  return rows.flatMap(([label = '', value]) => (value ? [[label, value]] : []));
}

/** A rule that is not enforced locks nobody. */
export function stateOf({ state, mode, unknownRule }: CounterStatus): string {
  return state === 'locked' && mode !== 'enforce' && !unknownRule ? 'tripped' : state;
}

function counterTable(counters: readonly CounterStatus[]): string[] {
  const rows = counters.map((counter) => [
    counter.rule,
    counter.by,
    counter.unknownRule ? '?' : counter.mode,
    stateOf(counter),
    `${counter.failures}/${counter.unknownRule ? '?' : counter.maxFailures}`,
    counter.retryAfterSeconds === undefined ? '-' : timeLeft(counter.retryAfterSeconds),
    counter.id.slice(0, 8),
    counter.client ?? '-',
  ]);
  return table([['RULE', 'BY', 'MODE', 'STATE', 'FAILURES', 'LIFTS IN', 'COUNTER', 'CLIENT'], ...rows]);
}

function paragraph(lines: readonly string[]): string[] {
  return lines.length > 0 ? ['', ...lines] : [];
}
