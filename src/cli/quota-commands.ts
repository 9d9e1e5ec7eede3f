import { show } from '../base/validate.js';
import { parseAddress } from '../identity/address.js';
import { createRateLimiter, livePolicy, type RateKey, type RateLimiter } from '../index.js';
import { MAX_UNITS } from '../rate/quota.js';
import { chooseLimiter, isQuota } from './catalog.js';
import type { Deployment } from './deployment.js';
import { badInput, CliError, refuseHash } from './failures.js';
import { type Answer, table, timeLeft } from './terminal.js';

const NOTHING_COUNTED = 'Nothing is counted under this key. It has to be spelled as the code gives it, case included.';

export interface QuotaTarget {
  readonly limiter: string | undefined;
  readonly key: string | undefined;
  readonly ip: string | undefined;
}

export async function showQuota(deployment: Deployment, target: QuotaTarget, limit?: number): Promise<Answer> {
  let outage = '';
  const limiter = await limiterOf(deployment, target, (message) => {
    outage = message;
  });
  const { degraded, ...status } = await limiter.peek(keyOf(target), { limit });
  if (degraded) throw new CliError(`The quota cannot be read: ${outage}`);
  const lines = table([
    ['Limiter', limiter.name],
    ['Remaining', `${status.remaining} of ${status.limit}${status.enforced ? '' : ' (not enforced)'}`],
    ['More in', status.remaining < status.limit ? timeLeft(status.resetSeconds) : '-'],
  ]);
  if (status.remaining === status.limit) lines.push(NOTHING_COUNTED);
  return { json: { limiter: limiter.name, ...status }, lines };
}

export async function resetQuota(deployment: Deployment, target: QuotaTarget): Promise<Answer> {
  const limiter = await limiterOf(deployment, target, () => {});
  const { remaining, limit } = await limiter.peek(keyOf(target), { limit: MAX_UNITS });
  await limiter.reset(keyOf(target));
  const cleared = limit - remaining;
  return {
    json: { limiter: limiter.name, cleared },
    lines: [cleared > 0 ? `Cleared ${cleared} units of ${limiter.name}.` : NOTHING_COUNTED],
  };
}

function keyOf({ key, ip }: QuotaTarget): RateKey {
  if ((key === undefined) === (ip === undefined)) throw badInput('Give a key, or --ip <address>.');
  refuseHash(key, 'the key itself, since a quota cannot be found by its hash');
  if (ip !== undefined && !parseAddress(ip))
    throw badInput(`--ip is ${show(ip)}; give an address such as 203.0.113.7.`);
  return key ?? { ip };
}

export async function limiterOf(
  { catalog, store, secret }: Deployment,
  target: QuotaTarget,
  onTrouble: (message: string) => void,
): Promise<RateLimiter> {
  return createRateLimiter({
    ...chooseLimiter(catalog, target.limiter, 'rate limiter', isQuota),
    store,
    secret: await secret(),
    policy: livePolicy(),
    onEvent: (event) => 'message' in event && onTrouble(event.message),
  });
}
