import { toWaitSeconds } from '../base/duration.js';
import { LimiterError } from '../base/errors.js';
import type { Hashes } from '../base/events.js';
import { patiently } from '../base/timeout.js';
import { show } from '../base/validate.js';
import { parseAddress, UNKNOWN_CLIENT } from '../identity/address.js';
import { ruleOfSortKey, type Subject } from '../identity/keys.js';
import { normalizeResource } from '../identity/resource.js';
import type { Parts } from '../limiter/set-up.js';
import type { Item, ItemKey, Store } from '../store/contract.js';
import { deviceRule } from './devices.js';
import { type MarkKind, marking, markOf } from './marks.js';
import { DEVICE_RULE, type Mode, type Rule, type Scope, toRule } from './rules.js';
import { carryOver, judge } from './verdict.js';

/** Either field, or both. */
export interface Target {
  readonly resource?: string;
  readonly ip?: string;
}

export interface CounterStatus {
  readonly rule: string;
  readonly by: Scope | 'device';
  /** A locked counter refuses only if its rule is enforced. */
  readonly mode: Mode;
  /** Tells one address's or device's counter from another's. */
  readonly id: string;
  readonly state: 'open' | 'busy' | 'locked' | 'revoked';
  readonly failures: number;
  readonly maxFailures: number;
  /** Locks already served, for a progressive rule. */
  readonly strikes: number;
  readonly retryAfterSeconds?: number;
}

/** `key` and `client` are the hashes that events carry. */
export interface Inspection extends Hashes {
  readonly counters: readonly CounterStatus[];
  /** What could not be looked at, or is not a counter. */
  readonly notes: readonly string[];
}

export interface Unlocked extends Hashes {
  readonly cleared: readonly CounterStatus[];
  /** Counters that bear on the target and are still in place. */
  readonly left: readonly CounterStatus[];
  readonly notes: readonly string[];
}

export interface Operator {
  inspect(target: Target): Promise<Inspection>;
  unlock(target: Target): Promise<Unlocked>;
}

interface Needs extends Pick<Parts<readonly Rule[]>, 'keys' | 'inForce' | 'now' | 'forget' | 'clientAt'> {
  readonly store: Store;
  readonly caseSensitive: boolean | undefined;
}

interface Found {
  readonly key: ItemKey;
  /** Absent for an item in which nothing counts any more. */
  readonly status: CounterStatus | undefined;
  readonly isTarget: boolean;
}

