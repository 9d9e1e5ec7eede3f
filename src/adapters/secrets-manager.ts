import { GetSecretValueCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import * as v from 'valibot';
import { check, fields, text, withMethod } from '../base/validate.js';
import { SecretSource } from '../identity/secret-source.js';

export interface StoredSecretOptions {
  /** The secret's ARN or name. */
  readonly secretId: string;
  /** Default: a new client, configured by the environment. */
  readonly client?: SecretsManagerClient;
}

// The SDK has no timeout of its own.
const GIVE_UP_AFTER_MS = 4000;

const optionsSchema = fields({
  secretId: text("give the secret's ARN; LimiterTable.connect() puts it in LIMITER_SECRET_ARN"),
  client: v.optional(withMethod<SecretsManagerClient>('send', 'give a SecretsManagerClient')),
});

/**
 * A `secret` option that reads Secrets Manager once in five minutes, however many limiters share it.
 *
 * @example
 * const secret = storedSecret({ secretId: process.env.LIMITER_SECRET_ARN ?? '' });
 */
export function storedSecret(options: StoredSecretOptions): () => Promise<string> {
  const { secretId, client = new SecretsManagerClient({}) } = check(optionsSchema, options, 'INVALID_OPTIONS');

  async function fetchValue(): Promise<string> {
    try {
      const abortSignal = AbortSignal.timeout(GIVE_UP_AFTER_MS);
      const { SecretString } = await client.send(new GetSecretValueCommand({ SecretId: secretId }), { abortSignal });
      if (!SecretString) throw new Error(`${secretId} holds no text; store the secret as a plain string.`);
      return SecretString;
    } catch (error) {
      if (!(error instanceof Error && ['AccessDeniedException', 'ResourceNotFoundException'].includes(error.name))) {
        throw error;
      }
      const remedy = 'check that it exists in this region, and grant secretsmanager:GetSecretValue on it';
      throw new Error(`${secretId} cannot be read (${error.name}); ${remedy}.`, { cause: error });
    }
  }

  const source = new SecretSource(fetchValue);

  /** Limiters use the source. Anyone else gets the text, which may be a CAPTCHA's key and no limiter's secret. */
  async function latestText(): Promise<string> {
    let failure: unknown;
    if (source.text === undefined || source.isDue(Date.now())) {
      failure = await source.load(Date.now(), (fetching) => fetching).catch((error: unknown) => error);
    }
    return source.text ?? Promise.reject(failure);
  }
  return Object.assign(latestText, { source });
}
