// Finds the stored counters that bear on an account, an address or the site.
import { LimiterError } from '../base/errors.js';
import type { Hashes } from '../base/events.js';
import { show } from '../base/validate.js';
import { clientIn, SLOTS_RULE } from '../counters/tickets/ticket.js';
import { parseAddress, UNKNOWN_CLIENT } from '../identity/address.js';
import { checkHash, type Keys, ruleOfSortKey, type Subject } from '../identity/keys.js';
import { normalizeResource } from '../identity/resource.js';
import type { Item, ItemKey } from '../store/contract.js';
import { listAll } from '../store/list-all.js';
import type { LockoutContext } from './attempt-record.js';
import { type CounterStatus, statusOf } from './counter-status.js';
import { DEVICE_RULE, type Rule } from './rules.js';

/** An account, an address, or both. `key` and `client` give them by the hashes that events carry. */
export interface Target extends Hashes {
  readonly resource?: string;
  readonly ip?: string;
  /** The counters of the rules by `'site'`. */
  readonly site?: boolean;
}

export interface Found {
  readonly key: ItemKey;
  readonly item: Item;
  readonly by: Rule['by'];
  /** Absent if nothing in the item counts any more. */
  readonly status: CounterStatus | undefined;
  /** False for a counter that only bears on the target, as an account's does on one of its pairs. */
  readonly isTarget: boolean;
}

export interface Search {
  readonly account: Subject | undefined;
  readonly client: Subject | undefined;
  readonly found: readonly Found[];
  /** What could not be looked at. */
  readonly notes: readonly string[];
}

export async function search(context: LockoutContext, target: Target): Promise<Search> {
  const { keys, store, inForce, now } = context;
  const [account, client] = await identify(context, target);
  const rules = inForce().limits;
  const found: Found[] = [];
  for (const subject of [account, client, keys.subject('site', '')]) {
    if (!subject?.hash) continue;
    for await (const { sort, item } of listAll(store, subject.hash)) {
      if (belongsToAnotherLimiter(sort, item)) continue;
      const by = scopeIn(keys, subject, sort, rules);
      const isPair =
        account && client && by === 'resource+ip' ? isPairOf(keys, account, client, sort, item) : undefined;
      if (isPair === false) continue;
      const isTarget = by === 'site' ? target.site === true : (isPair ?? !(account && client));
      found.push({
        key: { partition: subject.hash, sort },
        item,
        by,
        status: statusOf(sort, item, by, rules, now()),
        isTarget,
      });
    }
  }
  const unseen = rules.filter(({ by }) => (account || client) && by !== 'site' && !(by === 'ip' ? client : account));
  const missing = account ? 'an address' : 'a resource or its key';
  const notes = unseen.map(({ name }) => `Rule '${name}' was not looked at; give ${missing} to find its counters.`);
  return { account, client, found, notes };
}

export function scopeByName(sort: string, rules: readonly Rule[]): Rule['by'] {
  const name = ruleOfSortKey(sort);
  return name === DEVICE_RULE ? 'device' : (rules.find((rule) => rule.name === name)?.by ?? 'resource+ip');
}

async function identify(context: LockoutContext, target: Target): Promise<(Subject | undefined)[]> {
  const { keys, clientAt, caseSensitive } = context;
  const { resource, ip, key, client, site } = target;
  const address = parseAddress(ip);
  if (!site && [resource, ip, key, client].every((value) => value === undefined)) {
    throw new LimiterError(
      'INVALID_OPTIONS',
      'the target is empty; give a resource, an ip, or both, or else site: true.',
    );
  }
  if (ip !== undefined && ip !== UNKNOWN_CLIENT && !address) {
    throw new LimiterError('INVALID_ADDRESS', `ip is ${show(ip)}; give an address such as '203.0.113.7'.`);
  }
  const name = resource === undefined ? undefined : normalizeResource(resource, { caseSensitive });
  await context.loadPatiently();
  return [
    name ? keys.subject('resource', name) : namelessSubject('resource', 'key', key),
    ip ? keys.subject('address', address ? clientAt(address) : ip) : namelessSubject('address', 'client', client),
  ];
}

/** From the key where possible, so that the items of a rule that is unknown here are still found and freed. */
function scopeIn(keys: Keys, subject: Subject, sort: string, rules: readonly Rule[]): Rule['by'] {
  if (subject.kind !== 'resource') return subject.kind === 'site' ? 'site' : 'ip';
  const byName = scopeByName(sort, rules);
  if (byName === 'device') return byName;
  const isWholeAccount = subject.name
    ? sort === keys.counter(subject, ruleOfSortKey(sort), '').key()?.sort
    : byName === 'resource';
  return isWholeAccount ? 'resource' : 'resource+ip';
}

/** Returns undefined if that cannot be told: a hash gives no key to compare, and an old item names no client. */
function isPairOf(keys: Keys, account: Subject, client: Subject, sort: string, item: Item): boolean | undefined {
  if (account.name && client.name) return sort === keys.counter(account, ruleOfSortKey(sort), client.name).key()?.sort;
  const hash = clientIn(item);
  return hash ? hash === client.hash : undefined;
}

/** A rate limiter or a concurrency limiter of the same name shares an address's partition. */
function belongsToAnotherLimiter(sort: string, { counts }: Item): boolean {
  return counts !== undefined || ruleOfSortKey(sort) === SLOTS_RULE;
}

/** Of a subject that is given by its hash, nothing else is known. */
function namelessSubject(kind: Subject['kind'], field: string, hash: string | undefined): Subject | undefined {
  return hash === undefined ? undefined : { kind, name: '', id: hash, hash: checkHash(field, hash) };
}
