/** Who a rate limit counts. A request that does not name its caller is counted by address. */
export type CallerKey<Event> =
  | 'ip'
  /** The `sub` claim or principal id that an API Gateway authorizer vouched for. */
  | 'user'
  /** The id of a key that API Gateway has validated. A raw header would buy a new quota with every value. */
  | 'apiKey'
  /** The ARN of the role or user that signed the request. */
  | 'iamRole'
  | ((event: Event) => CallerId | Promise<CallerId>);

export type CallerId = string | number | bigint | undefined;

export const CALLER_KEYS = ['ip', 'user', 'apiKey', 'iamRole'] as const;

/** What RateLimitAuthorizer calls everyone, since a policy has to name a principal. */
export const NOBODY = 'lambda-limiter:anonymous';

/** Nothing for a value that cannot name a caller. */
export function toCaller(id: unknown): string | undefined {
  return ['string', 'number', 'bigint'].includes(typeof id) && id !== '' && !Number.isNaN(id) ? String(id) : undefined;
}

/** Drops the session name, which the caller chooses, and the role's path, which a session's ARN lacks. */
export function toRoleArn(arn: string): string {
  return arn
    .replace(/^(arn:[^:]+):sts::(\d+):assumed-role\/([^/]+)\/.*$/, '$1:iam::$2:role/$3')
    .replace(/^(arn:[^:]+:iam::\d+:role\/).*\/([^/]+)$/, '$1$2');
}
