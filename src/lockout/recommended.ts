import * as v from 'valibot';
import { check, fields, oneOf } from '../base/validate.js';
import { type Mode, type RuleOptions, ruleFields } from './rules.js';

export type RecommendedRules = Readonly<Record<'pair' | 'address' | 'account' | 'site', RuleOptions>>;

export interface RecommendedModes {
  /** Default `'ration'`. Make it `'enforce'` or `'challenge'` once the owner has a way back in. */
  readonly account?: Mode;
  /** Default `'shadow'`. Make it `'challenge'` if you have a CAPTCHA. */
  readonly site?: 'shadow' | 'challenge' | 'enforce';
}

/**
 * Rules that stop a burst and a patient attacker, and report credential stuffing.
 * Use them with `trustDevices`, `trustAddresses` and a `guess`.
 *
 * @example
 * createLockout({ name: 'login', store, secret, rules: recommendedRules(), trustDevices: true, trustAddresses: true });
 */
export function recommendedRules(modes: RecommendedModes = {}): RecommendedRules {
  const schema = fields({ account: ruleFields.mode, site: v.optional(oneOf(['shadow', 'challenge', 'enforce'])) });
  const { account = 'ration', site = 'shadow' } = check(schema, modes, 'INVALID_OPTIONS');
  return {
    pair: { by: 'resource+ip', maxFailures: 5, window: '5m', lockFor: '5m' },
    address: { by: 'ip', maxFailures: 100, window: '1d', lockFor: ['15m', '1h', '1d'], distinct: true },
    account: { by: 'resource', maxFailures: 100, window: '30d', lockFor: '30d', distinct: true, mode: account },
    site: { by: 'site', maxFailures: 100, window: '1h', lockFor: ['1h', '6h', '1d'], distinct: true, mode: site },
  };
}
