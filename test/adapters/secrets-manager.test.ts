import { GetSecretValueCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { mockClient } from 'aws-sdk-client-mock';
import { expect, test } from 'vitest';
import { storedSecret } from '../../src/adapters/secrets-manager.js';

test('explains a refusal, tries again, and then reads no more', async () => {
  const secrets = mockClient(SecretsManagerClient);
  secrets.on(GetSecretValueCommand).rejectsOnce({ name: 'AccessDeniedException' }).resolves({ SecretString: 'key' });
  const secret = storedSecret({ secretId: 'mine' });
  await expect(secret()).rejects.toThrow(/^mine cannot be read .* grant secretsmanager:GetSecretValue/);
  expect([await secret(), await secret()]).toEqual(['key', 'key']);
  expect(secrets.calls()).toHaveLength(2);
});
