import { DynamoDBClient, ProvisionedThroughputExceededException, UpdateItemCommand } from '@aws-sdk/client-dynamodb';
import { DynamoDBDocumentClient, PutCommand } from '@aws-sdk/lib-dynamodb';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { explain } from '../../src/store/dynamodb/failures.js';
import { dynamoStore } from '../../src/store/dynamodb/index.js';
import { useDynamo } from '../support/dynamo.js';
import { mockService } from '../support/mocks.js';
import { ALICE, attempt, countAllowed, createWorld, fail, inParallel, inTurn, times } from '../support/world.js';

const dynamo = useDynamo();
const actionsOf = async (work) => (await dynamo.proxy.callsOf(work)).map(({ action }) => action);

describe.each([
  ['returns', () => dynamo.store()],
  ['omits', () => dynamo.store({ endpoint: dynamo.engine.url })],
])('8 instances, on an engine that %s the old item', (_, newStore) => {
  test('64 parallel wrong guesses reach the check 5 times, on a fresh key and on a just-expired one', async () => {
    const world = createWorld(newStore);
    const instances = times(8, () => world.lockout());
    const burst = () => inParallel(64, (index) => attempt(instances[index % 8], 'failure'));
    expect(countAllowed(await burst())).toBe(5);
    world.pass(301);
    expect(countAllowed(await burst())).toBe(5);
    expect(world.eventsOf('locked')).toHaveLength(2);
    expect(world.eventsOf('degraded')).toEqual([]);
  });

  test('20 parallel right passwords leave no lock, and none waits over 2 s', async () => {
    const world = createWorld(newStore);
    const instances = times(8, () => world.lockout());
    const results = await inParallel(20, (index) => attempt(instances[index % 8], 'success'));
    expect(countAllowed(results)).toBeGreaterThanOrEqual(5);
    expect(Math.max(...results.map((result) => result.retryAfterSeconds ?? 0))).toBeLessThanOrEqual(2);
    expect(countAllowed(await fail(instances[0], 6))).toBe(5);
  });
});

describe('on the wire', () => {
  test('a wrong password is 1 request, the one that locks 2, and a locked one at most 1', async () => {
    const world = createWorld(dynamo.store);
    const costs = await inTurn(7, async () => (await actionsOf(() => attempt(world.lockout(), 'failure'))).length);
    expect(costs).toEqual([1, 1, 1, 1, 2, 1, 1]);
  });

  test('a right password is 2 item updates, so no table is created or described', async () => {
    const lockout = createWorld(dynamo.store).lockout();
    expect(await actionsOf(() => attempt(lockout, 'success'))).toEqual(['UpdateItem', 'UpdateItem']);
  });

  test('100 tries on a locked key cost a warm instance one read every 2 s', async () => {
    const world = createWorld(dynamo.store);
    const lockout = world.lockout();
    await fail(lockout, 5);
    expect(await actionsOf(() => fail(lockout, 100))).toEqual([]);
    world.pass(2);
    expect(await actionsOf(() => fail(lockout, 100))).toEqual(['GetItem']);
  });

  test('the first write sets a TTL in seconds, just past the window', async () => {
    await attempt(createWorld(dynamo.store).lockout(), 'failure');
    expect(await dynamo.items()).toMatchObject([{ expiresAt: 1_700_000_301 }]);
  });

  test('an item that expired a second ago, and lingers, starts afresh', async () => {
    const world = createWorld(dynamo.store);
    await fail(world.lockout(), 5);
    world.nowMs = ((await dynamo.items())[0].expiresAt + 1) * 1000;
    expect(await attempt(world.lockout(), 'failure')).toEqual({ allowed: true, attemptsRemaining: 4 });
  });

  test('no name or address reaches the table or the events', async () => {
    const world = createWorld(dynamo.store);
    const rules = { pair: { by: 'resource+ip' }, address: { by: 'ip' }, account: { by: 'resource' } };
    await fail(world.lockout({ rules }), 6);
    await world.limiter().take(ALICE.resource);
    await world.limiter().take({ ip: ALICE.ip });
    expect(await dynamo.items()).toHaveLength(5);
    expect(JSON.stringify([dynamo.proxy.calls, world.events])).not.toMatch(/alice|203\.0\.113/);
  });
});

