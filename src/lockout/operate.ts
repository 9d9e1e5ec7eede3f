// What an operator does. It goes straight to the store, since an error is better here than an answer from memory.
import { LimiterError } from '../base/errors.js';
import type { Hashes } from '../base/events.js';
import type { Refusal } from '../base/refusal.js';
import { warnOfUnknownOptions } from '../base/reporter.js';
import { patiently } from '../base/timeout.js';
import { parseAddress } from '../identity/address.js';
import { isHash, type Subject } from '../identity/keys.js';
import type { Item } from '../store/contract.js';
import { listAll } from '../store/list-all.js';
import type { LockoutContext } from './attempt-record.js';
import { type CounterStatus, statusOf } from './counter-status.js';
import { dryRun } from './dry-run.js';
import { isFamiliar } from './familiar.js';
import { revocationOf, revokedAt, revoking } from './revocation.js';
import { type Rule, toRule } from './rules.js';
import { type Found, scopeByName, search, type Target } from './search.js';
import { remembering, writtenLockEndMs } from './verdict.js';

export interface Inspection extends Hashes {
  /**
   * Present if `begin` would refuse an attempt with no device token. With no address that is an attempt from a new
   * one, and with no account an attempt on any.
   */
  readonly refusal?: Refusal;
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
  /** An address rule's lock has only `client`, and a site rule's has neither hash. */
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

/** Gives an emptied pair counter its lifetime. */
const FAMILIAR_PAIR: Rule = { ...toRule('pair', { by: 'resource+ip' }), remembersSignIns: true };

/** A botnet leaves thousands of counters on one account. */
const REMOVALS_AT_A_TIME = 25;

export function operator(context: LockoutContext): Operator {
  return {
    inspect: (target) => inspect(context, target),
    unlock: (target, options) => unlock(context, target, options),
    locks: () => locks(context),
  };
}

async function inspect(context: LockoutContext, target: Target): Promise<Inspection> {
  const searched = await search(context, target);
  const { account, client, found } = searched;
  const revocation = await revocationFor(context, account, found);
  const denial = context.inForce().refusalFor(parseAddress(target.ip), () => client?.hash);
  return {
    key: account?.hash,
    client: client?.hash,
    refusal: await dryRun(context, target, searched, revocation),
    counters: statusesOf(found),
    familiar: familiarAmong(found, revocation, context.now()).flatMap(({ item }) => item.client ?? []),
    denial,
    notes: [...searched.notes, ...notesOn(denial)],
  };
}

async function unlock(
  context: LockoutContext,
  target: Target,
  options?: { readonly revokeDevices?: boolean },
): Promise<Unlocked> {
  const { keys, report, forget, now } = context;
  warnOfUnknownOptions(report, 'unlock', options, ['revokeDevices']);
  const { account, client, found, notes } = await search(context, target);
  const revokedDevices = Boolean(options?.revokeDevices);
  if (revokedDevices && !account) {
    throw new LimiterError('INVALID_OPTIONS', 'revokeDevices needs an account; give a resource or a key.');
  }
  // Revoke first, because clearing a device's counter would give its token new guesses.
  if (revokedDevices && account) await revokeDevices(context, account);

  const targets = found.filter(({ isTarget }) => isTarget);
  const familiar = new Set(familiarAmong(targets, await revocationFor(context, account, targets), now()));
  await forEachInGroups(targets, (one) => clear(context, one, familiar.has(one)));
  for (const subject of [account ?? client, target.site && keys.subject('site', '')]) if (subject) forget(subject.id);

  const hashes = { key: account?.hash, client: client?.hash };
  const cleared = statusesOf(targets);
  report({ type: 'unlocked', ...hashes, cleared: cleared.length, revokedDevices });
  const denial = context.inForce().refusalFor(parseAddress(target.ip), () => client?.hash);
  const left = statusesOf(found.filter(({ isTarget }) => !isTarget));
  return { ...hashes, cleared, left, notes: [...notes, ...notesOn(denial)] };
}

async function* locks({ store, keys, inForce, now, loadPatiently }: LockoutContext): AsyncIterable<LocksPage> {
  const scan = store.scan?.bind(store);
  if (!scan) throw new LimiterError('NOT_SUPPORTED', 'this store cannot list its items; give it a scan method.');
  await loadPatiently();
  const site = keys.subject('site', '').hash;
  let after: string | undefined;
  do {
    const { items, next } = await patiently((signal) => scan(after, signal));
    const { limits } = inForce();
    const locks = items.flatMap(({ key: { partition, sort }, item }) => {
      const status = statusOf(sort, item, partition === site ? 'site' : scopeByName(sort, limits), limits, now());
      // The item may be another lockout's, with another threshold, so only a written lock proves anything.
      if (status?.state !== 'locked' || !isHash(partition) || writtenLockEndMs(item) === undefined) return [];
      if (status.by === 'site') return status;
      return { ...status, ...(status.by === 'ip' ? { client: partition } : { key: partition }) };
    });
    yield { scanned: items.length, locks };
    after = next;
  } while (after !== undefined);
}

async function revokeDevices({ store, keys, now, forget }: LockoutContext, account: Subject): Promise<void> {
  const revocation = revocationOf(keys, account.hash);
  const key = revocation.key();
  if (!key || !account.hash) return;
  const change = revoking(await patiently((signal) => store.read(key, signal)), now());
  await patiently((signal) => store.write(key, change, signal));
  forget(revocation.id);

  // A wrong guess may be the new password.
  const partition = account.hash;
  const guesses: string[] = [];
  for await (const { sort, item } of listAll(store, partition)) if (item.guesses) guesses.push(sort);
  await forEachInGroups(guesses, (sort) => patiently((signal) => store.remove({ partition, sort }, signal)));
}

/** It is read only if one of the counters records a sign-in, which a revocation would make void. */
async function revocationFor(
  { store, keys }: LockoutContext,
  account: Subject | undefined,
  found: readonly Found[],
): Promise<Item> {
  const key = account && found.some(({ item }) => item.signIn) && revocationOf(keys, account.hash).key();
  return key ? patiently((signal) => store.read(key, signal)) : {};
}

function familiarAmong(found: readonly Found[], revocation: Item, nowMs: number): Found[] {
  return found.filter(({ item }) => isFamiliar(item, revokedAt(revocation), nowMs));
}

/** Deletes a counter. A familiar address stays so, because an unlock says nothing against it. */
async function clear({ store, now }: LockoutContext, { key, item }: Found, staysFamiliar: boolean): Promise<void> {
  await patiently((signal) => store.remove(key, signal));
  if (!staysFamiliar || !item.signIn) return;
  const change = remembering(FAMILIAR_PAIR, item.signIn, item.client, now());
  await patiently((signal) => store.write(key, change, signal));
}

/** The site's counter always holds someone's failures, so it is listed only if it was asked for or can refuse. */
function statusesOf(found: readonly Found[]): CounterStatus[] {
  return found.flatMap(({ status, isTarget }) => {
    const canRefuse = status?.state !== 'open' && (status?.mode !== 'shadow' || status.unknownRule);
    return status && (status.by !== 'site' || isTarget || canRefuse) ? status : [];
  });
}

function notesOn(denial: Refusal | undefined): string[] {
  if (denial?.rule === 'ban') return [`The address is banned for ${denial.retryAfterSeconds} s more.`];
  return denial ? ["The address is on the live policy's deny list."] : [];
}

async function forEachInGroups<T>(list: readonly T[], work: (one: T) => Promise<void>): Promise<void> {
  for (let start = 0; start < list.length; start += REMOVALS_AT_A_TIME) {
    await Promise.all(list.slice(start, start + REMOVALS_AT_A_TIME).map(work));
  }
}
