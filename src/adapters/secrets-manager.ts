import { GetSecretValueCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import * as v from 'valibot';
import { check, fields, text, withMethod } from '../base/validate.js';

export interface StoredSecretOptions {
  /** The secret's ARN or name. */
  readonly secretId: string;
  /** Default: a new client, configured by the environment. */
  readonly client?: SecretsManagerClient;
}

// The SDK has no timeout of its own.
const GIVE_UP_AFTER_MS = 4000;

// A fetch older than this may have hung, or been frozen with the instance, so a new caller starts another.
const SHARE_FETCH_FOR_MS = 1000;

const optionsSchema = fields({
  secretId: text("give the secret's ARN; LimiterTable.connect() puts it in LIMITER_SECRET_ARN"),
  client: v.optional(withMethod<SecretsManagerClient>('send', 'give a SecretsManagerClient')),
});

/**
 * A `secret` option that reads Secrets Manager once, however many limiters share it.
 *
 * @example
 * const secret = storedSecret({ secretId: process.env.LIMITER_SECRET_ARN ?? '' });
 */
export function storedSecret(options: StoredSecretOptions): () => Promise<string> {
  const { secretId, client = new SecretsManagerClient({}) } = check(optionsSchema, options, 'INVALID_OPTIONS');
  let value: string | undefined;
  let latest: { readonly fetch: Promise<string>; readonly startedAtTick: number } | undefined;

  async function fetchValue(): Promise<string> {
    try {
      const abortSignal = AbortSignal.timeout(GIVE_UP_AFTER_MS);
      const { SecretString } = await client.send(new GetSecretValueCommand({ SecretId: secretId }), { abortSignal });
      if (!SecretString) throw new Error(`${secretId} holds no text; store the secret as a plain string.`);
      value = SecretString;
      return value;
    } catch (error) {
      latest = undefined;
      if (!(error instanceof Error && ['AccessDeniedException', 'ResourceNotFoundException'].includes(error.name))) {
        throw error;
      }
      const remedy = 'check that it exists in this region, and grant secretsmanager:GetSecretValue on it';
      throw new Error(`${secretId} cannot be read (${error.name}); ${remedy}.`, { cause: error });
    }
  }

  return async () => {
    if (value !== undefined) return value;
    if (!latest || performance.now() - latest.startedAtTick > SHARE_FETCH_FOR_MS) {
      latest = { startedAtTick: performance.now(), fetch: fetchValue() };
    }
    return latest.fetch;
  };
}
