import type { Refusal } from '../base/refusal.js';
import { NOBODY } from './caller.js';
import type { Authorization } from './request.js';

export interface PolicyResult {
  readonly principalId: string;
  readonly policyDocument: object;
  readonly context: object;
}

/** An authorizer's result in the form of an IAM policy. It identifies nobody. */
export function policyResult(arn: string | undefined, Effect: 'Allow' | 'Deny', context: object): PolicyResult {
  // The stage, not the method: a method's ARN holds the caller's path, which can be too long for a policy.
  const Resource = `${arn?.split('/', 2).join('/')}/*`;
  const Statement = [{ Action: 'execute-api:Invoke', Effect, Resource }];
  return { principalId: NOBODY, policyDocument: { Version: '2012-10-17', Statement }, context };
}

/** `usesPolicies` chooses between an HTTP API's two forms, which its events do not tell apart. */
export function denial({ form, arn }: Authorization, refusal: Refusal | undefined, usesPolicies: boolean): object {
  const context = refusal ? { reason: refusal.reason, retryAfterSeconds: refusal.retryAfterSeconds } : {};
  if (form === 'policy' || usesPolicies) return policyResult(arn, 'Deny', context);
  // AppSync would otherwise cache the denial.
  return form === 'appsync' ? { isAuthorized: false, ttlOverride: 0 } : { isAuthorized: false, context };
}
