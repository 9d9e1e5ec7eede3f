import * as v from 'valibot';
import { DURATION_REMEDY, type Duration, duration, isDuration, mustBeDuration, toMs } from '../base/duration.js';
import { LimiterError } from '../base/errors.js';
import { both, check, fields, flag, isRecord, label, must, oneOf, type Schema, wholeNumber } from '../base/validate.js';
import type { Overrides } from '../policy/document.js';

export type Scope = 'resource+ip' | 'ip' | 'resource' | 'site';
export type Mode = 'enforce' | 'shadow' | 'challenge' | 'ration';

export interface RuleOptions {
  readonly by: Scope;
  /** Default 5. */
  readonly maxFailures?: number;
  /** Default `'5m'`. */
  readonly window?: Duration;
  /** A list makes each lock longer than the last, until a success or a quiet day. Default `'5m'`. */
  readonly lockFor?: Duration | readonly Duration[];
  /** Default `'enforce'`, but `'shadow'` by resource and by site, because anyone can trip those. */
  readonly mode?: Mode;
  /** Default: only by `'resource+ip'`. By address, it lets a sprayer start afresh by signing in as themselves. */
  readonly clearOnSuccess?: boolean;
  /** Counts a repeated wrong `guess` once. Default false. */
  readonly distinct?: boolean;
}

export type RuleSet = Readonly<Record<string, RuleOptions>>;

export interface Rule {
  readonly name: string;
  /** Names its counters in the store. */
  readonly storedName: string;
  readonly by: Scope | 'device';
  readonly mode: Mode;
  readonly maxFailures: number;
  readonly windowMs: number;
  readonly lockForMs: readonly number[];
  readonly clearOnSuccess: boolean;
  readonly distinct: boolean;
  /** Its counters record successes, which make an address familiar. */
  readonly remembersSignIns: boolean;
  /** No lock lasts beyond this. */
  readonly locksEndByMs?: number;
  /** Once this many locks are served, the counter stays closed. */
  readonly maxLocks: number;
}

export const DEVICE_RULE = 'device';
export const DEFAULT_RULES: RuleSet = { pair: { by: 'resource+ip' } };

const NARROWEST_FIRST: readonly Scope[] = ['resource+ip', 'ip', 'resource', 'site'];
const STRICTEST_FIRST: readonly Mode[] = ['enforce', 'challenge', 'ration', 'shadow'];

export const ruleFields: { readonly [Name in keyof RuleOptions]-?: Schema<RuleOptions[Name]> } = {
  by: oneOf(NARROWEST_FIRST),
  // Each failure is a ticket on one item, and an item holds 400 kB.
  maxFailures: v.optional(wholeNumber(1, 10_000)),
  window: v.optional(duration),
  lockFor: v.optional(
    mustBeDuration<Duration | Duration[]>(
      (value) => isDuration(value) || (Array.isArray(value) && value.length > 0 && value.every(isDuration)),
      `${DURATION_REMEDY}, or a list of them`,
    ),
  ),
  mode: v.optional(oneOf(STRICTEST_FIRST)),
  clearOnSuccess: v.optional(flag),
  distinct: v.optional(flag),
};

const someRules = must<RuleSet>(
  (value) => isRecord(value) && Object.keys(value).length > 0,
  "give at least one named rule, such as { pair: { by: 'resource+ip' } }",
);
const ruleName = both(
  label,
  must((name) => name !== DEVICE_RULE, 'trusted devices count under that name, so choose another'),
);
const accountRule = fields(ruleFields);
const otherRule = fields({
  ...ruleFields,
  mode: v.optional(
    both(
      oneOf(STRICTEST_FIRST),
      must<Mode>((mode) => mode !== 'ration', "only a rule by 'resource' can have that mode"),
    ),
  ),
});

/** Returns a copy. `path` is where the rules sit, for the error. */
export function checkRules(rules: unknown, path: readonly string[]): RuleSet {
  const given = check(someRules, rules, 'INVALID_POLICY', path);
  const entries = Object.entries(given).map(([name, options]) => {
    const rulePath = [...path, name];
    const schema = isRecord(options) && options.by === 'resource' ? accountRule : otherRule;
    return [check(ruleName, name, 'INVALID_POLICY', rulePath), check(schema, options, 'INVALID_POLICY', rulePath)];
  });
  return Object.fromEntries(entries);
}

