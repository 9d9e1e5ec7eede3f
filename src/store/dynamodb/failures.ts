import { causedBy, type ErrorCode, type LimiterError } from '../../base/errors.js';

const THROTTLES = ['ThrottlingException', 'ProvisionedThroughputExceededException', 'RequestLimitExceeded'];
const CONFLICTS = ['TransactionConflictException', 'ReplicatedWriteConflictException'];

interface SdkError extends Error {
  readonly throttlingReasons?: readonly { readonly reason?: string }[];
  readonly ThrottlingReasons?: readonly { readonly reason?: string }[];
}

export function isNamed(error: unknown, ...names: string[]): error is SdkError {
  return error instanceof Error && names.includes(error.name);
}

/** Whether DynamoDB turned the call away because too many others want the same key or table. */
export function isTurnedAway(error: unknown): boolean {
  return isNamed(error, ...THROTTLES, ...CONFLICTS);
}

/** Turns the errors that an operator can act on into ones that say how. Others pass unchanged. */
export function explain(error: unknown, tableName: string, wasResent: boolean = false): unknown {
  // The limiter withdraws a write whose error was caused by a time-out, because that write may have landed.
  const cause = wasResent ? causedBy(error, 'TIMEOUT', 'an earlier try went unanswered.') : error;
  const explained = (code: ErrorCode, detail: string): LimiterError => causedBy(cause, code, detail);
  if (isNamed(error, ...CONFLICTS)) {
    const problem = `a transaction or another region is writing one key of table ${tableName}`;
    return explained('STORE_BUSY', `${problem}; its clients are told to retry.`);
  }
  if (isNamed(error, ...THROTTLES)) {
    const reasons = (error.throttlingReasons ?? error.ThrottlingReasons ?? []).map(({ reason }) => reason ?? '');
    // With no reason given it may be a hot key, which is the stricter reading.
    return reasons.length === 0 || reasons.some((reason) => reason.endsWith('KeyRangeThroughputExceeded'))
      ? explained('STORE_BUSY', `table ${tableName} is throttling one key; its clients are told to retry.`)
      : explained('STORE_THROTTLED', `table ${tableName} is throttled (${reasons}); raise its throughput.`);
  }
  if (isNamed(error, 'ResourceNotFoundException')) {
    const remedy = 'check its name and region, or create it with LimiterTable or tableDefinition()';
    return explained('TABLE_NOT_FOUND', `table ${tableName} does not exist; ${remedy}.`);
  }
  if (isNamed(error, 'AccessDeniedException') && /\bkms\b/i.test(error.message)) {
    const remedy = 'enable that key, and grant kms:Decrypt on it';
    return explained('ACCESS_DENIED', `KMS denied the use of table ${tableName}'s encryption key; ${remedy}.`);
  }
  if (isNamed(error, 'AccessDeniedException')) {
    const remedy =
      'grant dynamodb:UpdateItem and dynamodb:GetItem, as LimiterTable.connect() does, ' +
      'and to operators also dynamodb:Query, dynamodb:DeleteItem and dynamodb:Scan';
    return explained('ACCESS_DENIED', `access to table ${tableName} was denied; ${remedy}.`);
  }
  return error;
}
