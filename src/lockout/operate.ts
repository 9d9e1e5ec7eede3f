// What an operator does. It goes straight to the store, since an error is better here than an answer from memory.

import { LimiterError } from '../base/errors.js';
import type { Hashes } from '../base/events.js';
import type { Refusal } from '../base/refusal.js';
import { warnOfUnknownOptions } from '../base/reporter.js';
import { patiently } from '../base/timeout.js';
import { show } from '../base/validate.js';
import { clientIn, SLOTS_RULE } from '../counters/tickets/ticket.js';
import { parseAddress, UNKNOWN_CLIENT } from '../identity/address.js';
import { checkHash, isHash, ruleOfSortKey, type Subject } from '../identity/keys.js';
import { normalizeResource } from '../identity/resource.js';
import type { Context } from '../limiter/context.js';
import type { Item, ItemKey } from '../store/contract.js';
import { listAll } from '../store/list-all.js';
import { type CounterStatus, statusOf } from './counter-status.js';
import { isFamiliar } from './familiar.js';
import { guessesOf } from './guesses.js';
import { revocationOf, revokedAt, revoking } from './revocation.js';
import { DEVICE_RULE, type Rule, toRule } from './rules.js';
import { remembering, writtenLockEndMs } from './verdict.js';

/** An account, an address, or both. `key` and `client` give them by the hashes that events carry. */
export interface Target extends Hashes {
  readonly resource?: string;
  readonly ip?: string;
}

export interface Inspection extends Hashes {
  readonly counters: readonly CounterStatus[];
  /** The account's familiar addresses, as the hashes that events carry. With an address, at most that one. */
  readonly familiar: readonly string[];
  /** Present if the live policy bans or denies the address. */
  readonly denial?: Refusal;
  /** What could not be looked at, or is not a counter. */
  readonly notes: readonly string[];
}

export interface Unlocked extends Hashes {
  readonly cleared: readonly CounterStatus[];
  /** Counters that bear on the target and are still in place. */
  readonly left: readonly CounterStatus[];
  readonly notes: readonly string[];
}

export interface LocksPage {
  /** Items of any kind that this page looked at. */
  readonly scanned: number;
  /** An address rule's lock has only `client`. */
  readonly locks: readonly (CounterStatus & Hashes)[];
}

export interface Operator {
  inspect(target: Target): Promise<Inspection>;
  /** `revokeDevices` also voids the account's device tokens and familiar addresses. A password reset should set it. */
  unlock(target: Target, options?: { readonly revokeDevices?: boolean }): Promise<Unlocked>;
  /**
   * What is locked now, a page at a time. It reads the whole store, so it includes other lockouts' locks. It
   * leaves out a counter whose last attempt crashed before writing the lock.
   */
  locks(): AsyncIterable<LocksPage>;
}

interface Found {
  readonly key: ItemKey;
  readonly item: Item;
  readonly status: CounterStatus | undefined;
  readonly isTarget: boolean;
}

interface Search {
  readonly account: Subject | undefined;
  readonly client: Subject | undefined;
  readonly found: readonly Found[];
  readonly denial: Refusal | undefined;
  readonly notes: readonly string[];
}

/** Gives an emptied pair counter its lifetime. */
const FAMILIAR_PAIR: Rule = { ...toRule('pair', { by: 'resource+ip' }), remembersSignIns: true };

