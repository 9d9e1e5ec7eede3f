import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { accountsTable } from '../../src/app/api/accounts.js';
import { sesMailer } from '../../src/app/api/mail.js';
import { createRuntime, required } from '../../src/app/api/runtime.js';
import { unlockLinkHandler } from '../../src/app/api/unlock-link.js';

const client = new DynamoDBClient({});
const runtime = createRuntime(process.env, client);

export const handler = unlockLinkHandler(runtime, {
  accounts: accountsTable(required(process.env, 'ACCOUNTS_TABLE_NAME'), client),
  sendMail: sesMailer(runtime.settings.mailFrom ?? ''),
  pageUrl: required(process.env, 'PAGE_URL'),
});
