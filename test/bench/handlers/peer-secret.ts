// The peer doing the whole job: it also fetches a secret, and stores hashes in place of names.
import { createHmac } from 'node:crypto';
import { GetSecretValueCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { handlerWith } from './peer-three.js';

const secrets = new SecretsManagerClient({});

export const handler = handlerWith(async () => {
  const { SecretString } = await secrets.send(new GetSecretValueCommand({ SecretId: 'key' }));
  return (text) => createHmac('sha256', SecretString).update(text).digest('base64url');
});
