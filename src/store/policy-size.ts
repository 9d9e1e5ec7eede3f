import { LimiterError } from '../base/errors.js';

/** An item holds 400 kB. This leaves room for 10,000 ranges. */
const MAX_POLICY_BYTES = 350_000;

export function checkPolicySize(json: string): void {
  const bytes = Buffer.byteLength(json);
  if (bytes <= MAX_POLICY_BYTES) return;
  const remedy = 'merge ranges, or move long lists to a WAF IP set';
  throw new LimiterError(
    'INVALID_POLICY',
    `the policy is ${bytes} bytes, over the limit of ${MAX_POLICY_BYTES}; ${remedy}.`,
  );
}
