import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { accountsTable } from '../../src/app/api/accounts.js';
import { meHandler } from '../../src/app/api/me.js';
import { createRuntime, required } from '../../src/app/api/runtime.js';

const client = new DynamoDBClient({});
const accounts = accountsTable(required(process.env, 'ACCOUNTS_TABLE_NAME'), client);

export const handler = meHandler(createRuntime(process.env, client), accounts);
