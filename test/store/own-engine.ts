// `npm run test:store`: the store's checks on the engine at DYNAMODB_TEST_URL, with your own credentials and region.
import { randomUUID } from 'node:crypto';
import { DeleteTableCommand, DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { afterAll, beforeAll, test } from 'vitest';
import { createTable } from '../../src/app/local/aws.js';
import { storeChecks } from '../../src/store/checks.js';
import { dynamoStore, tableDefinition } from '../../src/store/dynamodb/index.js';

const endpoint = process.env.DYNAMODB_TEST_URL;
if (!endpoint) throw new Error('DYNAMODB_TEST_URL is not set; give the URL of a DynamoDB endpoint.');

const client = new DynamoDBClient({ endpoint });
const tableName = `lambda-limiter-test-${randomUUID()}`;

beforeAll(() => createTable(client, tableDefinition(tableName)));
afterAll(() => client.send(new DeleteTableCommand({ TableName: tableName })));

for (const { name, run } of storeChecks) test(name, () => run(dynamoStore({ tableName, client })));
