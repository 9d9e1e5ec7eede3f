// Editing and checking a policy, as pure functions.

import { isAmbiguous, isDuration, toMs } from '../../base/duration.js';
import { LimiterError } from '../../base/errors.js';
import { without } from '../../base/lists.js';
import { isRecord } from '../../base/validate.js';
import { checkSiteRules, overrideRules, ruleFields, withDefaults } from '../../lockout/rules.js';
import { toPolicy } from '../../policy/document.js';
import { capFields, overrideCap } from '../../rate/concurrency-limiter.js';
import { overrideQuota, quotaFields } from '../../rate/quota.js';
import { type Catalog, isCap, isLockout } from '../common/catalog.js';

export type PolicyDocument = Readonly<Record<string, unknown>>;

export interface Difference {
  readonly path: string;
  /** The values, or for an address list only the ranges, that went and came. */
  readonly removed: readonly unknown[];
  readonly added: readonly unknown[];
}

export const ADDRESS_LISTS: readonly string[] = ['allow', 'deny'];

/** The values in force, by dotted path. Throws for a policy that the functions would refuse or ignore. */
export function valuesInForce(document: unknown, catalog: Catalog): Map<string, unknown> {
  const { overrides } = toPolicy(document);
  for (const name of overrides.keys()) if (!catalog.has(name)) throw unknownName([name], topLevelNames(catalog));
  const limiters = [...catalog].map(([name, coded]) => {
    const own = overrides.get(name) ?? {};
    if (isCap(coded)) return [name, overrideCap(name, coded, own)];
    if (!isLockout(coded)) return [name, overrideQuota(name, coded, own)];
    const rules = Object.entries(checkSiteRules(overrideRules(name, coded.rules, own), coded, name));
    return [name, Object.fromEntries(rules.map(([rule, options]) => [rule, withDefaults(options)]))];
  });
  const { allow = [], deny = [] } = document as PolicyDocument;
  return flatten({ ...Object.fromEntries(limiters), allow, deny });
}

/** Each rule adds a write to every attempt, so more rules than this are surely a mistake. */
const MAX_RULES = 100;

/** For a policy that is about to be stored. One that is stored already stays readable. */
export function checkRuleCount(document: PolicyDocument): void {
  for (const [name, rules] of Object.entries(document)) {
    const count = isRecord(rules) ? Object.keys(rules).length : 0;
    if (count <= MAX_RULES) continue;
    throw new LimiterError(
      'INVALID_POLICY',
      `${name} has ${count} rules, over the limit of ${MAX_RULES}; give fewer.`,
      [name],
    );
  }
}

/** What is valid, and probably not meant. */
export function warningsAbout(values: ReadonlyMap<string, unknown>, catalog: Catalog): string[] {
  const lacksCaptcha = (path: string): boolean =>
    [...catalog].some(([name, coded]) => path.startsWith(`${name}.`) && isLockout(coded) && coded.hasCaptcha === false);
  return [...values]
    .filter(([path, value]) => value === 'challenge' && lacksCaptcha(path))
    .map(
      ([path]) => `${path} is 'challenge' with no CAPTCHA to solve, so it locks; deploy with captcha, or use 'ration'.`,
    );
}

/** The CLI cannot see whether the code gives its callers plans. */
export function notesOnPlans(changes: readonly Difference[], catalog: Catalog): string[] {
  return changes
    .filter(({ path }) => path.endsWith('.limit') && catalog.has(path.slice(0, -'.limit'.length)))
    .map(({ path }) => `A caller's own limit, from a plan in your code, wins over ${path}. Nothing changes for those.`);
}

export function flatten(value: unknown, path: readonly string[] = []): Map<string, unknown> {
  if (!isRecord(value)) return new Map([[path.join('.'), value]]);
  return new Map(Object.entries(value).flatMap(([name, inner]) => [...flatten(inner, [...path, name])]));
}

export function differences(before: ReadonlyMap<string, unknown>, after: ReadonlyMap<string, unknown>): Difference[] {
  const paths = [...new Set([...before.keys(), ...after.keys()])];
  return paths
    .filter((path) => JSON.stringify(before.get(path)) !== JSON.stringify(after.get(path)))
    .map((path) => {
      const old = entriesAt(path, before);
      const now = entriesAt(path, after);
      return { path, removed: without(old, now), added: without(now, old) };
    });
}

/** An address list's ranges, or any other setting as a list of one. */
function entriesAt(path: string, values: ReadonlyMap<string, unknown>): unknown[] {
  const value = values.get(path);
  if (value === undefined) return [];
  return ADDRESS_LISTS.includes(path) ? [...new Set([value].flat())] : [value];
}

