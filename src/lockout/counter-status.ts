import { toWaitSeconds } from '../base/duration.js';
import { clientIn } from '../counters/tickets/ticket.js';
import { ruleOfSortKey } from '../identity/keys.js';
import type { Item } from '../store/contract.js';
import { deviceRule, rationRule } from './derived-rules.js';
import { type Mode, type Rule, type Scope, toRule } from './rules.js';
import { judge, tally } from './verdict.js';

export interface CounterStatus {
  readonly rule: string;
  readonly by: Scope | 'device';
  /** A locked counter refuses only if its rule is enforced. */
  readonly mode: Mode;
  /** Tells one address's or device's counter from another's. */
  readonly id: string;
  /** For a pair counter: its client, as events have it. */
  readonly client?: string;
  /** `'revoked'` is a device that has used up its locks. */
  readonly state: 'open' | 'busy' | 'locked' | 'revoked';
  readonly failures: number;
  readonly maxFailures: number;
  /** Locks already served, for a progressive rule. */
  readonly strikes: number;
  readonly retryAfterSeconds?: number;
  /** The lockout has no rule of this name. `state` and `failures` are what is stored, and the rest are defaults. */
  readonly unknownRule?: true;
}

/** Returns undefined for an item in which nothing counts any more. */
export function statusOf(
  sort: string,
  item: Item,
  by: Scope | 'device',
  rules: readonly Rule[],
  nowMs: number,
): CounterStatus | undefined {
  const name = ruleOfSortKey(sort);
  const known = ruleNamed(name, by, rules);
  const rule = known ?? toRule(name, { by: by === 'device' ? 'resource+ip' : by });
  // Without its threshold and its window, only a written lock shows that a counter is locked.
  const judgedBy = known ?? { ...rule, maxFailures: Number.POSITIVE_INFINITY, windowMs: Number.POSITIVE_INFINITY };
  const { state, untilMs } = judge(item, judgedBy, nowMs);
  const { tickets, strikes } = tally(item, judgedBy, nowMs);
  const hasExpired = !known && (item.expiresAtSeconds ?? 0) * 1000 <= nowMs;
  if (hasExpired || (tickets.length === 0 && strikes === 0)) return undefined;
  const client = clientIn(item);
  return {
    rule: name,
    by,
    mode: rule.mode,
    id: sort.slice(name.length + 1),
    ...(client && { client }),
    state,
    failures: tickets.length,
    maxFailures: rule.maxFailures,
    strikes,
    ...(untilMs && { retryAfterSeconds: toWaitSeconds(untilMs - nowMs) }),
    ...(!known && { unknownRule: true }),
  };
}

function ruleNamed(storedName: string, by: Scope | 'device', rules: readonly Rule[]): Rule | undefined {
  if (by === 'device') return deviceRule(rules);
  const rations = rules.filter((rule) => rule.by === 'resource').map((rule) => rationRule(rule, rules));
  return [...rules, ...rations].find((rule) => rule.storedName === storedName && rule.by === by);
}
