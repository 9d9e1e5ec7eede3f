import { randomBytes, timingSafeEqual } from 'node:crypto';
import { DAY_MS } from '../base/duration.js';
import type { Keys } from '../identity/keys.js';
import { DEVICE_RULE, type Rule, toRule } from './rules.js';

export const DEVICE_LIFETIME_MS = 30 * DAY_MS;

const TOKEN = /^v1\.([\da-z]{1,11})\.([\w-]{16})\.([\w-]{22})$/;

/** The resource is signed but not carried, so a token does not say whose it is. */
export function issueDevice(keys: Keys, resource: string, nowMs: number): string {
  const expiry = (nowMs + DEVICE_LIFETIME_MS).toString(36);
  const id = randomBytes(12).toString('base64url');
  return `v1.${expiry}.${id}.${keys.sign('device', [resource, expiry, id])}`;
}

/** The device's id, or nothing for a token that is forged, expired or another resource's. */
export function verifyDevice(keys: Keys, resource: string, token: unknown, nowMs: number): string | undefined {
  const [, expiry, id, signature] = (typeof token === 'string' && TOKEN.exec(token)) || [];
  if (!expiry || !id || !signature || nowMs >= Number.parseInt(expiry, 36)) return undefined;
  const expected = keys.sign('device', [resource, expiry, id]);
  return expected && timingSafeEqual(Buffer.from(signature), Buffer.from(expected)) ? id : undefined;
}

/**
 * A device gets the pair rule's budget twice. Its failures never age out, so a thief cannot stretch them by
 * guessing slowly, and after the second lock the token counts as none.
 */
export function deviceRule(rules: readonly Rule[]): Rule {
  const pair = rules.find((rule) => rule.by === 'resource+ip') ?? toRule(DEVICE_RULE, { by: 'resource+ip' });
  const [first = 0, second = first] = pair.lockForMs;
  return {
    name: DEVICE_RULE,
    by: 'device',
    mode: pair.mode === 'shadow' ? 'shadow' : 'enforce',
    maxFailures: pair.maxFailures,
    windowMs: DEVICE_LIFETIME_MS,
    lockForMs: [first, second],
    clearOnSuccess: true,
    maxLocks: 2,
  };
}
