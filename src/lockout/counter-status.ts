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
}

/** Returns undefined for an item in which nothing counts any more. A rule that is not among `rules` gets the defaults. */
export function statusOf(
  sort: string,
  item: Item,
  by: Scope | 'device',
  rules: readonly Rule[],
  nowMs: number,
): CounterStatus | undefined {
  const name = ruleOfSortKey(sort);
  const rule = ruleNamed(name, by, rules);
  const { state, untilMs } = judge(item, rule, nowMs);
  const { tickets, strikes } = tally(item, rule, nowMs);
  if (tickets.length === 0 && strikes === 0) return undefined;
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
  };
}

function ruleNamed(storedName: string, by: Scope | 'device', rules: readonly Rule[]): Rule {
  if (by === 'device') return deviceRule(rules);
  const rations = rules.filter((rule) => rule.by === 'resource').map((rule) => rationRule(rule, rules));
  const found = [...rules, ...rations].find((rule) => rule.storedName === storedName && rule.by === by);
  return found ?? toRule(storedName, { by });
}
