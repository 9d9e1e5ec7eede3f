import { GetSecretValueCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import * as v from 'valibot';
import { check, fields, text, withMethod } from '../base/validate.js';

export interface StoredSecretOptions {
  /** The secret's ARN or name. */
  readonly secretId: string;
  /** Default: a new client, configured by the environment. */
  readonly client?: SecretsManagerClient;
}

// The SDK has no timeout of its own, and a fetch that hung would be shared for ever.
const GIVE_UP_AFTER_MS = 4000;

const optionsSchema = fields({
  secretId: text("give the secret's ARN; LimiterTable.connect() puts it in LIMITER_SECRET_ARN"),
  client: v.optional(withMethod<SecretsManagerClient>('send', 'give a SecretsManagerClient')),
});

/** A `secret` option that reads Secrets Manager once, however many limiters share it. */
export function storedSecret(options: StoredSecretOptions): () => Promise<string> {
  const { secretId, client = new SecretsManagerClient({}) } = check(optionsSchema, options, 'INVALID_OPTIONS');
  let value: Promise<string> | undefined;

  async function fetchValue(): Promise<string> {
    try {
      const abortSignal = AbortSignal.timeout(GIVE_UP_AFTER_MS);
      const { SecretString } = await client.send(new GetSecretValueCommand({ SecretId: secretId }), { abortSignal });
      if (!SecretString) throw new Error(`${secretId} holds no text; store the secret as a plain string.`);
      return SecretString;
    } catch (error) {
      value = undefined;
      if (!(error instanceof Error && ['AccessDeniedException', 'ResourceNotFoundException'].includes(error.name))) {
        throw error;
      }
      const remedy = 'check that it exists in this region, and grant secretsmanager:GetSecretValue on it';
      throw new Error(`${secretId} cannot be read (${error.name}); ${remedy}.`, { cause: error });
    }
  }

  return () => (value ??= fetchValue());
}
