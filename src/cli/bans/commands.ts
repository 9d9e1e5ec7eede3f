import { duration, toMs } from '../../base/duration.js';
import { check, show } from '../../base/validate.js';
import { parseRange, spellRange } from '../../identity/address.js';
import { checkHash } from '../../identity/keys.js';
import { type StoredBans, seal, unseal } from '../../policy/bans.js';
import type { Deployment } from '../common/deployment.js';
import { badInput, refuseHash } from '../common/failures.js';
import type { Answer } from '../common/terminal.js';
import { changePolicy, contentsOf } from '../policy/change.js';

export interface BanTarget {
  readonly range: string | undefined;
  readonly client: string | undefined;
}

/** Banning a target again replaces its end. */
export async function ban(deployment: Deployment, given: BanTarget, length: string): Promise<Answer> {
  const lengthMs = toMs(check(duration, length, 'INVALID_OPTIONS', ['--for']));
  const { target, secret } = await resolve(deployment, given);
  const stored = secret ? seal(target, secret) : target;
  return changePolicy(deployment, (current) => ({
    bans: { ...without(contentsOf(current).bans, target, secret), [stored]: Date.now() + lengthMs },
  }));
}

export async function unban(deployment: Deployment, given: BanTarget): Promise<Answer> {
  const { target, secret } = await resolve(deployment, given);
  return changePolicy(deployment, (current) => {
    const { bans } = contentsOf(current);
    const rest = without(bans, target, secret);
    if (Object.keys(rest).length < Object.keys(bans).length) return { bans: rest };
    throw badInput(`There is no ban on ${target}, or it has ended; 'policy get' lists the bans and the deny list.`);
  });
}

/** Only a range needs the secret. */
async function resolve(
  deployment: Deployment,
  { range, client }: BanTarget,
): Promise<{ target: string; secret: string }> {
  if ((range === undefined) === (client === undefined))
    throw badInput('Give an address or a range, or --client <hash>.');
  if (client !== undefined) return { target: checkHash('--client', client), secret: '' };
  refuseHash(range, 'it as --client');
  const bits = parseRange(range);
  if (!bits) throw badInput(`${show(range)} is not an address or a range; give one such as 203.0.113.0/24.`);
  return { target: spellRange(bits), secret: await deployment.secret() };
}

function without(bans: StoredBans, target: string, secret: string): StoredBans {
  return Object.fromEntries(Object.entries(bans).filter(([stored]) => unseal(stored, secret) !== target));
}
