import { randomUUID } from 'node:crypto';
import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { DynamoDBDocumentClient, ScanCommand } from '@aws-sdk/lib-dynamodb';
import { afterAll, afterEach, beforeAll, beforeEach } from 'vitest';
import { createTable, startDynamo } from '../../src/app/local/aws.js';
import { dynamoStore, tableDefinition } from '../../src/store/dynamodb/index.js';
import { startProxy } from './dynamo-proxy.js';

/** One engine for the file, and a new table and proxy for each test. */
export function useDynamo() {
  const dynamo = {
    /** A store with a client of its own, as an instance has. The deadline is one that no busy machine meets. */
    store: ({ endpoint = dynamo.proxy.url, ...options } = {}) =>
      dynamoStore({
        tableName: dynamo.tableName,
        client: new DynamoDBClient({ endpoint }),
        timeoutMs: 100_000,
        ...options,
      }),
    items: async () => (await dynamo.documents.send(new ScanCommand({ TableName: dynamo.tableName }))).Items,
  };
  beforeAll(async () => {
    dynamo.engine = await startDynamo();
    dynamo.client = new DynamoDBClient({ endpoint: dynamo.engine.url });
    dynamo.documents = DynamoDBDocumentClient.from(dynamo.client);
  });
  beforeEach(async () => {
    dynamo.tableName = `limiter-${randomUUID()}`;
    await createTable(dynamo.client, tableDefinition(dynamo.tableName));
    dynamo.proxy = await startProxy(dynamo.engine.url);
  });
  afterEach(() => dynamo.proxy.close());
  afterAll(() => dynamo.engine.close());
  return dynamo;
}
