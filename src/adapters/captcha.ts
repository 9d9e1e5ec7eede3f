import * as v from 'valibot';
import { causedBy, detailOf } from '../base/errors.js';
import { withTimeout } from '../base/timeout.js';
import { check, fields, isRecord, must, text, wholeNumber } from '../base/validate.js';
import { parseAddress } from '../identity/address.js';
import type { Secret } from '../identity/secret-source.js';

/** False for a wrong, spent or foreign answer. Throws when the provider could not say. */
export type CaptchaVerifier = (answer: string, ip?: string) => Promise<boolean>;

export interface CaptchaOptions {
  /** The provider's secret key. */
  readonly secret: Secret;
  /** The host of the page that shows the widget. An answer given on any other is refused. */
  readonly hostname: string | readonly string[];
  /** Default: the provider's own. */
  readonly endpoint?: string;
  /** Default 3000. */
  readonly timeoutMs?: number;
}

export interface RecaptchaOptions extends CaptchaOptions {
  /** For reCAPTCHA v3, whose replies have a score. Default 0.5. */
  readonly minScore?: number;
}

const MAX_ANSWER_LENGTH = 8192;

// These blame the deployment or the provider. Showing the widget again would not help the user.
const NOT_THE_USERS_FAULT = ['missing-input-secret', 'invalid-input-secret', 'internal-error'];

const captchaFields = {
  secret: v.union([text(''), v.function()], "give the provider's secret key, or an async function that fetches it"),
  hostname: must(
    (value) => [value].flat().length > 0 && [value].flat().every((host) => /^[^\s/:]+$/.test(String(host ?? ''))),
    "give the sign-in page's host, such as 'example.com', or a list of hosts",
  ),
  endpoint: v.optional(must((value) => URL.canParse(String(value)), 'give a URL')),
  timeoutMs: v.optional(wholeNumber(1, 60_000)),
};

/**
 * Verifies the answers of Cloudflare Turnstile.
 *
 * @example
 * const verifier = turnstile({ secret: turnstileKey, hostname: 'login.example.com' });
 */
export function turnstile(options: CaptchaOptions): CaptchaVerifier {
  check(fields(captchaFields), options, 'INVALID_OPTIONS');
  return siteVerifier(options, 'https://challenges.cloudflare.com/turnstile/v0/siteverify', 0);
}

/**
 * Verifies the answers of Google reCAPTCHA, v2 or v3.
 *
 * @example
 * const verifier = recaptcha({ secret: recaptchaKey, hostname: 'login.example.com' });
 */
export function recaptcha(options: RecaptchaOptions): CaptchaVerifier {
  const isScore = (value: unknown): boolean => typeof value === 'number' && value >= 0 && value <= 1;
  const minScore = v.optional(must(isScore, 'give a number from 0 to 1'));
  check(fields({ ...captchaFields, minScore }), options, 'INVALID_OPTIONS');
  return siteVerifier(options, 'https://www.google.com/recaptcha/api/siteverify', options.minScore ?? 0.5);
}

function siteVerifier(options: CaptchaOptions, defaultEndpoint: string, minScore: number): CaptchaVerifier {
  const { secret, endpoint = defaultEndpoint, timeoutMs = 3000 } = options;
  const hostnames = [options.hostname].flat().map((host) => host.toLowerCase());
  let secretKey: string | undefined;

  async function ask(answer: string, ip: string | undefined, signal: AbortSignal): Promise<Record<string, unknown>> {
    secretKey ??= typeof secret === 'string' ? secret : await secret();
    const remoteip = parseAddress(ip)?.text;
    const body = new URLSearchParams({ secret: secretKey, response: answer, ...(remoteip && { remoteip }) });
    const response = await fetch(endpoint, { method: 'POST', body, signal, redirect: 'error' });
    const reply: unknown = await response.json().catch(() => undefined);
    if (response.status >= 500 || !isRecord(reply) || typeof reply.success !== 'boolean') {
      throw new Error(`it answered ${response.status} without a verdict; check its status page and the endpoint.`);
    }
    const fault = NOT_THE_USERS_FAULT.find((code) => [reply['error-codes']].flat().includes(code));
    // Past its free quota, reCAPTCHA passes every answer, and says so only in an error beside the verdict.
    const hasError = Object.entries(reply).some(
      ([name, value]) => /error|message/i.test(name) && String(value ?? '') !== '',
    );
    if (reply.success && hasError) throw new Error('it passed the answer with an error; check its quota and billing.');
    if (fault) throw new Error(`it reported ${fault}; check the CAPTCHA secret key and the provider's status page.`);
    return reply;
  }

  return async (answer, ip) => {
    if (answer === '' || answer.length > MAX_ANSWER_LENGTH) return false;
    const asking = withTimeout('it', timeoutMs, (signal) => ask(answer, ip, signal));
    const { success, hostname, score } = await asking.catch((error: unknown) => {
      throw causedBy(error, 'CAPTCHA_UNAVAILABLE', `the CAPTCHA provider gave no verdict: ${detailOf(error)}`);
    });
    const scoresWell = typeof score !== 'number' || score >= minScore;
    return success === true && hostnames.includes(String(hostname).toLowerCase()) && scoresWell;
  };
}
