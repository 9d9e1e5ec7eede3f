import { LimiterError, messageOf } from '../../base/errors.js';

const THROTTLES = ['ThrottlingException', 'ProvisionedThroughputExceededException', 'RequestLimitExceeded'];

interface SdkError extends Error {
  readonly throttlingReasons?: readonly { readonly reason?: string }[];
  readonly ThrottlingReasons?: readonly { readonly reason?: string }[];
}

export function isNamed(error: unknown, ...names: string[]): error is SdkError {
  return error instanceof Error && names.includes(error.name);
}

export function isThrottle(error: unknown): error is SdkError {
  return isNamed(error, ...THROTTLES);
}

/** Turns the errors that an operator can act on into ones that say how. Others pass unchanged. */
export function explain(error: unknown, tableName: string): unknown {
  if (isThrottle(error)) {
    const reasons = (error.throttlingReasons ?? error.ThrottlingReasons ?? []).map(({ reason }) => reason ?? '');
    // With no reason given it may be a hot key, and taking that for an outage would hand out guesses.
    return reasons.length === 0 || reasons.some((reason) => reason.endsWith('KeyRangeThroughputExceeded'))
      ? new LimiterError('STORE_BUSY', `table ${tableName} is throttling one key; its clients are told to retry.`)
      : new LimiterError('STORE_THROTTLED', `table ${tableName} is throttled (${reasons}); raise its throughput.`);
  }
  if (isNamed(error, 'ResourceNotFoundException')) {
    return new LimiterError(
      'TABLE_NOT_FOUND',
      `table ${tableName} does not exist; check its name and region, or create it with LimiterTable or tableDefinition().`,
    );
  }
  if (isNamed(error, 'AccessDeniedException')) {
    return new LimiterError(
      'ACCESS_DENIED',
      `access to table ${tableName} was denied; grant dynamodb:UpdateItem and dynamodb:GetItem, as LimiterTable.connect() does, and to operators also dynamodb:Query and dynamodb:DeleteItem.`,
    );
  }
  return error;
}

/** An error that the SDK will not retry. It has no `cause`, as the SDK would look there too. */
export function asFinal(error: unknown, tableName: string): LimiterError {
  const explained = explain(error, tableName);
  return explained instanceof LimiterError ? explained : new LimiterError('STORE_UNAVAILABLE', messageOf(error));
}
