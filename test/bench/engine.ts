import { fork } from 'node:child_process';
import { once } from 'node:events';
import { DynamoDB } from '@aws-sdk/client-dynamodb';
import { createTable } from '../../src/app/local/aws.js';
import { tableDefinition } from '../../src/store/dynamodb/index.js';

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

export async function startEngine() {
  const child = fork(new URL('engine-process.ts', import.meta.url));
  const [{ endpoint, tlsEnvironment }] = await once(child, 'message');
  const client = new DynamoDB({ endpoint });
  await createTable(client, tableDefinition('ours'));
  await createTable(client, {
    TableName: 'peer',
    BillingMode: 'PAY_PER_REQUEST',
    AttributeDefinitions: [{ AttributeName: 'key', AttributeType: 'S' }],
    KeySchema: [{ AttributeName: 'key', KeyType: 'HASH' }],
  });
  const takeBill = async () => child.send('take') && (await once(child, 'message'))[0];

  async function measure(work) {
    await takeBill();
    const [startedAt, cpuAtStart] = [performance.now(), process.cpuUsage()];
    const result = await work();
    const [ms, { user, system }] = [performance.now() - startedAt, process.cpuUsage(cpuAtStart)];
    return { result, ms, cpuMs: (user + system) / 1000, ...(await takeBill()) };
  }

  return { endpoint, tlsEnvironment, measure, stop: () => child.disconnect() };
}
