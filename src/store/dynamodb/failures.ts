import { causedBy, type ErrorCode, type LimiterError } from '../../base/errors.js';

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
  const explained = (code: ErrorCode, detail: string): LimiterError => causedBy(error, code, detail);
  if (isNamed(error, 'TransactionConflictException')) {
    return explained('STORE_BUSY', `a transaction holds one key of table ${tableName}; its clients are told to retry.`);
  }
  if (isThrottle(error)) {
    const reasons = (error.throttlingReasons ?? error.ThrottlingReasons ?? []).map(({ reason }) => reason ?? '');
    // With no reason given it may be a hot key, and taking that for an outage would hand out guesses.
    return reasons.length === 0 || reasons.some((reason) => reason.endsWith('KeyRangeThroughputExceeded'))
      ? explained('STORE_BUSY', `table ${tableName} is throttling one key; its clients are told to retry.`)
      : explained('STORE_THROTTLED', `table ${tableName} is throttled (${reasons}); raise its throughput.`);
  }
  if (isNamed(error, 'ResourceNotFoundException')) {
    const remedy = 'check its name and region, or create it with LimiterTable or tableDefinition()';
    return explained('TABLE_NOT_FOUND', `table ${tableName} does not exist; ${remedy}.`);
  }
  if (isNamed(error, 'AccessDeniedException')) {
    const remedy =
      'grant dynamodb:UpdateItem and dynamodb:GetItem, as LimiterTable.connect() does, ' +
      'and to operators also dynamodb:Query, dynamodb:DeleteItem and dynamodb:Scan';
    return explained('ACCESS_DENIED', `access to table ${tableName} was denied; ${remedy}.`);
  }
  return error;
}

/** Carries an error past the SDK's retry loop. It is not the `cause`, because the SDK looks there too. */
export class NotRetried extends Error {
  constructor(readonly original: unknown) {
    super('not retried');
  }
}
