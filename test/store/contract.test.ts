import { describe, expect, test } from 'vitest';
import { applyChange, memoryStore } from '../../src/index.js';
import { storeChecks } from '../../src/store/checks.js';
import { useDynamo } from '../support/dynamo.js';
import { jsonStore } from '../support/json-store.js';
import { outputOf } from '../support/processes.js';

const dynamo = useDynamo();

describe.each([
  ['memoryStore', () => memoryStore()],
  ['a store that keeps JSON and runs applyChange', () => jsonStore()],
  ['dynamoStore', () => dynamo.store()],
  ['dynamoStore on an engine that omits the old item', () => dynamo.store({ endpoint: dynamo.engine.url })],
])('%s', (_, newStore) => {
  for (const { name, run } of storeChecks) test(name, () => run(newStore()));
});

test('the checks fail a store whose writes are not atomic', async () => {
  const items = new Map();
  async function write(key, change) {
    const before = await (items.get(key.partition) ?? {});
    const item = applyChange(before, change);
    if (item) items.set(key.partition, item);
    return { applied: item !== undefined, item: item ?? before };
  }
  await expect(storeChecks.find(({ name }) => name.includes('atomic')).run({ write })).rejects.toThrow();
});

test('npm run test:store runs them on the engine that the environment names', async () => {
  const env = { ...process.env, DYNAMODB_TEST_URL: dynamo.proxy.url };
  await outputOf('npm', ['run', '-s', 'test:store'], { env });
  expect(dynamo.proxy.calls.map(({ action }) => action)).toEqual(expect.arrayContaining(['UpdateItem', 'DeleteTable']));
});
