import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { storedSecret } from '../../src/adapters/secrets-manager.js';
import { accountsTable } from '../../src/app/api/accounts.js';
import { checkAgainst } from '../../src/app/api/credentials.js';
import { loginHandler } from '../../src/app/api/login.js';
import { createRuntime, required } from '../../src/app/api/runtime.js';
import { recaptcha, turnstile } from '../../src/index.js';

const client = new DynamoDBClient({});
const runtime = createRuntime(process.env, client);
const { captcha } = runtime.settings;

// To use another user directory, replace this with your own CheckCredentials.
const checkCredentials = checkAgainst(accountsTable(required(process.env, 'ACCOUNTS_TABLE_NAME'), client), (error) =>
  runtime.logger.error('The accounts table cannot be read', { error }),
);

const verifier =
  captcha &&
  { recaptcha, turnstile }[captcha.provider]({
    secret: storedSecret({ secretId: captcha.secretArn }),
    hostname: captcha.hostname ?? required(process.env, 'API_HOSTNAME'),
    endpoint: captcha.endpoint,
  });

export const handler = loginHandler(runtime, checkCredentials, verifier);
