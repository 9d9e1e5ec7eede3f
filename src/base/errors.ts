export type ErrorCode =
  | 'INVALID_OPTIONS'
  | 'INVALID_POLICY'
  | 'INVALID_RESOURCE'
  | 'INVALID_ADDRESS'
  | 'INVALID_KEY'
  | 'INVALID_COST'
  | 'INVALID_LIMIT'
  | 'INVALID_RESETS_AT'
  | 'COST_EXCEEDS_LIMIT'
  | 'POLICY_CONFLICT'
  | 'SECRET_UNAVAILABLE'
  | 'CAPTCHA_UNAVAILABLE'
  | 'TABLE_NOT_FOUND'
  | 'ACCESS_DENIED'
  | 'STORE_BUSY'
  | 'STORE_THROTTLED'
  | 'STORE_UNAVAILABLE'
  | 'NOT_SUPPORTED'
  | 'TIMEOUT';

/** Match on `code`, which is stable. The message names the value and the remedy. */
export class LimiterError extends Error {
  override readonly name = 'LimiterError';

  constructor(
    readonly code: ErrorCode,
    /** The message without its code. */
    readonly detail: string,
    /** Where the first bad value sits, for errors in options and policies. */
    readonly path: readonly string[] = [],
    options?: { readonly cause?: unknown },
  ) {
    super(`${code}: ${detail}`, options);
  }
}

/** By name, since a limiter and its guard may come from two copies of this package. */
function isLimiterError(error: unknown): error is LimiterError {
  return error instanceof Error && error.name === 'LimiterError';
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is LimiterError {
  return isLimiterError(error) && codes.includes(error.code);
}

export function messageOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  // A refused connection arrives as an AggregateError with a code and no message.
  return error.message || String('code' in error ? error.code : error.name);
}

/** An error that explains another, which it keeps as its `cause`. */
export function causedBy(cause: unknown, code: ErrorCode, detail: string): LimiterError {
  return new LimiterError(code, detail, [], { cause });
}

export function detailOf(error: unknown): string {
  return isLimiterError(error) ? error.detail : messageOf(error);
}