export function operator(context: Context<readonly Rule[]>, caseSensitive: boolean | undefined): Operator {
  const { keys, inForce, now, report, forget, loadPatiently, clientAt, store } = context;

  async function identify({ resource, ip, key, client }: Target): Promise<(Subject | undefined)[]> {
    const address = parseAddress(ip);
    if ([resource, ip, key, client].every((value) => value === undefined)) {
      throw new LimiterError('INVALID_OPTIONS', 'the target is empty; give a resource, an ip, or both.');
    }
    if (ip !== undefined && ip !== UNKNOWN_CLIENT && !address) {
      throw new LimiterError('INVALID_ADDRESS', `ip is ${show(ip)}; give an address such as '203.0.113.7'.`);
    }
    const name = resource === undefined ? undefined : normalizeResource(resource, { caseSensitive });
    await loadPatiently();
    return [
      name ? keys.subject('resource', name) : namelessSubject('resource', 'key', key),
      ip ? keys.subject('address', address ? clientAt(address) : ip) : namelessSubject('address', 'client', client),
    ];
  }

  function scopeOf(sort: string): Rule['by'] {
    const name = ruleOfSortKey(sort);
    return name === DEVICE_RULE ? 'device' : (inForce().limits.find((rule) => rule.name === name)?.by ?? 'resource+ip');
  }

  /** From the key where possible, so that the items of a rule unknown here are still found and freed. */
  function scopeIn(account: Subject, sort: string): Rule['by'] {
    const byName = scopeOf(sort);
    if (byName === 'device') return byName;
    const isWhole = account.name
      ? sort === keys.counter(account, ruleOfSortKey(sort), '').key()?.sort
      : byName === 'resource';
    return isWhole ? 'resource' : 'resource+ip';
  }

  /** Returns undefined if that cannot be told: a hash gives no key to compare, and an old item names no client. */
  function isPairOf(account: Subject, client: Subject, sort: string, item: Item): boolean | undefined {
    if (account.name && client.name)
      return sort === keys.counter(account, ruleOfSortKey(sort), client.name).key()?.sort;
    const hash = clientIn(item);
    return hash ? hash === client.hash : undefined;
  }

  async function search(target: Target): Promise<Search> {
    const [account, client] = await identify(target);
    const { limits: rules, refusalFor } = inForce();
    const found: Found[] = [];
    for (const partition of [account?.hash, client?.hash].filter((hash) => hash !== undefined)) {
      for await (const { sort, item } of listAll(store, partition)) {
        if (belongsToAnotherLimiter(sort, item)) continue;
        const by = account && partition === account.hash ? scopeIn(account, sort) : 'ip';
        const isPair = account && client && by === 'resource+ip' ? isPairOf(account, client, sort, item) : undefined;
        const isTarget = isPair ?? !(account && client);
        if (isPair !== false)
          found.push({ key: { partition, sort }, item, status: statusOf(sort, item, by, rules, now()), isTarget });
      }
    }
    const unseen = rules.filter((rule) => (rule.by === 'ip' ? !client : !account));
    const missing = account ? 'an address' : 'a resource or its key';
    const notes = unseen.map(({ name }) => `Rule '${name}' was not looked at; give ${missing} to find its counters.`);
    const denial = refusalFor(parseAddress(target.ip), () => client?.hash);
    if (denial?.rule === 'ban') notes.push(`The address is banned for ${denial.retryAfterSeconds} s more.`);
    else if (denial) notes.push("The address is on the live policy's deny list.");
    return { account, client, found, denial, notes };
  }

  async function revokeDevices(account: Subject): Promise<void> {
    const revocation = revocationOf(keys, account.hash);
    const key = revocation.key();
    if (!key) return;
    const change = revoking(await patiently((signal) => store.read(key, signal)), now());
    await patiently((signal) => store.write(key, change, signal));
    forget(revocation.id);
    // A wrong guess may be the new password.
    const guesses = guessesOf(keys, account).key();
    if (guesses) await patiently((signal) => store.remove(guesses, signal));
  }

  async function familiarAmong(found: readonly Found[], account: Subject | undefined): Promise<Found[]> {
    const candidates = found.filter(({ item }) => item.signIn);
    const key = account && revocationOf(keys, account.hash).key();
    if (!key || candidates.length === 0) return [];
    const revokedAtMs = revokedAt(await patiently((signal) => store.read(key, signal)));
    return candidates.filter(({ item }) => isFamiliar(item, revokedAtMs, now()));
  }

  /** Deletes a counter. A familiar address stays so, because an unlock says nothing against it. */
  async function clear({ key, item }: Found, staysFamiliar: boolean): Promise<void> {
    await patiently((signal) => store.remove(key, signal));
    if (!staysFamiliar || !item.signIn) return;
    const change = remembering(FAMILIAR_PAIR, item.signIn, item.client, now());
    await patiently((signal) => store.write(key, change, signal));
  }

  const statuses = (found: readonly Found[]): CounterStatus[] => found.flatMap(({ status }) => status ?? []);

  return {
    async inspect(target) {
      const { account, client, found, denial, notes } = await search(target);
      const familiar = (await familiarAmong(found, account)).flatMap(({ item }) => item.client ?? []);
      return { key: account?.hash, client: client?.hash, counters: statuses(found), familiar, denial, notes };
    },

    async unlock(target, options) {
      warnOfUnknownOptions(report, 'unlock', options, ['revokeDevices']);
      const { account, client, found, notes } = await search(target);
      const revokedDevices = Boolean(options?.revokeDevices);
      if (revokedDevices && !account) {
        throw new LimiterError('INVALID_OPTIONS', 'revokeDevices needs an account; give a resource or a key.');
      }
      // First, because clearing a device's counter would give its token new guesses.
      if (revokedDevices && account) await revokeDevices(account);
      const targets = found.filter(({ isTarget }) => isTarget);
      const familiar = new Set(await familiarAmong(targets, account));
      // In batches: a botnet leaves thousands of counters on one account.
      for (let start = 0; start < targets.length; start += 25) {
        const batch = targets.slice(start, start + 25);
        await Promise.all(batch.map((one) => clear(one, familiar.has(one))));
      }
      forget((account ?? client)?.id ?? '');
      const hashes = { key: account?.hash, client: client?.hash };
      const cleared = statuses(targets);
      report({ type: 'unlocked', ...hashes, cleared: cleared.length, revokedDevices });
      return { ...hashes, cleared, left: statuses(found.filter(({ isTarget }) => !isTarget)), notes };
    },

    async *locks() {
      const scan = store.scan?.bind(store);
      if (!scan) throw new LimiterError('NOT_SUPPORTED', 'this store cannot list its items; give it a scan method.');
      await loadPatiently();
      let after: string | undefined;
      do {
        const { items, next } = await patiently((signal) => scan(after, signal));
        const locks = items.flatMap(({ key: { partition, sort }, item }) => {
          const status = statusOf(sort, item, scopeOf(sort), inForce().limits, now());
          // The item may be another lockout's, with another threshold, so only a written lock proves anything.
          if (status?.state !== 'locked' || !isHash(partition) || writtenLockEndMs(item) === undefined) return [];
          return { ...status, ...(status.by === 'ip' ? { client: partition } : { key: partition }) };
        });
        yield { scanned: items.length, locks };
        after = next;
      } while (after !== undefined);
    },
  };
}

/** A rate limiter or a concurrency limiter of the same name shares an address's partition. */
function belongsToAnotherLimiter(sort: string, { counts }: Item): boolean {
  return counts !== undefined || ruleOfSortKey(sort) === SLOTS_RULE;
}

/** Of a subject that is given by its hash, nothing else is known. */
function namelessSubject(kind: Subject['kind'], field: string, hash: string | undefined): Subject | undefined {
  return hash === undefined ? undefined : { kind, name: '', id: hash, hash: checkHash(field, hash) };
}