/** These go straight to the store. An operator would rather have an error than an answer from memory. */
export function operator({ store, keys, inForce, now, forget, clientAt, caseSensitive }: Needs): Operator {
  const read = (key: ItemKey): Promise<Item> => patiently((signal) => store.read(key, signal));

  async function identify({ resource, ip }: Target): Promise<{ account?: Subject; client?: Subject }> {
    if (resource === undefined && ip === undefined) {
      throw new LimiterError('INVALID_OPTIONS', 'the target is empty; give a resource, an ip, or both.');
    }
    const address = parseAddress(ip);
    if (ip !== undefined && ip !== UNKNOWN_CLIENT && !address) {
      throw new LimiterError('INVALID_ADDRESS', `ip is ${show(ip)}; give an address such as '203.0.113.7'.`);
    }
    const name = resource === undefined ? undefined : normalizeResource(resource, { caseSensitive });
    await keys.load((fetching) => patiently(() => fetching));
    await inForce().refresh?.(read);
    return {
      account: name === undefined ? undefined : keys.subject('resource', name),
      client: ip === undefined ? undefined : keys.subject('address', address ? clientAt(address) : UNKNOWN_CLIENT),
    };
  }

  async function search(
    target: Target,
  ): Promise<Omit<Inspection, 'client'> & { found: Found[]; account?: Subject; client?: Subject }> {
    const { account, client } = await identify(target);
    const { limits: rules, refusalFor } = inForce();
    const found: Found[] = [];
    for (const subject of [account, client].filter((one) => one !== undefined)) {
      for await (const { key, item } of listAll(store, subject.hash ?? '')) {
        const name = ruleOfSortKey(key.sort);
        const isFor = (part: string): boolean => key.sort === keys.counter(subject, name, part).key?.sort;
        // Read from the key and not from the rules, so that the items of a rule unknown here are still freed.
        const by = subject === client ? 'ip' : name === DEVICE_RULE ? 'device' : isFor('') ? 'resource' : 'resource+ip';
        if (client && by === 'resource+ip' && !isFor(client.name)) continue;
        const status = statusOf(key, item, ruleFor(rules, name, by), now());
        found.push({ key, status, isTarget: !(account && client) || by === 'resource+ip' });
      }
    }
    const unseen = rules.filter((rule) => (rule.by === 'ip' ? !client : !account));
    const missing = account ? 'an address' : 'a resource';
    const notes = unseen.map(({ name }) => `Rule '${name}' was not looked at; give ${missing} to find its counters.`);
    if (refusalFor(parseAddress(target.ip))) notes.push("The address is on the live policy's deny list.");
    return { found, account, client, counters: statuses(found), notes };
  }

  async function mark(subject: Subject | undefined, kind: MarkKind): Promise<void> {
    const { key } = markOf(keys, subject?.hash, kind);
    if (!key) return;
    const change = marking(await read(key), kind, now());
    await patiently((signal) => store.write(key, change, signal));
  }

  return {
    async inspect(target) {
      const { account, client, counters, notes } = await search(target);
      return { key: account?.hash, client: client?.hash, counters, notes };
    },
    async unlock(target) {
      const { found, account, client, notes } = await search(target);
      await mark(account ?? client, 'unlocked');
      const targets = found.filter(({ isTarget }) => isTarget);
      // In batches: a botnet leaves thousands of counters on one account.
      for (let start = 0; start < targets.length; start += 25) {
        const batch = targets.slice(start, start + 25);
        await Promise.all(batch.map(({ key }) => patiently((signal) => store.remove(key, signal))));
      }
      if (account && client)
        for (const { name } of inForce().limits) forget(keys.counter(account, name, client.name).id);
      else forget((account ?? client)?.id ?? '');
      const left = statuses(found.filter(({ isTarget }) => !isTarget));
      return { key: account?.hash, client: client?.hash, cleared: statuses(targets), left, notes };
    },
  };
}

async function* listAll(store: Store, partition: string): AsyncGenerator<{ key: ItemKey; item: Item }> {
  let after: string | undefined;
  do {
    const page = await patiently((signal) => store.list(partition, after, signal));
    for (const { sort, item } of page.items) yield { key: { partition, sort }, item };
    after = page.next;
  } while (after !== undefined);
}

function ruleFor(rules: readonly Rule[], name: string, by: Scope | 'device'): Rule {
  if (by === 'device') return deviceRule(rules);
  return rules.find((rule) => rule.name === name && rule.by === by) ?? toRule(name, { by });
}

function statusOf({ sort }: ItemKey, item: Item, rule: Rule, nowMs: number): CounterStatus | undefined {
  const verdict = judge(item, rule, nowMs);
  const { tokens = [], strikes = 0 } = carryOver(item, rule, nowMs);
  if (tokens.length === 0 && strikes === 0) return undefined;
  return {
    rule: rule.name,
    by: rule.by,
    mode: rule.mode,
    id: sort.slice(rule.name.length + 1),
    state: verdict.state,
    failures: tokens.length,
    maxFailures: rule.maxFailures,
    strikes,
    ...(verdict.state === 'locked' && { retryAfterSeconds: toWaitSeconds(verdict.untilMs - nowMs) }),
  };
}

function statuses(found: readonly Found[]): CounterStatus[] {
  return found.flatMap(({ status }) => status ?? []);
}
