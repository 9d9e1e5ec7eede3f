import type { CreateTableCommandInput } from '@aws-sdk/client-dynamodb';
import { withDefaultNames } from './format.js';

/**
 * The input for `CreateTableCommand`, which cannot turn on TTL: do that next, on the attribute `expiresAt`.
 *
 * @example
 * await client.send(new CreateTableCommand(tableDefinition('limiter')));
 */
export function tableDefinition(tableName: string): CreateTableCommandInput {
  const { partition, sort } = withDefaultNames();
  return {
    TableName: tableName,
    BillingMode: 'PAY_PER_REQUEST',
    AttributeDefinitions: [
      { AttributeName: partition, AttributeType: 'S' },
      { AttributeName: sort, AttributeType: 'S' },
    ],
    KeySchema: [
      { AttributeName: partition, KeyType: 'HASH' },
      { AttributeName: sort, KeyType: 'RANGE' },
    ],
  };
}
