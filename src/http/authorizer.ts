import type { APIGatewayAuthorizerResult, APIGatewayRequestAuthorizerEvent } from 'aws-lambda';
import type { RateLimiter } from '../rate/rate-limiter.js';
import { NOBODY } from './caller.js';
import { type AddressSource, addressReader } from './client-address.js';

export type AuthorizerHandler = (event: APIGatewayRequestAuthorizerEvent) => Promise<APIGatewayAuthorizerResult>;

/** A REQUEST authorizer that allows whoever is within the limit. It identifies nobody. */
export function rateLimitAuthorizer(limiter: RateLimiter, address?: AddressSource<unknown>): AuthorizerHandler {
  const readAddress = addressReader(address);
  return async (event) => {
    const decision = await limiter.take({ ip: readAddress(event) });
    // The stage, not the method: a method's ARN holds the caller's path, which can be too long for a policy.
    const Resource = `${event.methodArn.split('/', 2).join('/')}/*`;
    return {
      principalId: NOBODY,
      policyDocument: {
        Version: '2012-10-17',
        Statement: [{ Action: 'execute-api:Invoke', Effect: decision.allowed ? 'Allow' : 'Deny', Resource }],
      },
      context: decision.allowed
        ? { remaining: decision.remaining }
        : { reason: decision.reason, retryAfterSeconds: decision.retryAfterSeconds },
    };
  };
}
