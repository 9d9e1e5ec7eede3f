// `npm run test:upgrade`: this release and the last one on one table. The last one comes from the git history.
import { symlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { beforeAll, describe, expect, test } from 'vitest';
import { useDynamo } from '../support/dynamo.js';
import { jsonStore } from '../support/json-store.js';
import { outputOf, useFolder } from '../support/processes.js';
import { ALICE, attempt, countAllowed, createWorld, fail, inParallel, inTurn, times } from '../support/world.js';

const LAST_RELEASE = '126b4f3';

const dynamo = useDynamo();
const folder = useFolder();
let last;

beforeAll(async () => {
  await outputOf('git', ['archive', '--output', join(folder, 'last.tar'), LAST_RELEASE, 'src', 'package.json']);
  await outputOf('tar', ['-xf', 'last.tar'], { cwd: folder });
  symlinkSync(resolve('node_modules'), join(folder, 'node_modules'));
  last = {
    ...(await import(join(folder, 'src/index.ts'))),
    ...(await import(join(folder, 'src/store/dynamodb/index.ts'))),
  };
});

describe.each([
  [
    'DynamoDB',
    () => {
      const client = new DynamoDBClient({ endpoint: dynamo.proxy.url });
      return [dynamo.store(), last.dynamoStore({ tableName: dynamo.tableName, client, timeoutMs: 100_000 })];
    },
  ],
  ["a store of the user's own", (rows = new Map()) => [jsonStore(undefined, rows), jsonStore(last.applyChange, rows)]],
])('on %s', (_, newStores) => {
  /** Instances with an even index run this release. */
  function fleet(kind, options) {
    const [store, lastStore] = newStores();
    const world = createWorld(() => store);
    const old = { ...world.options(), store: lastStore, ...options };
    const makeLast = {
      lockout: () => last.createLockout({ name: 'login', ...old }),
      limiter: () => last.createRateLimiter({ name: 'api', window: '1m', ...old }),
    };
    return { world, instances: times(8, (index) => (index % 2 ? makeLast[kind]() : world[kind](options))) };
  }

  test('parallel guesses get exactly five, and the locks grow', async () => {
    const { world, instances } = fleet('lockout', { rules: { pair: { by: 'resource+ip', lockFor: ['5m', '15m'] } } });
    for (const lockSeconds of [300, 900, 900]) {
      expect(countAllowed(await inParallel(40, (index) => attempt(instances[index % 8], 'failure')))).toBe(5);
      for (const instance of instances.slice(0, 2)) {
        expect(await instance.begin(ALICE)).toMatchObject({ reason: 'locked', retryAfterSeconds: lockSeconds });
      }
      world.pass(lockSeconds);
    }
  });

  describe.each([
    ['this release', 0, 1],
    ['the last release', 1, 0],
  ])('what %s does, the other sees:', (_, doer, other) => {
    test('a success that lifts a lock', async () => {
      const { world, instances } = fleet('lockout');
      const slow = await instances[doer].begin(ALICE);
      await fail(instances[other], 4);
      await slow.settle('success');
      world.pass(2);
      expect(countAllowed(await fail(instances[other], 3))).toBe(1);
    });

    test('a device token, and its revocation', async () => {
      const { world, instances } = fleet('lockout', { trustDevices: true });
      const isTrusted = async (device) => (await attempt(instances[other], 'ignored', { ...ALICE, device })).allowed;
      const device = await instances[doer].trust({ resource: ALICE.resource });
      await fail(instances[doer], 5);
      expect(await isTrusted(device)).toBe(true);
      await instances[doer].unlock({ resource: ALICE.resource }, { revokeDevices: true });
      world.pass(2);
      await fail(instances[other], 5);
      expect(await isTrusted(device)).toBe(false);
    });

    test('charges and refunds', async () => {
      const { instances } = fleet('limiter', { limit: 100 });
      await instances[other].take('k', { cost: 50 });
      for (const units of [20, -60]) await instances[doer].adjust('k', units);
      expect((await instances[other].peek('k')).remaining).toBe(90);
    });
  });

  test('requests over three slices admit exactly the limit', async () => {
    const { world, instances } = fleet('limiter', { limit: 30 });
    const waves = await inTurn(3, (wave) => {
      world.pass(10);
      return inParallel([5, 12, 24][wave], (index) => instances[index % 8].take('k'));
    });
    expect(countAllowed(waves.flat())).toBe(30);
  });
});