describe("within DynamoDB's limits", () => {
  test('300 charges and refunds leave nothing that a later write cannot drop', async () => {
    const world = createWorld(dynamo.store);
    const limiter = world.limiter({ limit: 10, window: '1h' });
    await inTurn(300, async () => {
      for (const units of [1, -1]) await limiter.adjust('k', units);
      world.pass(2);
    });
    world.pass(3700);
    expect(await limiter.take('k')).toMatchObject({ allowed: true, remaining: 9 });
    expect(world.events.filter(({ level }) => level !== 'debug')).toEqual([]);
  });

  test('an item with 400 expired slices, as format version 2 could leave it, still takes a write', async () => {
    const world = createWorld(dynamo.store);
    const limiter = world.limiter({ limit: 10, window: '1h' });
    await limiter.take('k');
    const slices = Object.fromEntries(times(400, (index) => [`w${world.nowMs - index * 1000}`, 0]));
    const Item = { ...(await dynamo.items())[0], ...slices };
    await dynamo.documents.send(new PutCommand({ TableName: dynamo.tableName, Item }));
    world.pass(3700);
    await limiter.peek('k');
    await inTurn(5, () => limiter.take('k'));
    expect(world.events.filter(({ level }) => level !== 'debug')).toEqual([]);
    expect(JSON.stringify(await dynamo.items()).length).toBeLessThan(1000);
  });

  test('the 10,000 failures that a rule may count fit in one item, under any spelling', async () => {
    const rules = { pair: { by: 'resource+ip', maxFailures: 10_000 } };
    const lockout = createWorld(dynamo.store).lockout({ rules });
    await attempt(lockout, 'failure', { ...ALICE, resource: 'admın' });
    const [{ tokens }] = await dynamo.items();
    expect([...tokens][0].length * 10_000).toBeLessThan(300_000);
  });
});

test('a socket that has been idle for long is not used, and a fresh one is', async () => {
  const store = dynamo.store();
  const portOfRead = async () => (await dynamo.proxy.callsOf(() => store.read({ partition: 'p', sort: 's' })))[0].port;
  const first = await portOfRead();
  expect(await portOfRead()).toBe(first);
  const frozen = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 60_000);
  onTestFinished(() => frozen.mockRestore());
  expect(await portOfRead()).not.toBe(first);
});

describe('errors', () => {
  const firstOutage = async (store) => {
    const world = createWorld(() => store);
    await attempt(world.lockout(), 'failure');
    return world.eventsOf('degraded')[0];
  };

  test('a missing table says so, with the remedy', async () => {
    expect(await firstOutage(dynamo.store({ tableName: 'absent' }))).toMatchObject({
      level: 'error',
      message: expect.stringMatching(/^TABLE_NOT_FOUND: table absent .*LimiterTable/),
    });
  });

  test('denied access says so, with the remedy', async () => {
    dynamo.proxy.fault = 'accessDenied';
    expect((await firstOutage(dynamo.store())).message).toMatch(/^ACCESS_DENIED: .*grant dynamodb:UpdateItem/);
  });

  test.each([
    ['TableWriteKeyRangeThroughputExceeded', { allowed: false, reason: 'busy' }],
    ['TableWriteProvisionedThroughputExceeded', { allowed: true }],
  ])("a provisioned table's throttle for %s", async (reason, expected) => {
    const mocked = mockService(DynamoDBClient);
    const error = new ProvisionedThroughputExceededException({ message: '', ThrottlingReasons: [{ reason }] });
    mocked.on(UpdateItemCommand).rejects(error);
    expect(await createWorld(dynamo.store).lockout().begin(ALICE)).toMatchObject(expected);
  });

  test("an explained error keeps the SDK's as its cause", async () => {
    dynamo.proxy.fault = 'tableThrottle';
    await expect(dynamo.store().read({ partition: 'p', sort: 's' })).rejects.toMatchObject({
      code: 'STORE_THROTTLED',
      cause: { name: 'ThrottlingException' },
    });
  });

  test('bad options are refused at construction', () => {
    expect(() => dynamoStore({ tableName: undefined })).toThrow(/tableName is missing; .*LIMITER_TABLE_NAME/);
    expect(() => dynamoStore({ tableName: 't', timeout: 5 })).toThrow(/timeout is not known; .*timeoutMs/);
  });
});

test("a shared document client works, and keeps its owner's marshalling options", async () => {
  const client = new DynamoDBClient({ endpoint: dynamo.proxy.url });
  const theirs = DynamoDBDocumentClient.from(client, { unmarshallOptions: { wrapNumbers: true } });
  const results = await fail(createWorld(() => dynamo.store({ client: theirs })).lockout(), 6);
  expect(results.at(-1)).toMatchObject({ reason: 'locked', retryAfterSeconds: 300 });
  expect(theirs.config.translateConfig.unmarshallOptions.wrapNumbers).toBe(true);
});

test("a denial by KMS names the table's key, and not a permission on the table", () => {
  const denied = Object.assign(new Error('KMS key access denied error: …'), { name: 'AccessDeniedException' });
  expect(explain(denied, 'limiter').message).toMatch(/^ACCESS_DENIED: KMS denied .* kms:Decrypt on it\.$/);
});
