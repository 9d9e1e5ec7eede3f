import { hasCode, LimiterError, messageOf } from '../../base/errors.js';
import { isHash } from '../../identity/keys.js';

export const EXIT = { ok: 0, failed: 1, badInput: 2, conflict: 3 } as const;

/** One line that says what is wrong and what to do. */
export class CliError extends Error {
  constructor(
    message: string,
    readonly exitCode: number = EXIT.failed,
    /** For programs that read `--json`. */
    readonly code: string = exitCode === EXIT.badInput ? 'BAD_INPUT' : 'FAILED',
  ) {
    super(message);
  }
}

export function badInput(message: string): CliError {
  return new CliError(message, EXIT.badInput);
}

/** A hash taken for a name would find nothing, which looks as if nothing were wrong. */
export function refuseHash(text: string | undefined, remedy: string): void {
  if (text !== undefined && isHash(text.trim()))
    throw badInput(`${text.trim()} is a hash from the logs; give ${remedy}.`);
}

const REMEDIES: readonly (readonly [RegExp, string])[] = [
  [
    /ExpiredToken|(token|session).* expired/i,
    "Your AWS credentials have expired; renew them, as with 'aws sso login'.",
  ],
  [
    /^CredentialsProviderError/,
    "No AWS credentials were found; sign in, pass --profile, or use --local for 'npm start'.",
  ],
  [
    /^(UnrecognizedClient|InvalidClientTokenId|InvalidSignature|SignatureDoesNotMatch)/,
    'AWS does not accept your credentials; check --profile and --region.',
  ],
  [/Region is missing/, 'No AWS region is set; pass --region, or set one in your profile.'],
];

export function toCliError(error: unknown): CliError {
  if (error instanceof CliError) return error;
  if (hasCode(error, 'POLICY_CONFLICT')) return new CliError(error.message, EXIT.conflict, error.code);
  if (error instanceof LimiterError) {
    return new CliError(error.message, error.code.startsWith('INVALID_') ? EXIT.badInput : EXIT.failed, error.code);
  }
  const message = messageOf(error).replace(/\s+/g, ' ');
  const text = `${error instanceof Error ? error.name : 'Error'}: ${message}`;
  const known = REMEDIES.find(([symptom]) => symptom.test(text));
  if (known) return new CliError(known[1], EXIT.failed, 'NO_ACCESS');
  if (text.startsWith('AccessDenied'))
    return new CliError(`${message}; use a --profile that is allowed to.`, EXIT.failed, 'NO_ACCESS');
  if (/ECONN|ENOTFOUND|EAI_AGAIN|ETIMEDOUT|TimeoutError/.test(text)) {
    return new CliError(`The deployment cannot be reached (${message}); check your network and --region.`);
  }
  return new CliError(`${text}; run 'doctor' to check the deployment.`);
}
