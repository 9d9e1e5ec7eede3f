import * as v from 'valibot';
import { type Duration, duration } from '../../base/duration.js';
import { LimiterError } from '../../base/errors.js';
import {
  both,
  check,
  fields,
  flag,
  isRecord,
  must,
  oneOf,
  type Schema,
  text,
  wholeNumber,
} from '../../base/validate.js';
import { type AddressSetting, checkAddressSource } from '../../http/client-address.js';
import { type Mode, ruleFields } from '../../lockout/rules.js';
import { type QuotaOptions, quotaFields } from '../../rate/quota.js';

export interface CaptchaSettings {
  readonly provider: 'turnstile' | 'recaptcha';
  readonly siteKey: string;
  /** A Secrets Manager secret that holds the provider's secret key. */
  readonly secretArn: string;
  /** Default: the API's own host. */
  readonly hostname?: string;
  readonly always?: boolean;
  readonly endpoint?: string;
}

/** What a deployer can choose. The stack, the local run and the handlers all read this one shape. */
export interface Settings {
  readonly maxFailures: number;
  readonly window: Duration;
  readonly lockFor: Duration | readonly Duration[];
  readonly accountRule: Mode;
  readonly services: Readonly<Record<string, QuotaOptions>>;
  readonly wafLimit: number;
  readonly storeTimeoutMs: number;
  readonly captcha?: CaptchaSettings;
  readonly corsOrigin?: string;
  readonly alarmEmail?: string;
  /** API Gateway's quota for the account, in requests a second. */
  readonly accountRate: number;
  readonly address?: AddressSetting;
  /** Turns on unlock links, sent through SES from this address. */
  readonly mailFrom?: string;
  /** Where those links lead. Default: the API's own page. */
  readonly pageUrl?: string;
  /** The most that any function gets, in MB. */
  readonly memorySize?: number;
  readonly domainName?: string;
  readonly certificateArn?: string;
  /** A Secrets Manager secret that your proxy sends in a header, and WAF requires. */
  readonly proxySecretArn?: string;
  /** How often Secrets Manager rotates the limiter's secret. Default: never. */
  readonly rotateSecretEvery?: Duration;
}

const DEFAULTS: Omit<Settings, 'accountRule'> = {
  maxFailures: 5,
  window: '5m',
  lockFor: '5m',
  services: { billing: { limit: 1200, window: '1m', lease: 10 }, reports: { limit: 60, window: '1m' } },
  wafLimit: 2000,
  storeTimeoutMs: 500,
  // The default quota in the smaller regions, so it deploys in all.
  accountRate: 2500,
};

function matching(pattern: RegExp, remedy: string): Schema<string> {
  return must((value) => typeof value === 'string' && pattern.test(value), remedy);
}

const secretArn = matching(
  /^arn:[^:]+:secretsmanager:.+-\w{6}$/,
  "give the secret's complete ARN, never the key itself",
);

const serviceName = v.pipe(
  v.string(),
  v.regex(
    /^(?!default$)[a-z][a-z\d-]{0,31}$/,
    "name a service in lower-case letters, digits and '-', but not 'default'",
  ),
);
const serviceQuota = v.pipe(
  fields(quotaFields),
  v.check(({ limit, lease = 1 }) => lease <= limit, 'give a lease of at most the limit'),
);

const settingFields = {
  maxFailures: ruleFields.maxFailures,
  window: duration,
  lockFor: ruleFields.lockFor,
  accountRule: ruleFields.mode,
  services: both(
    must(isRecord, 'give JSON such as {"billing":{"limit":1200,"window":"1m"}}'),
    v.record(serviceName, serviceQuota),
  ),
  wafLimit: wholeNumber(20, 2_000_000_000),
  storeTimeoutMs: wholeNumber(1, 5000),
  captcha: v.optional(
    fields({
      provider: oneOf(['turnstile', 'recaptcha']),
      siteKey: text("give the widget's site key"),
      secretArn,
      hostname: v.optional(matching(/^[\w.-]+$/, "give a host, such as 'login.example.com'")),
      always: v.optional(flag),
      endpoint: v.optional(matching(/^https?:\/\//, 'give a URL')),
    }),
  ),
  corsOrigin: v.optional(matching(/^https?:\/\/[\w.-]+(:\d+)?$/, "give one origin, such as 'https://app.example.com'")),
  alarmEmail: v.optional(matching(/^\S+@\S+$/, 'give an email address')),
  accountRate: wholeNumber(200, 1_000_000),
  address: v.optional(v.unknown()),
  mailFrom: v.optional(
    matching(/^[^\s@<>]+@[\w.-]+$/, "give an address that SES has verified, such as 'login@example.com'"),
  ),
  pageUrl: v.optional(
    matching(/^https?:\/\/[^\s#]+$/, "give the sign-in page's URL, such as 'https://login.example.com/'"),
  ),
  memorySize: v.optional(wholeNumber(128, 10_240)),
  domainName: v.optional(
    matching(
      /^([a-z\d-]+\.)+[a-z\d-]+$/,
      "give a host in lower case with no scheme or path, such as 'login.example.com'",
    ),
  ),
  certificateArn: v.optional(
    matching(/^arn:[^:]+:acm:[^:]+:\d+:certificate\/./, "give the ARN of an ACM certificate in the stack's region"),
  ),
  proxySecretArn: v.optional(secretArn),
  rotateSecretEvery: v.optional(duration),
};

export const SETTING_NAMES: readonly string[] = Object.keys(settingFields);

export function toSettings(given: Readonly<Record<string, unknown>> = {}): Settings {
  const { accountRule, captcha, mailFrom, address, domainName, certificateArn } = check(
    fields(settingFields),
    { ...DEFAULTS, ...given },
    'INVALID_OPTIONS',
  );
  checkAddressSource(address);
  if (accountRule === 'challenge' && !captcha) {
    throw new LimiterError('INVALID_OPTIONS', "accountRule is 'challenge' with no CAPTCHA to solve; set captcha too.");
  }
  if (!domainName !== !certificateArn) {
    const [has, lacks] = domainName ? ['domainName', 'certificateArn'] : ['certificateArn', 'domainName'];
    throw new LimiterError('INVALID_OPTIONS', `${has} is set and ${lacks} is missing; set both, or neither.`);
  }
  // Enforcing is the default only where the owner has a way back in.
  const byDefault = captcha ? 'challenge' : mailFrom ? 'enforce' : 'ration';
  return { ...DEFAULTS, ...given, accountRule: accountRule ?? byDefault };
}
