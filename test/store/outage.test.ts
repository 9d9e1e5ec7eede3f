// Faults as the real SDK meets them. Stories that depend on timing are in the simulation.
import { describe, expect, test, vi } from 'vitest';
import { useDynamo } from '../support/dynamo.js';
import { inSequence } from '../support/dynamo-proxy.js';
import {
  ALICE,
  attempt,
  countAllowed,
  createWorld,
  fail,
  inParallel,
  inTurn,
  SECRET,
  times,
} from '../support/world.js';

const dynamo = useDynamo();
const newWorld = () => createWorld(dynamo.store);

function recover(world) {
  dynamo.proxy.fault = undefined;
  world.pass(6);
}

test.each(['hang', 'reset', 'error500', 'stalledBody'])('%s is an outage', async (fault) => {
  const store = dynamo.store();
  const world = createWorld(() => store);
  const lockout = world.lockout();
  await fail(lockout, 3);
  // The deadline is short only while no call can succeed, so the answers do not depend on the machine's speed.
  [dynamo.proxy.fault, store.timeoutMs] = [fault, 100];
  expect(countAllowed(await fail(lockout, 6))).toBe(2);
  expect(world.eventsOf('degraded')[0]).toMatchObject({ level: 'error', onStoreError: 'fallback' });
  store.timeoutMs = 100_000;
  recover(world);
  expect(await attempt(lockout, 'failure', { ...ALICE, resource: 'bob' })).toMatchObject({ attemptsRemaining: 4 });
  expect(world.eventsOf('recovered')).toHaveLength(1);
});

describe('a lost reply', () => {
  test.each([0, 4])('after %i failures counts once', async (earlier) => {
    const world = createWorld(dynamo.store);
    await fail(world.lockout(), earlier);
    dynamo.proxy.fault = inSequence('lostReply', undefined, 'lostReply');
    expect((await attempt(world.lockout(), 'failure')).attemptsRemaining).toBe(4 - earlier);
    dynamo.proxy.fault = undefined;
    expect((await dynamo.items())[0].tokens.size).toBe(earlier + 1);
    expect(world.eventsOf('locked')).toHaveLength(earlier / 4);
  });

  test('to the write that starts afresh counts once', async () => {
    const world = createWorld(dynamo.store);
    await fail(world.lockout(), 5);
    world.pass(301);
    dynamo.proxy.fault = inSequence(undefined, 'lostReply');
    expect(countAllowed(await fail(world.lockout(), 6))).toBe(5);
  });

  test.each([6000, 3000])('to a take of %i charges it once', async (cost) => {
    const limiter = newWorld().limiter({ limit: 10_000, window: 'calendar-month' });
    dynamo.proxy.fault = inSequence('lostReply');
    expect(await limiter.take('k', { cost })).toMatchObject({ allowed: true, remaining: 10_000 - cost });
    expect((await limiter.peek('k')).remaining).toBe(10_000 - cost);
  });

  test('to a withdrawal gives the units back once', async () => {
    const world = newWorld();
    await world.limiter({ limit: 5 }).take('k', { cost: 3 });
    world.pass(2);
    await world.limiter({ limit: 5 }).take('k', { cost: 2 });
    dynamo.proxy.fault = inSequence(undefined, 'lostReply');
    expect(countAllowed(await inTurn(3, () => world.limiter({ limit: 5 }).take('k')))).toBe(0);
  });
});

describe.each(['reset', 'lostReply', 'hotKey', 'tableThrottle'])('an adjustment that meets %s', (fault) => {
  test.each([
    [8000, 0, 4000],
    [-8000, 0, 20_000],
    [-8000, 1, 20_000],
  ])('of %i units, in its call %i, is stored once', async (units, callsBefore, remaining) => {
    const world = newWorld();
    const newLimiter = () => world.limiter({ limit: 30_000, window: 'calendar-month' });
    await newLimiter().take('k', { cost: 18_000 });
    dynamo.proxy.fault = inSequence(...Array(callsBefore), fault);
    expect(await newLimiter().adjust('k', units)).toMatchObject({ remaining, degraded: false });
    expect((await newLimiter().peek('k')).remaining).toBe(remaining);
  });
});

test('a write that is throttled only when the SDK resends it is withdrawn', async () => {
  const world = newWorld();
  dynamo.proxy.fault = inSequence('lostReply', 'hotKey');
  expect(await world.limiter().take('k', { cost: 9 })).toMatchObject({ reason: 'busy' });
  await expect.poll(async () => (await world.limiter().peek('k')).remaining, { timeout: 20_000 }).toBe(100);
});

test.each([
  ['deny', { reason: 'unavailable' }],
  ['allow', { allowed: true }],
])('a throttled table is an outage under %j', async (onStoreError, expected) => {
  dynamo.proxy.fault = 'tableThrottle';
  expect(await newWorld().lockout({ onStoreError }).begin(ALICE)).toMatchObject(expected);
});

