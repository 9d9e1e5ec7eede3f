import { LOCKOUT_NAME, MAIL_QUOTA } from '../../app/api/routes.js';
import { show } from '../../base/validate.js';
import { parseAddress } from '../../identity/address.js';
import type { QuotaReport, RateKey } from '../../index.js';
import { internalsOf } from '../../limiter/internals.js';
import type { RateInternals } from '../../rate/pending-take.js';
import { LONGEST_OWN_PERIOD_MS } from '../../rate/plan.js';
import type { QuotaStatus } from '../../rate/status.js';
import type { Deployment } from '../common/deployment.js';
import { badInput, CliError, refuseHash } from '../common/failures.js';
import { limiterOf, lockoutOf, mailKeyOf, type QuotaLimiter } from '../common/limiters.js';
import { type Answer, table, timeLeft } from '../common/terminal.js';

const NOTHING_COUNTED = 'Nothing is counted under this key. It has to be spelled as the code gives it, case included.';

export interface QuotaTarget {
  readonly limiter: string | undefined;
  readonly key: string | undefined;
  readonly ip: string | undefined;
}

export async function showQuota(deployment: Deployment, target: QuotaTarget, limit?: number): Promise<Answer> {
  let outage = '';
  const limiter = await limiterOf(deployment, target.limiter, (message) => {
    outage = message;
  });
  const { degraded, ...status } = await peek(limiter, await keyOf(deployment, limiter, target), limit);
  if (degraded) throw new CliError(`The quota cannot be read: ${outage}`);
  const isOwnLimit = limit !== undefined;
  const lines = table([
    ['Limiter', limiter.name],
    [hasSlots(limiter) ? 'Slots in use' : 'Used', String(status.used)],
    ...limitRows(status, isOwnLimit, hasSlots(limiter) ? 'Free slots' : 'Remaining'),
    hasSlots(limiter)
      ? ['Held at most', timeLeft(status.windowSeconds)]
      : ['More in', status.used > 0 ? timeLeft(status.resetSeconds) : '-'],
  ]);
  if (status.used === 0) lines.push(NOTHING_COUNTED);
  return { json: { limiter: limiter.name, ...status, isOwnLimit }, lines };
}

/** The CLI cannot see the plans in the user's code, so it says what is left of one only if it was told the plan. */
function limitRows({ limit, remaining, used, enforced }: QuotaStatus, isOwnLimit: boolean, label: string): string[][] {
  if (limit === Number.POSITIVE_INFINITY) return [['Limit', 'none']];
  const mode = enforced ? '' : ' (not enforced)';
  if (isOwnLimit) return [[label, `${remaining} of ${limit}${mode}`]];
  const unless = 'unless your code gives this key its own limit; pass that as --limit';
  return [
    used > limit ? ['Limit', `${limit}${mode}, ${unless}`] : [label, `${remaining} of ${limit}${mode}, ${unless}`],
  ];
}

export async function resetQuota(deployment: Deployment, target: QuotaTarget): Promise<Answer> {
  const limiter = await limiterOf(deployment, target.limiter);
  const key = await keyOf(deployment, limiter, target);
  const { used: cleared } = await peek(limiter, key, undefined);
  await limiter.reset(key);
  return {
    json: { limiter: limiter.name, cleared },
    lines: [
      cleared > 0 ? `Cleared ${cleared} ${hasSlots(limiter) ? 'slots' : 'units'} of ${limiter.name}.` : NOTHING_COUNTED,
    ],
  };
}

function hasSlots(limiter: QuotaLimiter): boolean {
  return !('adjust' in limiter);
}

/** The key may have a period of its own, which ends after the calendar's. */
async function peek(limiter: QuotaLimiter, key: RateKey, limit: number | undefined): Promise<QuotaReport> {
  const byCalendar = await limiter.peek(key, { limit });
  if (!internalsOf<RateInternals>(limiter).understands.includes('resetsAt')) return byCalendar;
  const byOwnPeriod = await limiter.peek(key, { limit, resetsAt: Date.now() + LONGEST_OWN_PERIOD_MS });
  return byOwnPeriod.used > byCalendar.used ? byOwnPeriod : byCalendar;
}

async function keyOf(deployment: Deployment, { name }: QuotaLimiter, { key, ip }: QuotaTarget): Promise<RateKey> {
  if ((key === undefined) === (ip === undefined)) throw badInput('Give a key, or --ip <address>.');
  refuseHash(key, 'the key itself, since a quota cannot be found by its hash');
  if (ip !== undefined && !parseAddress(ip))
    throw badInput(`--ip is ${show(ip)}; give an address such as 203.0.113.7.`);
  if (key === undefined) return { ip };
  return name === MAIL_QUOTA.name ? mailKeyOf(await lockoutOf(deployment, LOCKOUT_NAME), key) : key;
}
