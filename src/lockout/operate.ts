import { toWaitSeconds } from '../base/duration.js';
import { LimiterError } from '../base/errors.js';
import type { Hashes } from '../base/events.js';
import { show } from '../base/validate.js';
import { inRanges, parseAddress } from '../identity/address.js';
import { type Keyring, ruleOfSortKey, type Subject } from '../identity/keyring.js';
import { normalizeResource } from '../identity/resource.js';
import { POLICY_KEY } from '../policy/document.js';
import type { InForce } from '../policy/live.js';
import type { Item, ItemKey } from '../store/contract.js';
import { Deadline } from '../store/resilient/deadline.js';
import { type Engine, toMirrorId, UNKNOWN_CLIENT } from '../store/resilient/engine.js';
import { deviceRule } from './devices.js';
import { DEVICE_RULE, type Mode, type Rule, type Scope, toRule } from './rules.js';
import { carryOver, judge } from './slots.js';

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
  readonly engine: Engine;
  readonly caseSensitive: boolean | undefined;
  inForce(): InForce<readonly Rule[]>;
}

interface Identity {
  readonly resource?: Subject;
  readonly address?: Subject;
}

interface Found {
  readonly key: ItemKey;
  /** Absent for an item in which nothing counts any more. */
  readonly status: CounterStatus | undefined;
  readonly isTarget: boolean;
}

// An operator can wait, and would rather have an error than an answer from memory.
const patiently = (): Deadline => new Deadline(10_000);

export async function inspect(operator: Operator, target: Target): Promise<Inspection> {
  const { found, hashes, notes } = await search(operator, target);
  return { ...hashes, counters: statuses(found), notes };
}

export async function unlock(operator: Operator, target: Target): Promise<Unlocked> {
  const { store, mirror, localKeyring } = operator.engine;
  const { found, hashes, notes, identity } = await search(operator, target);
  const targets = found.filter(({ isTarget }) => isTarget);
  // In batches: a botnet leaves thousands of counters on one account.
  for (let start = 0; start < targets.length; start += 25) {
    const batch = targets.slice(start, start + 25);
    await Promise.all(batch.map(({ key }) => patiently().run((signal) => store.remove(key, signal))));
  }

  const { resource, address } = identity;
  const prefixes =
    resource && address
      ? operator.inForce().limits.map(({ name }) => toMirrorId(localKeyring.itemKey(resource, name, address.id)))
      : subjectsOf(identity).map((subject) => localKeyring.partition(subject));
  mirror.forget((id) => prefixes.some((prefix) => id.startsWith(prefix)));

  return { ...hashes, cleared: statuses(targets), left: statuses(found.filter(({ isTarget }) => !isTarget)), notes };
}

async function search(
  operator: Operator,
  target: Target,
): Promise<{ found: Found[]; hashes: Hashes; notes: string[]; identity: Identity }> {
  const { engine } = operator;
  const identity = identify(operator, target);
  const { resource, address } = identity;
  const keyring = await engine.secret.load(patiently());
  const readPolicy = (): Promise<Item> => patiently().run((signal) => engine.store.read(POLICY_KEY, signal));
  await engine.policy?.refresh(readPolicy, engine.now(), engine.report);

  const { limits: rules, deny } = operator.inForce();
  const found: Found[] = [];
  for (const subject of subjectsOf(identity)) {
    for await (const { key, item } of listAll(engine, keyring.partition(subject))) {
      const by = scopeOf(keyring, subject, key);
      const name = ruleOfSortKey(key.sort);
      const isThisPair = resource && address && key.sort === keyring.itemKey(resource, name, address.id).sort;
      if (address && by === 'resource+ip' && !isThisPair) continue;
      const status = statusOf(key, item, ruleFor(rules, name, by), engine.now());
      found.push({ key, status, isTarget: !(resource && address) || by === 'resource+ip' });
    }
  }
  const hashes = { key: resource && keyring.partition(resource), client: address && keyring.partition(address) };
  const notes = notesFor(identity, rules);
  if (inRanges(parseAddress(target.ip), deny)) notes.push("The address is on the live policy's deny list.");
  return { found, hashes, notes, identity };
}

function identify({ engine, caseSensitive }: Operator, { resource, ip }: Target): Identity {
  if (resource === undefined && ip === undefined) {
    throw new LimiterError('INVALID_OPTIONS', 'the target is empty; give a resource, an ip, or both.');
  }
  const address = parseAddress(ip);
  if (ip !== undefined && ip !== UNKNOWN_CLIENT && !address) {
    throw new LimiterError('INVALID_ADDRESS', `ip is ${show(ip)}; give an address such as '203.0.113.7'.`);
  }
  return {
    ...(resource !== undefined && {
      resource: { kind: 'resource', id: normalizeResource(resource, { caseSensitive }) },
    }),
    ...(ip !== undefined && { address: { kind: 'address', id: address ? engine.clientOf(address) : UNKNOWN_CLIENT } }),
  };
}

function subjectsOf({ resource, address }: Identity): Subject[] {
  return [resource, address].filter((subject) => subject !== undefined);
}

async function* listAll({ store }: Engine, partition: string): AsyncGenerator<{ key: ItemKey; item: Item }> {
  let after: string | undefined;
  do {
    const page = await patiently().run((signal) => store.list(partition, after, signal));
    for (const { sort, item } of page.items) yield { key: { partition, sort }, item };
    after = page.next;
  } while (after !== undefined);
}

// Read from the key and not from the rules, so that the items of a rule unknown here are still found and freed.
function scopeOf(keyring: Keyring, subject: Subject, { sort }: ItemKey): Scope | 'device' {
  const name = ruleOfSortKey(sort);
  if (subject.kind === 'address') return 'ip';
  if (name === DEVICE_RULE) return 'device';
  return sort === keyring.itemKey(subject, name, '').sort ? 'resource' : 'resource+ip';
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

function notesFor({ resource, address }: Identity, rules: readonly Rule[]): string[] {
  const unseen = rules.filter((rule) => (rule.by === 'ip' ? !address : !resource)).map((rule) => rule.name);
  const missing = resource ? 'an address' : 'a resource';
  return unseen.map((name) => `Rule '${name}' was not looked at; give ${missing} to find its counters.`);
}
