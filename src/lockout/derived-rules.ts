// Two kinds of counter have no rule of their own in the options. Both take their threshold from the pair rule.
import { DEVICE_LIFETIME_MS } from '../identity/keyring.js';
import { DEVICE_RULE, type Rule, toRule } from './rules.js';

function pairRuleOf(rules: readonly Rule[]): Rule {
  return rules.find((rule) => rule.by === 'resource+ip') ?? toRule('pair', { by: 'resource+ip' });
}

/**
 * A device gets the pair rule's budget twice. Its failures never age out, so a thief cannot stretch them by
 * guessing slowly, and after the second lock the token is ignored.
 */
export function deviceRule(rules: readonly Rule[]): Rule {
  const pair = pairRuleOf(rules);
  const [first = 0, second = first] = pair.lockForMs;
  return {
    ...toRule(DEVICE_RULE, { by: 'resource+ip', maxFailures: pair.maxFailures }),
    by: 'device',
    mode: pair.mode === 'shadow' ? 'shadow' : 'enforce',
    windowMs: DEVICE_LIFETIME_MS,
    lockForMs: [first, second],
    maxLocks: 2,
  };
}

/** While a rule in ration mode is tripped, each address gets the pair rule's budget once. */
export function rationRule(tripped: Rule, rules: readonly Rule[], trippedUntilMs?: number): Rule {
  const longestMs = Math.max(...tripped.lockForMs);
  return {
    ...toRule(tripped.name, { by: 'resource+ip', maxFailures: pairRuleOf(rules).maxFailures }),
    storedName: `${tripped.name}/ration`,
    distinct: tripped.distinct,
    windowMs: longestMs,
    lockForMs: [longestMs],
    locksEndByMs: trippedUntilMs,
  };
}