/** Only a lease that the policy sets is refused. A limit may always be lowered, and then bounds the coded lease. */
export function checkLeases(
  changes: readonly Difference[],
  set: ReadonlyMap<string, unknown>,
  values: ReadonlyMap<string, unknown>,
): void {
  for (const limiter of changes.flatMap(({ path }) => /^(.+)\.(lease|limit)$/.exec(path)?.[1] ?? [])) {
    const [lease, limit] = [Number(set.get(`${limiter}.lease`)), Number(values.get(`${limiter}.limit`))];
    if (lease > limit) {
      throw new LimiterError(
        'INVALID_POLICY',
        `${limiter}.lease is ${lease}; give at most the limit, which is ${limit}.`,
      );
    }
  }
}

export function display(value: unknown): string {
  return Array.isArray(value) ? `[${value.join(', ')}]` : String(value);
}

/** One spelling for each value, so that `5 min`, `5m` and `"300s"` are stored and compared as the same. */
export function canonical(value: unknown, name: string = '', depth: number = 0): unknown {
  // `deny:` with nothing under it, or with one range in place of a list.
  if (depth === 1 && ADDRESS_LISTS.includes(name) && !Array.isArray(value)) {
    return canonical(value === null ? [] : [value], name, depth);
  }
  if (Array.isArray(value)) return value.map((item) => canonical(item, name, depth + 1));
  if (isRecord(value)) {
    const entries = Object.entries(value).sort(([a], [b]) => a.localeCompare(b, 'en'));
    return Object.fromEntries(entries.map(([key, inner]) => [key.trim(), canonical(inner, key.trim(), depth + 1)]));
  }
  if (typeof value !== 'string') return value;
  // Kept as typed, so that it is refused.
  if (isAmbiguous(value)) return value;
  const text = value.trim().toLowerCase();
  if (isDuration(text)) return shortestDuration(toMs(text));
  if (/^(0|[1-9]\d*|true|false)$/.test(text)) return JSON.parse(text);
  return text;
}

function shortestDuration(ms: number): string {
  const unit = ['d', 'h', 'm', 's'].find((candidate) => ms % toMs(`1${candidate}`) === 0) ?? 'ms';
  return `${ms / toMs(`1${unit}`)}${unit}`;
}

/** Splits a dotted path by the names that exist, since a name may itself hold a dot. */
export function parsePath(path: string, catalog: Catalog): string[] {
  if (ADDRESS_LISTS.includes(path)) return [path];
  const [limiter, coded] =
    [...catalog].sort(([a], [b]) => b.length - a.length).find(([name]) => `${path}.`.startsWith(`${name}.`)) ?? [];
  if (!limiter || !coded) throw unknownName([path.split('.')[0] ?? ''], topLevelNames(catalog));
  const rest = path.slice(limiter.length + 1);
  if (rest === '') return [limiter];
  const [, rule = rest, field] = isLockout(coded) ? (/^(.+)\.([^.]*)$/.exec(rest) ?? []) : [];
  const parts = field === undefined ? [limiter, rule] : [limiter, rule, field];
  const ownFields = isCap(coded) ? capFields : quotaFields;
  const fieldNames = Object.keys(isLockout(coded) ? ruleFields : ownFields);
  const namesField = !isLockout(coded) || field !== undefined;
  if (namesField && !fieldNames.includes(parts.at(-1) ?? '')) throw unknownName(parts, fieldNames);
  return parts;
}

export function withValue(parent: unknown, [name, ...rest]: readonly string[], value: unknown): unknown {
  if (name === undefined) return value;
  const siblings = isRecord(parent) ? parent : {};
  return { ...siblings, [name]: withValue(Object.hasOwn(siblings, name) ? siblings[name] : {}, rest, value) };
}

/** Drops what lies at or under `path`, and any section that this empties. */
export function withoutPath(document: PolicyDocument, path: string, prefix: string = ''): PolicyDocument {
  const kept = Object.entries(document).flatMap(([name, value]) => {
    if (prefix + name === path) return [];
    const rest = isRecord(value) ? withoutPath(value, path, `${prefix}${name}.`) : value;
    return isRecord(rest) && Object.keys(rest).length === 0 ? [] : [[name, rest]];
  });
  return Object.fromEntries(kept);
}

function topLevelNames(catalog: Catalog): string[] {
  return [...catalog.keys(), ...ADDRESS_LISTS];
}

export function unknownName(path: readonly string[], valid: readonly string[]): LimiterError {
  return new LimiterError('INVALID_POLICY', `${path.join('.')} is not known; use one of ${valid.join(', ')}.`, path);
}
