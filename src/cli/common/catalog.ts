import * as v from 'valibot';
import { duration } from '../../base/duration.js';
import { LimiterError } from '../../base/errors.js';
import { check, fields, flag, isRecord, must } from '../../base/validate.js';
import { limiterFields } from '../../limiter/options.js';
import type { LockoutOptions } from '../../lockout/lockout.js';
import { type RecommendedModes, recommendedRules } from '../../lockout/recommended.js';
import { checkRules, checkSiteRules, DEFAULT_RULES, type RuleSet } from '../../lockout/rules.js';
import { type CapOptions, capFields } from '../../rate/concurrency-limiter.js';
import { type QuotaOptions, quotaFields } from '../../rate/quota.js';
import { badInput } from './failures.js';

export type CodedLockout = Pick<LockoutOptions, 'caseSensitive' | 'trustDevices' | 'trustAddresses' | 'ipv6Prefix'> & {
  readonly rules: RuleSet;
  /** Whether a challenged client has anything to solve. Absent if that is not known. */
  readonly hasCaptcha?: boolean;
};

export type CodedLimiter = CodedLockout | QuotaOptions | CapOptions;

/** A deployment's limiters as coded, by name. */
export type Catalog = ReadonlyMap<string, CodedLimiter>;

const { ipv6Prefix } = limiterFields;
const quotaSchema = fields({ ...quotaFields, ipv6Prefix });
const capSchema = fields({ ...capFields, ipv6Prefix });
const lockoutSchema = fields({
  rules: v.optional(v.unknown(), DEFAULT_RULES),
  modes: v.optional(v.unknown()),
  caseSensitive: v.optional(flag),
  trustDevices: v.optional(flag),
  trustAddresses: v.optional(flag),
  waitIfBusy: v.optional(duration),
  hasCaptcha: v.optional(flag),
  ipv6Prefix,
});

export function toCatalog(data: unknown): Catalog {
  const limiters = check(must<object>(isRecord, 'give an object of limiters by name'), data, 'INVALID_OPTIONS');
  return new Map(Object.entries(limiters).map(([name, coded]) => [name, toLimiter(name, coded)]));
}

function toLimiter(name: string, coded: unknown): CodedLimiter {
  if (isRecord(coded) && 'maxHold' in coded) return check(capSchema, coded, 'INVALID_OPTIONS', [name]);
  if (isRecord(coded) && 'limit' in coded) return check(quotaSchema, coded, 'INVALID_OPTIONS', [name]);
  const { rules, modes, ...lockout } = check(lockoutSchema, coded, 'INVALID_OPTIONS', [name]);
  const isRecommended = typeof rules === 'string' && rules.trim().toLowerCase() === 'recommended';
  if (modes !== undefined && !isRecommended) {
    const problem = `${name}.modes is only for 'rules: recommended'`;
    throw new LimiterError('INVALID_OPTIONS', `${problem}; give each of your rules its own mode.`, [name, 'modes']);
  }
  const checked = isRecommended ? recommendedRules(modes as RecommendedModes) : checkRules(rules, [name, 'rules']);
  return { ...lockout, rules: checkSiteRules(checked, lockout, name) };
}

export function isLockout(coded: CodedLimiter): coded is CodedLockout {
  return 'rules' in coded;
}

export function isQuota(coded: CodedLimiter): coded is QuotaOptions | CapOptions {
  return !isLockout(coded);
}

export function isCap(coded: CodedLimiter): coded is CapOptions {
  return 'maxHold' in coded;
}

/** The limiter of that name or, with no name, the only one of its kind. */
export function chooseLimiter<Coded extends CodedLimiter>(
  catalog: Catalog,
  wanted: string | undefined,
  kind: string,
  isOfKind: (coded: CodedLimiter) => coded is Coded,
): Coded & { readonly name: string } {
  const candidates = [...catalog].flatMap(([name, coded]) => (isOfKind(coded) ? [{ ...coded, name }] : []));
  const chosen = candidates.find(({ name }) => (wanted === undefined ? candidates.length === 1 : name === wanted));
  if (chosen) return chosen;
  if (candidates.length === 0) throw badInput(`No ${kind} is known here; describe yours in a file for --limiters.`);
  const problem = wanted === undefined ? `Choose a ${kind}` : `'${wanted}' is not a ${kind}`;
  throw badInput(`${problem}; give --limiter one of: ${candidates.map(({ name }) => name).join(', ')}.`);
}
