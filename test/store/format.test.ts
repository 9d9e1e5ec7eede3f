// What users have stored must open in every later release. Never edit a fixture: add one for a new format.
import { PutItemCommand } from '@aws-sdk/client-dynamodb';
import { beforeEach, describe, expect, test } from 'vitest';
import { accountsTable, accountsTableDefinition, mailAddressOf } from '../../src/app/api/accounts.js';
import { checkAgainst } from '../../src/app/api/credentials.js';
import { openLink } from '../../src/app/api/links.js';
import { verifySession } from '../../src/app/api/sessions.js';
import { createTable } from '../../src/app/local/aws.js';
import { readHistory } from '../../src/cli/policy/store.js';
import { parseSecret } from '../../src/identity/secret-text.js';
import { livePolicy, recommendedRules } from '../../src/index.js';
import v1 from '../fixtures/format-v1.json' with { type: 'json' };
import v2 from '../fixtures/format-v2.json' with { type: 'json' };
import unlocks from '../fixtures/format-v2-unlocks.json' with { type: 'json' };
import v3 from '../fixtures/format-v3.json' with { type: 'json' };
import metering from '../fixtures/format-v3-metering.json' with { type: 'json' };
import v4 from '../fixtures/format-v4.json' with { type: 'json' };
import { useDynamo } from '../support/dynamo.js';
import { ALICE, attempt, createWorld, fail, inTurn } from '../support/world.js';

const dynamo = useDynamo();
const { secret, rules } = v1;
const BOB = { resource: 'bob', ip: '2001:db8::2' };
const load = (TableName, items) =>
  Promise.all(items.map((Item) => dynamo.client.send(new PutItemCommand({ TableName, Item }))));

let world;
async function open(fixture) {
  await load(dynamo.tableName, fixture.tables.limiter);
  world = Object.assign(createWorld(dynamo.store), { nowMs: fixture.nowMs });
}

describe('version 1', () => {
  beforeEach(() => open(v1));

  test('locks, strikes, failures and device tokens', async () => {
    const lockout = world.lockout({ secret, rules, trustDevices: true });
    const { counters } = await lockout.inspect(ALICE);
    expect(counters.map(({ rule, failures }) => `${rule} ${failures}`)).toEqual([
      'account 10',
      'device 2',
      'pair 5',
      'address 10',
    ]);
    expect(await lockout.begin(ALICE)).toMatchObject({ reason: 'locked', retryAfterSeconds: 840 });
    expect((await attempt(lockout, 'failure', { ...ALICE, device: v1.device })).attemptsRemaining).toBe(2);
    expect((await attempt(lockout, 'failure', BOB)).attemptsRemaining).toBe(1);
    world.pass(840);
    expect((await fail(lockout, 5)).at(-1).retryAfterSeconds).toBe(900);
  });

  test('rate counts', async () => {
    const limiter = world.limiter({ secret });
    // Version 1 did not record when in a window its units were spent, so both windows count in full.
    expect((await limiter.take('tenant')).remaining).toBe(59);
    expect((await limiter.take({ ip: ALICE.ip })).remaining).toBe(94);
  });

  test('the policy', async () => {
    const options = { secret, policy: livePolicy() };
    expect((await world.limiter(options).take('new')).limit).toBe(50);
    expect((await world.limiter(options).take({ ip: '192.0.2.1' })).reason).toBe('denied');
    expect((await attempt(world.lockout({ ...options, rules }), 'failure', BOB)).attemptsRemaining).toBe(0);
  });

  test('accounts and sessions', async () => {
    await createTable(dynamo.client, accountsTableDefinition('accounts'));
    await load('accounts', v1.tables.accounts);
    const check = checkAgainst(accountsTable('accounts', dynamo.client));
    expect([await check('alice@example.org', 'café au lait'), await check('bob', 'bob')]).toEqual([
      { stamp: expect.any(String) },
      'disabled',
    ]);
    expect(await verifySession(parseSecret(secret), v1.session, v1.nowMs)).toEqual({ username: 'alice@example.org' });
  });
});

describe('version 2', () => {
  beforeEach(() => open(v2));

  test('locks with their client, spellings, device tokens, links and revocations', async () => {
    const lockout = world.lockout({ trustDevices: true });
    const { client, counters } = await lockout.inspect(ALICE);
    expect(counters).toMatchObject([{ client, state: 'locked', retryAfterSeconds: 270 }]);
    expect(await openLink(parseSecret(v2.secret), v2.link, v2.nowMs)).toEqual({ device: v2.device });
    expect((await lockout.begin({ ...ALICE, device: v2.device })).allowed).toBe(true);
    expect((await lockout.begin({ ...ALICE, device: v2.revokedDevice })).reason).toBe('locked');
    expect((await attempt(lockout, 'success', { ...ALICE, resource: 'admin' })).attemptsRemaining).toBe(3);
    expect((await attempt(lockout, 'success', { ...ALICE, resource: 'admın' })).attemptsRemaining).toBe(5);
  });

  test('slices and calendar periods', async () => {
    expect(await world.limiter().peek('tenant')).toMatchObject({ remaining: 3, resetSeconds: 33 });
    expect((await world.limiter({ name: 'monthly', window: 'calendar-month' }).peek('tenant')).remaining).toBe(60);
  });

  test('bans and the history of the policy', async () => {
    const banned = await world.limiter({ policy: livePolicy() }).take({ ip: '192.0.2.1' });
    expect(banned).toMatchObject({ reason: 'denied', retryAfterSeconds: 3600 });
    expect(await readHistory(world.store())).toMatchObject([2, 1].map((version) => ({ version, savedAtMs: v2.nowMs })));
  });

  test("an account's address", async () => {
    await createTable(dynamo.client, accountsTableDefinition('accounts-v2'));
    await load('accounts-v2', v2.tables.accounts);
    expect(mailAddressOf(await accountsTable('accounts-v2', dynamo.client).find('bob'))).toBe('bob@example.org');
  });
});

