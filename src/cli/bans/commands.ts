import { duration, toMs } from '../../base/duration.js';
import { check, show } from '../../base/validate.js';
import { clientOf, DEFAULT_IPV6_PREFIX, parseAddress, parseRange, spellRange } from '../../identity/address.js';
import { checkHash, Keys } from '../../identity/keys.js';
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
  const hashes = hashesOf(deployment, target, secret);
  let remaining: string[] = [];
  const answer = await changePolicy(deployment, (current) => {
    const { bans, document } = contentsOf(current);
    const rest = without(bans, target, secret);
    const bearsOn = (other: unknown): boolean => hashes.includes(`${other}`) || overlap(other, target);
    remaining = [
      ...Object.keys(rest)
        .map((stored) => unseal(stored, secret))
        .filter(bearsOn)
        .map((other) => `the ban on ${other}`),
      ...[document.deny]
        .flat()
        .filter(bearsOn)
        .map((range) => `${range} on the deny list`),
    ];
    if (Object.keys(rest).length < Object.keys(bans).length) return { bans: rest };
    const hint = remaining.length > 0 ? stillRefused(remaining) : "'policy get' lists the bans and the deny list.";
    throw badInput(`There is no ban on ${target} itself, or it has ended. ${hint}`);
  });
  const lines = remaining.length > 0 ? [...answer.lines, stillRefused(remaining)] : answer.lines;
  return { json: { ...Object(answer.json), remaining }, lines };
}

function stillRefused(remaining: readonly string[]): string {
  return `Still in force for it, or for a part of it: ${remaining.slice(0, 20).join(', ')}.`;
}

function overlap(one: unknown, other: string): boolean {
  const [a, b] = [parseRange(one), parseRange(other)];
  return a !== undefined && b !== undefined && (a.startsWith(b) || b.startsWith(a));
}

/** What each limiter calls the range's first address. A ban by `--client` is stored under such a hash. */
function hashesOf({ catalog }: Deployment, target: string, secret: string): string[] {
  const address = parseAddress(target.split('/')[0]);
  if (!address) return [];
  return [...catalog].flatMap(([name, coded]) => {
    const prefix = ('ipv6Prefix' in coded && coded.ipv6Prefix) || DEFAULT_IPV6_PREFIX;
    return new Keys(name, secret).subject('address', clientOf(address, prefix)).hash ?? [];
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
