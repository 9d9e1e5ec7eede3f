import { at, textAt } from './event.js';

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

/** Whom AWS has vouched for. */
export function callerIn(event: unknown, key: (typeof CALLER_KEYS)[number]): string | undefined {
  const context = at(event, 'requestContext');
  const authorizer = at(context, 'authorizer');
  switch (key) {
    case 'ip':
      return undefined;
    case 'user': {
      const places = [['claims', 'sub'], ['jwt', 'claims', 'sub'], ['lambda', 'sub'], ['principalId']];
      const user = places.map((path) => toCaller(at(authorizer, ...path))).find(Boolean);
      return user === NOBODY ? undefined : user;
    }
    case 'apiKey':
      return textAt(context, 'identity', 'apiKeyId');
    case 'iamRole': {
      const arn =
        textAt(context, 'identity', 'userArn') ??
        textAt(authorizer, 'iam', 'userArn') ??
        textAt(context, 'identity', 'principal');
      return arn && toRoleArn(arn);
    }
  }
}

/** Drops the session name, which the caller chooses, and the role's path, which a session's ARN lacks. */
export function toRoleArn(arn: string): string {
  return arn
    .replace(/^(arn:[^:]+):sts::(\d+):assumed-role\/([^/]+)\/.*$/, '$1:iam::$2:role/$3')
    .replace(/^(arn:[^:]+:iam::\d+:role\/).*\/([^/]+)$/, '$1$2');
}