test('version 2: the marks of unlocks are no counters, and change no answer', async () => {
  await open(unlocks);
  const { value: page } = await world.lockout().locks().next();
  expect(page).toEqual({ scanned: 2, locks: [] });
  expect((await attempt(world.lockout(), 'failure')).attemptsRemaining).toBe(4);
});

describe('version 3', () => {
  beforeEach(() => open(v3));
  const newLockout = (mode) =>
    world.lockout({
      rules: { ...v3.rules, account: { ...v3.rules.account, mode } },
      trustDevices: true,
      trustAddresses: true,
    });

  test('locks, rations, and the clients that they are about', async () => {
    const { client, counters } = await newLockout('ration').inspect({ ...ALICE, ip: '192.0.2.1' });
    expect(counters).toMatchObject([
      { rule: 'account', state: 'locked', retryAfterSeconds: 30 * 86_400 },
      { rule: 'account/ration', client, failures: 2 },
      { rule: 'pair', client, state: 'locked', retryAfterSeconds: 300 },
    ]);
  });

  test('a familiar address with its strike and its past failures', async () => {
    const lockout = newLockout('enforce');
    const last = (await inTurn(4, (index) => attempt(lockout, 'failure', { ...ALICE, guess: `new ${index}` }))).at(-1);
    // This tenth failure makes the address a stranger, so the wait is the account's.
    expect(last).toMatchObject({ rule: 'pair', retryAfterSeconds: 30 * 86_400 });
    expect((await lockout.inspect(ALICE)).counters.find(({ rule }) => rule === 'pair').retryAfterSeconds).toBe(900);
    world.pass(900);
    expect(await lockout.begin({ ...ALICE, guess: 'old' })).toMatchObject({ rule: 'account' });
  });

  test('the last wrong guesses, device tokens and a revocation', async () => {
    await attempt(newLockout('shadow'), 'failure', { ...ALICE, ip: '192.0.2.2', guess: 'b' });
    expect(world.eventsOf('failed')).toMatchObject([{ repeated: true }]);
    const isTrusted = async (device) =>
      (await newLockout('enforce').begin({ ...ALICE, ip: '192.0.2.3', device })).allowed;
    expect([await isTrusted(v3.device), await isTrusted(v3.revokedDevice)]).toEqual([true, false]);
  });

  test('counts with their receipts, and the policy', async () => {
    expect(await world.limiter({ policy: livePolicy() }).peek('tenant')).toMatchObject({ limit: 50, remaining: 10 });
    const { pk, sk } = v3.tables.limiter.find((item) => item.sk.S.startsWith('rate#'));
    const { receipts } = await world.store().read({ partition: pk.S, sort: sk.S });
    expect(Object.values(receipts).sort()).toEqual([[1, 30], [2, 20], [3]]);
    expect(await readHistory(world.store())).toMatchObject([{ version: 1, savedAtMs: v3.nowMs }]);
  });
});

test("version 3: a slot, and a settled take in a caller's own period", async () => {
  await open(metering);
  const quota = await world.limiter({ window: 'calendar-month' }).peek('k', { resetsAt: metering.resetsAt });
  expect([(await world.inFlight().peek('k')).remaining, quota.remaining]).toEqual([2, 70]);
});

test('version 4: a secret after two rotations, what each of its keys signed, a site counter and repeats', async () => {
  await open(v4);
  const lockout = world.lockout({
    secret: v4.secret,
    rules: recommendedRules(),
    trustDevices: true,
    trustAddresses: true,
  });
  for (const device of v4.devices) expect(await lockout.isTrusted({ resource: ALICE.resource, device })).toBe(true);
  expect(await verifySession(parseSecret(v4.secret), v4.session, v4.nowMs)).toEqual({ username: ALICE.resource });
  expect(await openLink(parseSecret(v4.secret), v4.link, v4.nowMs)).toMatchObject({ device: v4.devices[2] });
  expect(await lockout.begin({ ...ALICE, ip: '192.0.2.1' })).toMatchObject({
    reason: 'locked',
    retryAfterSeconds: 300,
  });
  expect((await lockout.inspect({ site: true })).counters).toMatchObject([{ failures: 5 }]);
  expect((await attempt(lockout, 'failure', { ...ALICE, guess: 'old' })).attemptsRemaining).toBe(1);
  expect(world.eventsOf('failed')).toMatchObject([{ repeated: true }]);
});