export function withDefaults(options: RuleOptions): Required<RuleOptions> {
  return {
    by: options.by,
    maxFailures: options.maxFailures ?? 5,
    window: options.window ?? '5m',
    lockFor: options.lockFor ?? '5m',
    mode: options.mode ?? (options.by === 'resource' || options.by === 'site' ? 'shadow' : 'enforce'),
    clearOnSuccess: options.clearOnSuccess ?? options.by === 'resource+ip',
    distinct: options.distinct ?? false,
  };
}

export function toRule(name: string, options: RuleOptions): Rule {
  const { window, lockFor, ...rest } = withDefaults(options);
  const times = { windowMs: toMs(window), lockForMs: [lockFor].flat().map(toMs) };
  return { name, storedName: name, ...rest, ...times, maxLocks: Infinity, remembersSignIns: false };
}

/** In the order of reservation. Narrowest first, so that a locked client spends nothing of the wider budgets. */
export function toRules(rules: RuleSet, trustsAddresses: boolean = false): Rule[] {
  const scopes: readonly string[] = NARROWEST_FIRST;
  const rank = (rule: Rule): number =>
    scopes.indexOf(rule.by) * STRICTEST_FIRST.length + STRICTEST_FIRST.indexOf(rule.mode);
  const sorted = Object.entries(rules)
    .map(([name, options]) => toRule(name, options))
    .sort((a, b) => rank(a) - rank(b));
  // A familiar address skips the wider rules, which is safe only while a pair rule is enforced.
  return sorted.map((rule, index) => ({
    ...rule,
    remembersSignIns: trustsAddresses && index === 0 && isEnforcedPair(rule),
  }));
}

/** Whether the rule counts more than one pair. Trusted devices and familiar addresses skip such rules. */
export function isWide({ by }: Rule): boolean {
  return by !== 'resource+ip' && by !== 'device';
}

function isEnforcedPair({ by, mode }: Rule): boolean {
  return by === 'resource+ip' && mode === 'enforce';
}

/** Whether the rule counts the failures of many users. A success takes its own pair's failures out of such a rule. */
export function isShared({ by }: Rule): boolean {
  return by === 'ip' || by === 'site';
}

/**
 * The rules for a client with no trusted device. An address on the allow list skips the shared ones. An unreadable
 * address skips the address rules if a pair rule is enforced, because all such clients would be locked out together.
 */
export function rulesForStranger(rules: readonly Rule[], isAllowed: boolean, hasAddress: boolean): readonly Rule[] {
  if (isAllowed) return rules.filter((rule) => !isShared(rule));
  return !hasAddress && rules.some(isEnforcedPair) ? rules.filter((rule) => rule.by !== 'ip') : rules;
}

export interface Trust {
  readonly trustDevices?: boolean;
  readonly trustAddresses?: boolean;
}

/** Anyone can trip a rule by site, so it may be enforced only if known clients skip it. `path` is for the error. */
export function checkSiteRules(rules: RuleSet, trust: Trust, path: string): RuleSet {
  const resolved = toRules(rules, trust.trustAddresses);
  const enforced = resolved.find(({ by, mode }) => by === 'site' && mode === 'enforce');
  if (!enforced || trust.trustDevices || resolved.some(({ remembersSignIns }) => remembersSignIns)) return rules;
  const problem = `${path}.${enforced.name}.mode is 'enforce' by 'site', which would let anyone shut everybody out`;
  const remedy = "turn on trustDevices, or trustAddresses with an enforced pair rule, or use 'challenge' or 'shadow'";
  throw new LimiterError('INVALID_POLICY', `${problem}; ${remedy}.`, [path, enforced.name, 'mode']);
}

/** A policy may change any rule's thresholds and mode, and add rules, which start in shadow mode. */
export function overrideRules(limiter: string, rules: RuleSet, overrides: Overrides): RuleSet {
  const merged = new Map<string, unknown>(Object.entries(rules));
  for (const [name, override] of Object.entries(overrides)) {
    const coded = Object.hasOwn(rules, name) ? rules[name] : undefined;
    const by = isRecord(override) ? override.by : undefined;
    const refuse = (problem: string): LimiterError =>
      new LimiterError('INVALID_POLICY', `${limiter}.${name} ${problem}.`, [limiter, name]);
    if (!coded && by === undefined) {
      throw refuse(`is not a rule; use one of ${Object.keys(rules).join(', ')}, or give it a 'by' to add a new one`);
    }
    if (coded && by !== undefined && by !== coded.by) {
      throw refuse(`counts by '${coded.by}', which a policy cannot change; add a rule with another name`);
    }
    merged.set(name, isRecord(override) ? { ...(coded ?? { mode: 'shadow' }), ...override } : override);
  }
  return checkRules(Object.fromEntries(merged), [limiter]);
}
