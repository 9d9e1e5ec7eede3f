// The one place where routes and their limits are declared. The stack, the local gateway and the handlers read it.
import type { LockoutOptions } from '../../lockout/lockout.js';
import { recommendedRules } from '../../lockout/recommended.js';
import type { RuleSet } from '../../lockout/rules.js';
import { type QuotaOptions, toQuota } from '../../rate/quota.js';
import type { Settings } from './settings.js';

export type HandlerName = 'page' | 'login' | 'me' | 'whoami' | 'unlockLink' | 'unlock';

export interface Throttle {
  readonly rateLimit: number;
  readonly burstLimit: number;
}

export interface NamedQuota extends QuotaOptions {
  readonly name: string;
}

export interface Route {
  readonly method: 'GET' | 'POST';
  readonly path: string;
  /** API Gateway's best-effort cap for all callers together, in requests a second. */
  readonly throttle: Throttle;
  /** WAF's approximate cap for one address, in requests a minute. */
  readonly wafLimit?: number;
  /** The exact limit for one caller. */
  readonly quota?: NamedQuota;
  /** The route needs an API key, and each of these services has one and a quota of its own. */
  readonly services?: Readonly<Record<string, NamedQuota>>;
}

export const LOCKOUT_NAME = 'login';
export const STAGE_NAME = 'prod';
export const STAGE_THROTTLE: Throttle = { rateLimit: 200, burstLimit: 400 };

/** For one account. */
export const MAIL_QUOTA: NamedQuota = { name: 'unlock-mails', limit: 3, window: '1h' };

/** Served only with the setting `mailFrom`. */
export const MAIL_ROUTES: Readonly<Record<'unlockLink' | 'unlock', Route>> = {
  unlockLink: {
    method: 'POST',
    path: '/unlock-link',
    throttle: { rateLimit: 10, burstLimit: 20 },
    quota: { name: 'unlock-link-requests', limit: 10, window: '1h' },
  },
  unlock: {
    method: 'POST',
    path: '/unlock',
    throttle: { rateLimit: 10, burstLimit: 20 },
    quota: { name: 'unlock-requests', limit: 60, window: '1m' },
  },
};

export type RouteTable = Readonly<Record<Exclude<HandlerName, keyof typeof MAIL_ROUTES>, Route>> &
  Partial<typeof MAIL_ROUTES>;

export function routeTable(settings: Settings): RouteTable {
  const services = Object.entries(settings.services);
  const unnamedService = { name: 'service-default', limit: 60, window: '1m' };
  return {
    page: { method: 'GET', path: '/', throttle: { rateLimit: 50, burstLimit: 100 } },
    login: {
      method: 'POST',
      path: '/login',
      throttle: { rateLimit: 50, burstLimit: 100 },
      // Behind a proxy, one address carries many clients.
      wafLimit: Math.min(settings.address ? Number.POSITIVE_INFINITY : 300, Math.floor(settings.wafLimit / 2)),
      quota: { name: 'login-requests', limit: 120, window: '1m' },
    },
    me: {
      method: 'GET',
      path: '/me',
      throttle: { rateLimit: 100, burstLimit: 200 },
      quota: { name: 'me', limit: 120, window: '1m' },
    },
    whoami: {
      method: 'GET',
      path: '/internal/whoami',
      throttle: throttleAbove([unnamedService, ...Object.values(settings.services)], settings),
      quota: unnamedService,
      services: Object.fromEntries(services.map(([name, quota]) => [name, { ...quota, name: `service-${name}` }])),
    },
    ...(settings.mailFrom && MAIL_ROUTES),
  };
}

export function perSecond(quota: QuotaOptions): number {
  return (quota.limit * 1000) / toQuota(quota).windowMs;
}

/** An account's default burst quota in the smaller regions. API Gateway refuses a throttle above its quota. */
const MAX_BURST = 1250;

/** Twice the quotas' pace, so that the exact limit speaks first and the gateway only stops a runaway. */
export function throttleAbove(quotas: readonly QuotaOptions[], { accountRate }: Settings): Throttle {
  const wanted = quotas.reduce((sum, quota) => sum + Math.max(5, Math.ceil(2 * perSecond(quota))), 0);
  const rateLimit = Math.min(wanted, accountRate);
  return { rateLimit, burstLimit: Math.min(2 * rateLimit, MAX_BURST) };
}

export function loginRules({ maxFailures, window, lockFor, accountRule, captcha }: Settings): RuleSet {
  const rules = recommendedRules({ account: accountRule, site: captcha ? 'challenge' : 'shadow' });
  return { ...rules, pair: { ...rules.pair, maxFailures, window, lockFor } };
}

export function loginLockout(
  settings: Settings,
): Pick<LockoutOptions, 'name' | 'rules' | 'trustDevices' | 'trustAddresses'> {
  return { name: LOCKOUT_NAME, rules: loginRules(settings), trustDevices: true, trustAddresses: true };
}

/** Every limiter as coded, which is what the CLI checks a policy against. */
export function describeLimiters(settings: Settings): Record<string, object> {
  const quotas = Object.values(routeTable(settings)).flatMap(({ quota, services = {} }) =>
    quota ? [quota, ...Object.values(services)] : [],
  );
  if (settings.mailFrom) quotas.push(MAIL_QUOTA);
  const { name, ...lockout } = loginLockout(settings);
  return {
    [name]: { ...lockout, hasCaptcha: settings.captcha !== undefined },
    ...Object.fromEntries(quotas.map(({ name, ...quota }) => [name, quota])),
  };
}
