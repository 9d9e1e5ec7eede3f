import type { RateLimiter } from '../rate/rate-limiter.js';
import { type PolicyResult, policyResult } from './authorizer.js';
import { type AddressSetting, addressReader } from './client-address.js';
import { readEvent } from './sources/event.js';

/** The handler of the RateLimitAuthorizer construct. It allows whoever is within the limit. */
export function rateLimitAuthorizer(
  limiter: RateLimiter,
  address?: AddressSetting,
): (event: unknown) => Promise<PolicyResult> {
  const readAddress = addressReader(address);
  return async (event) => {
    const request = readEvent(event);
    const arn = request.authorization?.arn;
    const decision = await limiter.take({ ip: readAddress(request) });
    if (decision.allowed) return policyResult(arn, 'Allow', { remaining: decision.remaining });
    const { reason, retryAfterSeconds } = decision;
    return policyResult(arn, 'Deny', { reason, retryAfterSeconds, waitAfterZero: afterZero(retryAfterSeconds) });
  };
}

/**
 * What follows a `0` to make this number in JSON: `.61e2` for 61. The gateway's 429 has that `0` before the value,
 * so its body is valid JSON also when another authorizer denies and the value is empty.
 */
function afterZero(whole: number): string {
  return `.${whole}e${String(whole).length}`;
}
