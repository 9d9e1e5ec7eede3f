import { check, fields } from '../base/validate.js';
import { type Mode, type RuleOptions, ruleFields } from './rules.js';

export type RecommendedRules = Readonly<Record<'pair' | 'address' | 'account', RuleOptions>>;

/**
 * Rules that stop both a burst and a patient attacker. Use them with `trustDevices`, `trustAddresses` and a `guess`.
 * `account` is the account rule's mode. Make it `'enforce'` or `'challenge'` once the owner has a way back in.
 *
 * @example
 * createLockout({ name: 'login', store, secret, rules: recommendedRules(), trustDevices: true, trustAddresses: true });
 */
export function recommendedRules(options: { readonly account?: Mode } = {}): RecommendedRules {
  const { account: mode = 'ration' } = check(fields({ account: ruleFields.mode }), options, 'INVALID_OPTIONS');
  return {
    pair: { by: 'resource+ip', maxFailures: 5, window: '5m', lockFor: '5m' },
    address: { by: 'ip', maxFailures: 100, window: '1d', lockFor: ['15m', '1h', '1d'], distinct: true },
    account: { by: 'resource', maxFailures: 100, window: '30d', lockFor: '30d', distinct: true, mode },
  };
}
