import { type CounterStatus, createLockout, type Inspection, type Lockout, livePolicy, type Target } from '../index.js';
import { isLockout } from './catalog.js';
import type { Deployment } from './deployment.js';
import { badInput } from './failures.js';
import { type Answer, table } from './terminal.js';

export async function status(deployment: Deployment, limiter: string | undefined, target: Target): Promise<Answer> {
  const warnings: string[] = [];
  const inspection = await (await lockoutOf(deployment, limiter, target, warnings)).inspect(target);
  const account = await accountState(deployment, target.resource);
  const notes = [...inspection.notes, ...warnings];
  const counters = inspection.counters.length > 0 ? counterTable(inspection.counters) : ['No failures and no locks.'];
  const facts = table([...(account ? [['Account', account]] : []), ...hashRows(inspection)]);
  return { json: { ...inspection, notes, account }, lines: [...facts, '', ...counters, ...paragraph(notes)] };
}

export async function unlock(deployment: Deployment, limiter: string | undefined, target: Target): Promise<Answer> {
  const warnings: string[] = [];
  const result = await (await lockoutOf(deployment, limiter, target, warnings)).unlock(target);
  const notes = [...result.notes, ...warnings];
  const cleared = result.cleared.length > 0 ? ['Cleared:', ...counterTable(result.cleared)] : ['Nothing to clear.'];
  const left = [
    'Left in place (unlock the account or the address alone to clear these):',
    ...counterTable(result.left),
  ];
  return {
    json: { ...result, notes },
    lines: [...cleared, ...paragraph(result.left.length > 0 ? left : []), ...paragraph(notes)],
  };
}

async function lockoutOf(
  { catalog, store, secret }: Deployment,
  limiter: string | undefined,
  { resource, ip }: Target,
  warnings: string[],
): Promise<Lockout> {
  if (resource === undefined && ip === undefined) throw badInput('Give an account, --ip <address>, or both.');
  const lockouts = [...catalog].flatMap(([name, coded]) => (isLockout(coded) ? { name, ...coded } : []));
  const chosen = lockouts.find(({ name }) => (limiter === undefined ? lockouts.length === 1 : name === limiter));
  if (!chosen) {
    const problem = limiter === undefined ? 'Choose a lockout' : `'${limiter}' is not a lockout`;
    throw badInput(`${problem}; give --limiter one of: ${lockouts.map(({ name }) => name).join(', ')}.`);
  }
  const { hasCaptcha: _, ...options } = chosen;
  return createLockout({
    ...options,
    store,
    secret: await secret(),
    policy: livePolicy(),
    onEvent: (event) => event.type === 'policy-failed' && warnings.push(event.message),
  });
}

async function accountState({ accounts }: Deployment, username: string | undefined): Promise<string | undefined> {
  if (!accounts || username === undefined) return undefined;
  const account = await accounts.find(username);
  if (!account) return 'unknown';
  return account.disabled ? 'disabled' : 'active';
}

function hashRows({ key, client }: Inspection): string[][] {
  return [...(key ? [['Key in logs', key]] : []), ...(client ? [['Client in logs', client]] : [])];
}

function counterTable(counters: readonly CounterStatus[]): string[] {
  const rows = counters.map(({ rule, by, mode, state, failures, maxFailures, retryAfterSeconds: wait, id }) => [
    rule,
    by,
    mode,
    state === 'locked' && mode !== 'enforce' ? 'tripped' : state,
    `${failures}/${maxFailures}`,
    wait === undefined ? '-' : `${Math.floor(wait / 60)}m ${wait % 60}s`,
    id.slice(0, 8),
  ]);
  return table([['RULE', 'BY', 'MODE', 'STATE', 'FAILURES', 'LIFTS IN', 'COUNTER'], ...rows]);
}

function paragraph(lines: readonly string[]): string[] {
  return lines.length > 0 ? ['', ...lines] : [];
}
