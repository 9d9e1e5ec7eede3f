import { BatchWriteCommand } from '@aws-sdk/lib-dynamodb';
import { beforeEach, expect, test } from 'vitest';
import { useDynamo } from '../support/dynamo.js';
import { ALICE, createWorld, fail, times } from '../support/world.js';

const dynamo = useDynamo();
const rules = {
  pair: { by: 'resource+ip' },
  address: { by: 'ip', maxFailures: 50 },
  account: { by: 'resource', maxFailures: 50 },
};
const AT_HOME = { ...ALICE, ip: '198.51.100.1' };
const summary = (counters) => counters.map(({ rule, state, failures }) => `${rule} ${state} ${failures}`).sort();

let world;
let warm;
let operator;
beforeEach(async () => {
  world = createWorld(dynamo.store);
  [warm, operator] = times(2, () => world.lockout({ rules }));
  await fail(warm, 5);
  await fail(warm, 2, AT_HOME);
  await fail(warm, 1, { ...ALICE, resource: 'bob' });
});

test.each([
  [{ resource: ' ALICE@example.org' }, ['account open 7', 'pair locked 5', 'pair open 2']],
  [{ ip: ALICE.ip }, ['address open 6']],
  [ALICE, ['account open 7', 'address open 6', 'pair locked 5']],
])('inspects %j by queries alone', async (target, expected) => {
  const calls = await dynamo.proxy.callsOf(async () => {
    expect(summary((await operator.inspect(target)).counters)).toEqual(expected);
  });
  expect([...new Set(calls.map(({ action }) => action))]).toEqual(['Query']);
});

test('gives the hashes that the events carry', async () => {
  const { key, client } = await operator.inspect(ALICE);
  expect(key).toMatch(/^v1#/);
  expect(world.eventsOf('locked')).toMatchObject([{ key, client }]);
});

test('unlocks an account at every address, and a warm instance follows within 2 s', async () => {
  const { cleared, notes } = await operator.unlock({ resource: ALICE.resource });
  expect(summary(cleared)).toEqual(['account open 7', 'pair locked 5', 'pair open 2']);
  expect(notes).toEqual(["Rule 'address' was not looked at; give an address to find its counters."]);
  world.pass(2);
  expect((await warm.begin(ALICE)).allowed).toBe(true);
  expect(summary((await operator.inspect({ resource: 'bob' })).counters)).toContain('pair open 1');
});

test('unlocks one pair, at once on its own instance, and says what it left', async () => {
  const { cleared, left } = await warm.unlock(ALICE);
  expect(summary(cleared)).toEqual(['pair locked 5']);
  expect(summary(left)).toEqual(['account open 7', 'address open 6']);
  expect((await warm.begin(ALICE)).allowed).toBe(true);
});

test('unlocks a pair by its hashes, even if its rule now counts by something else', async () => {
  const { key, client } = await operator.inspect(ALICE);
  const { cleared } = await world.lockout({ rules: { pair: { by: 'ip' } } }).unlock({ key, client });
  expect(summary(cleared)).toEqual(['pair locked 5']);
});

test('follows every page of a query', async () => {
  const { key: pk } = await operator.inspect(ALICE);
  const tokens = new Set([`${world.nowMs.toString(36)}.x`]);
  const padding = 'x'.repeat(100_000);
  const puts = times(25, (index) => ({ PutRequest: { Item: { pk, sk: `pair#${index}`, tokens, padding } } }));
  await dynamo.documents.send(new BatchWriteCommand({ RequestItems: { [dynamo.tableName]: puts } }));
  expect((await operator.unlock({ resource: ALICE.resource })).cleared).toHaveLength(28);
  expect(dynamo.proxy.calls.some(({ input }) => input.ExclusiveStartKey)).toBe(true);
});

test('an unlock is an event, and a store that cannot be scanned says so', async () => {
  const { key } = await operator.unlock({ resource: ALICE.resource });
  expect(world.eventsOf('unlocked')).toMatchObject([{ level: 'info', key, cleared: 3 }]);
  const pages = world.lockout({ store: { ...world.store(), scan: undefined } }).locks();
  await expect(pages.next()).rejects.toThrow(/^NOT_SUPPORTED: .* give it a scan method/);
});

test('refuses an empty target or a bad address, and does not hide an outage', async () => {
  await expect(operator.unlock({})).rejects.toThrow(/give a resource, an ip, or both/);
  await expect(operator.unlock({ ip: '1.2.3' })).rejects.toThrow(/^INVALID_ADDRESS: ip is '1.2.3'/);
  dynamo.proxy.fault = 'accessDenied';
  await expect(operator.unlock(ALICE)).rejects.toThrow(/^ACCESS_DENIED/);
});
