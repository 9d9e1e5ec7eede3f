import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { accountsTable } from '../../src/app/api/accounts.js';
import { createRuntime, required } from '../../src/app/api/runtime.js';
import { unlockHandler } from '../../src/app/api/unlock.js';

const client = new DynamoDBClient({});
const accounts = accountsTable(required(process.env, 'ACCOUNTS_TABLE_NAME'), client);

export const handler = unlockHandler(createRuntime(process.env, client), accounts);
