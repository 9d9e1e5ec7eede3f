import { duration, toMs } from '../../base/duration.js';
import { check, show } from '../../base/validate.js';
import { clientOf, DEFAULT_IPV6_PREFIX, parseAddress, parseRange, spellRange } from '../../identity/address.js';
import type { Keyring } from '../../identity/keyring.js';
import { checkHash, isHash, Keys } from '../../identity/keys.js';
import { type StoredBans, seal, unseal } from '../../policy/bans.js';
import type { Deployment } from '../common/deployment.js';
import { badInput, refuseHash } from '../common/failures.js';
import { firstFew, overlap, stillInForce } from '../common/ranges.js';
import type { Answer } from '../common/terminal.js';
import { type Contents, changePolicy, contentsOf } from '../policy/change.js';

export interface BanTarget {
  readonly range: string | undefined;
  readonly client: string | undefined;
}

/** Banning a target again replaces its end. */
export async function ban(deployment: Deployment, given: BanTarget, length: string): Promise<Answer> {
  const lengthMs = toMs(check(duration, length, 'INVALID_OPTIONS', ['--for']));
  const { target, keyring } = await resolve(deployment, given);
  const stored = keyring ? seal(target, keyring) : target;
  return changePolicy(deployment, (current) => ({
    bans: { ...withoutBanOn(target, contentsOf(current).bans, keyring), [stored]: Date.now() + lengthMs },
  }));
}

export async function unban(deployment: Deployment, given: BanTarget): Promise<Answer> {
  const { target, keyring } = await resolve(deployment, given);
  // A ban by hash can be lifted without the secret, but it takes the secret to name the ranges that remain.
  const opener = keyring ?? (await deployment.keyring().catch(() => undefined));
  const hashes = hashesOf(deployment, target, keyring);
  const bearsOnTarget = (block: Block): boolean => hashes.includes(block.target) || overlap(block.target, target);
  const mayBearOnTarget = (block: Block): boolean => !bearsOnTarget(block) && isHash(block.target) !== isHash(target);

  let remaining: string[] = [];
  let notes: string[] = [];
  const answer = await changePolicy(deployment, (current) => {
    const { bans, document } = contentsOf(current);
    const rest = withoutBanOn(target, bans, keyring);
    const blocks = blocksIn({ bans: rest, document }, opener);
    remaining = blocks.filter(bearsOnTarget).map(({ name }) => name);
    notes = [...stillInForce(remaining), ...cannotBeCompared(blocks.filter(mayBearOnTarget))];
    if (Object.keys(rest).length < Object.keys(bans).length) return { bans: rest };
    const hint = notes.join(' ') || "'policy get' lists the bans and the deny list.";
    throw badInput(`There is no ban on ${target} itself, or it has ended. ${hint}`);
  });
  return { json: { ...Object(answer.json), remaining, notes }, lines: [...answer.lines, ...notes] };
}

/** A ban, or a range on the deny list. */
interface Block {
  /** A range, or a client's hash. */
  readonly target: string;
  readonly name: string;
}

function blocksIn({ bans, document }: Contents, keyring: Keyring | undefined): Block[] {
  const banned = Object.keys(bans).map((stored) => unseal(stored, keyring) ?? 'a range');
  const denied = [document.deny ?? []].flat().map(String);
  return [
    ...banned.map((target) => ({ target, name: `the ban on ${target}` })),
    ...denied.map((target) => ({ target, name: `${target} on the deny list` })),
  ];
}

function cannotBeCompared(blocks: readonly Block[]): string[] {
  if (blocks.length === 0) return [];
  return [`A hash does not show its range, so these may apply too: ${firstFew(blocks.map(({ name }) => name))}.`];
}

/** What each limiter calls the range's first address. A ban by `--client` is stored under such a hash. */
function hashesOf({ catalog }: Deployment, target: string, keyring: Keyring | undefined): string[] {
  const address = parseAddress(target.split('/')[0]);
  if (!address) return [];
  return [...catalog].flatMap(([name, coded]) => {
    const prefix = ('ipv6Prefix' in coded && coded.ipv6Prefix) || DEFAULT_IPV6_PREFIX;
    return new Keys(name, keyring).subject('address', clientOf(address, prefix)).hash ?? [];
  });
}

/** Only a range needs the secret. */
async function resolve(
  deployment: Deployment,
  { range, client }: BanTarget,
): Promise<{ target: string; keyring?: Keyring }> {
  if ((range === undefined) === (client === undefined))
    throw badInput('Give an address or a range, or --client <hash>.');
  if (client !== undefined) return { target: checkHash('--client', client) };
  refuseHash(range, 'it as --client');
  const bits = parseRange(range);
  if (!bits) throw badInput(`${show(range)} is not an address or a range; give one such as 203.0.113.0/24.`);
  return { target: spellRange(bits), keyring: await deployment.keyring() };
}

function withoutBanOn(target: string, bans: StoredBans, keyring: Keyring | undefined): StoredBans {
  return Object.fromEntries(Object.entries(bans).filter(([stored]) => unseal(stored, keyring) !== target));
}