describe('contention', () => {
  test.each(['hotKey', 'transaction', 'otherRegion', 'tableThrottle'])(
    '%s wins no guess on any cold instance, and is no outage',
    async (fault) => {
      const world = newWorld();
      dynamo.proxy.fault = fault;
      const results = await inParallel(8, () => fail(world.lockout(), 3));
      expect(new Set(results.flat().map(({ reason }) => reason))).toEqual(new Set(['busy']));
      expect(await world.limiter().take('k')).toMatchObject({ reason: 'busy', retryAfterSeconds: 1 });
      expect(world.eventsOf('degraded')).toEqual([]);
    },
  );

  test('a throttle is answered without waiting out the back-off', async () => {
    dynamo.proxy.fault = inSequence('hotKey', 'hang');
    expect((await newWorld().lockout().begin(ALICE)).reason).toBe('busy');
    expect(dynamo.proxy.calls).toHaveLength(1);
  });

  test('races that are lost again and again end as busy', async () => {
    const write = vi.fn(async () => ({ applied: false, item: {} }));
    expect(
      (
        await createWorld(() => ({ write }))
          .lockout()
          .begin(ALICE)
      ).reason,
    ).toBe('busy');
    expect(write).toHaveBeenCalledTimes(5);
  });
});

test('after two failures an instance pauses, and then sends one probe', async () => {
  const world = newWorld();
  const lockout = world.lockout();
  const signIn = (index) => attempt(lockout, 'success', { ...ALICE, resource: `user${index}` });
  dynamo.proxy.fault = 'accessDenied';
  await inTurn(2, signIn);
  expect(await dynamo.proxy.callsOf(() => inTurn(50, signIn))).toEqual([]);
  world.pass(5);
  expect(await dynamo.proxy.callsOf(() => inParallel(50, signIn))).toHaveLength(1);
  expect(world.events.filter(({ level }) => level === 'error')).toHaveLength(1);
});

describe('onStoreError', () => {
  test("'allow' lets everything through, and 'deny' nothing", async () => {
    const world = newWorld();
    dynamo.proxy.fault = 'accessDenied';
    expect(countAllowed(await fail(world.lockout({ onStoreError: 'allow' }), 9))).toBe(9);
    expect(await world.lockout({ onStoreError: 'deny' }).begin(ALICE)).toMatchObject({
      reason: 'unavailable',
      retryAfterSeconds: 5,
    });
  });

  test.each([
    ['fallback', 3],
    ['allow', 9],
    ['deny', 0],
  ])('a rate limiter set to %s admits %i of 9', async (onStoreError, expected) => {
    const limiter = newWorld().limiter({ limit: 3, onStoreError });
    dynamo.proxy.fault = 'accessDenied';
    expect(countAllowed(await inTurn(9, () => limiter.take('k')))).toBe(expected);
  });
});

test("a rate limiter carries its count into an outage, and the outage's count out of it", async () => {
  const world = createWorld(dynamo.store);
  const limiter = world.limiter({ limit: 10, window: '1h' });
  await inTurn(4, () => limiter.take('k'));
  dynamo.proxy.fault = 'accessDenied';
  expect((await inTurn(3, () => limiter.take('k'))).at(-1).remaining).toBe(3);
  recover(world);
  await limiter.take('k');
  expect((await world.limiter({ limit: 10, window: '1h' }).take('k')).remaining).toBe(1);
});

test('a failed clean-up is a warning, and the sign-in stands', async () => {
  const world = createWorld(dynamo.store);
  dynamo.proxy.fault = inSequence(undefined, 'accessDenied');
  expect(await attempt(world.lockout({ trustDevices: true }), 'success')).toHaveProperty('device');
  expect(world.events.filter(({ level }) => level === 'warn' || level === 'error')).toMatchObject([
    { type: 'cleanup-failed', level: 'warn' },
  ]);
});

describe('the secret', () => {
  test('is fetched once, however many ask at once', async () => {
    const secret = vi.fn(async () => SECRET);
    const lockout = createWorld().lockout({ secret });
    await Promise.all(times(5, () => lockout.begin(ALICE)));
    expect(secret).toHaveBeenCalledOnce();
  });

  test('while it is missing, memory decides', async () => {
    const world = createWorld();
    const secret = vi.fn().mockRejectedValue(new Error('down'));
    const lockout = world.lockout({ secret });
    expect(countAllowed(await fail(lockout, 6))).toBe(5);
    expect(world.eventsOf('degraded')[0].message).toMatch(/^SECRET_UNAVAILABLE/);
    secret.mockResolvedValue(SECRET);
    world.pass(6);
    await fail(lockout, 5);
    expect((await world.lockout().begin(ALICE)).reason).toBe('locked');
  });

  test('units that were admitted without it reach the store later', async () => {
    const world = createWorld();
    const secret = vi.fn().mockRejectedValue(new Error('down'));
    const limiter = world.limiter({ secret });
    await inTurn(3, () => limiter.take('k'));
    secret.mockResolvedValue(SECRET);
    world.pass(6);
    await limiter.take('other');
    expect((await world.limiter().peek('k')).remaining).toBe(97);
  });
});

test('a store that reads and cannot write is left alone after two failures', async () => {
  const lockout = newWorld().lockout();
  dynamo.proxy.fault = ({ action }) => action === 'UpdateItem' && 'accessDenied';
  await fail(lockout, 2);
  expect(await dynamo.proxy.callsOf(() => fail(lockout, 6))).toEqual([]);
});
