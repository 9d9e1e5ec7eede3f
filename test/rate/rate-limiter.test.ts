import { PutCommand } from '@aws-sdk/lib-dynamodb';
import { describe, expect, test } from 'vitest';
import { useDynamo } from '../support/dynamo.js';
import { countAllowed, createWorld, inParallel, inTurn, START_MS, times } from '../support/world.js';

const dynamo = useDynamo();
const MINUTE_START_MS = Math.ceil(START_MS / 60_000) * 60_000;

function fleet(options, newStore = dynamo.store) {
  const world = Object.assign(createWorld(newStore), { nowMs: MINUTE_START_MS });
  const instances = times(8, () => world.limiter(options));
  return { world, take: (index, key = 'k') => instances[index % 8].take(key) };
}

describe('over 8 instances', () => {
  test.each([
    ['returns', () => dynamo.store()],
    ['omits', () => dynamo.store({ endpoint: dynamo.engine.url })],
  ])(
    '120 parallel requests over two slices admit exactly 30, on an engine that %s the old item',
    async (_, newStore) => {
      const { world, take } = fleet({ limit: 30 }, newStore);
      await world.limiter({ limit: 30 }).take('k', { cost: 10 });
      world.pass(10);
      expect(countAllowed(await inParallel(120, take))).toBe(20);
      expect((await world.limiter({ limit: 30 }).take('k')).retryAfterSeconds).toBe(53);
    },
  );

  test('a flood over the limit is refused from memory', async () => {
    const { take } = fleet({ limit: 10 });
    await inTurn(18, take);
    expect(await dynamo.proxy.callsOf(() => inTurn(1000, take))).toEqual([]);
  });
});

describe('in any span', () => {
  test("100 calls at a minute's end leave none for the next 60 s", async () => {
    const world = Object.assign(createWorld(), { nowMs: MINUTE_START_MS - 1 });
    const limiter = world.limiter();
    const second = () => inTurn(110, () => limiter.take('k')).finally(() => world.pass(1));
    expect(countAllowed((await inTurn(60, second)).flat())).toBe(100);
  });

  test.each([
    ['1m', 61],
    ['1d', 86_401],
  ])('one call in %s waits %i s for the next, every time', async (window, seconds) => {
    const world = createWorld();
    const limiter = world.limiter({ limit: 1, window });
    await inTurn(5, async () => {
      expect(await inTurn(2, () => limiter.take('k'))).toMatchObject([
        { allowed: true },
        { retryAfterSeconds: seconds },
      ]);
      world.pass(seconds);
    });
  });

  test("a day's 100, spent at once, are all back within 25.2 hours", async () => {
    const world = createWorld();
    const limiter = world.limiter({ window: '1d' });
    await limiter.take('k', { cost: 100 });
    world.pass(25.2 * 3600);
    expect(await limiter.take('k', { cost: 100 })).toMatchObject({ allowed: true });
  });

  test('97 units in format version 1 leave 3', async () => {
    const world = createWorld(dynamo.store);
    await world.limiter().take('k');
    const [{ pk, sk }] = await dynamo.items();
    const Item = { pk, sk, [`w${Math.floor(world.nowMs / 60_000)}`]: 97 };
    await dynamo.documents.send(new PutCommand({ TableName: dynamo.tableName, Item }));
    world.pass(59);
    expect(countAllowed(await inTurn(5, () => world.limiter().take('k')))).toBe(3);
    world.pass(41);
    expect((await world.limiter().take('k')).remaining).toBe(96);
  });
});

describe('a decision', () => {
  test('charges its cost, and a refusal charges nothing', async () => {
    const limiter = createWorld().limiter({ limit: 10 });
    expect(await limiter.take('k', { cost: 7 })).toMatchObject({ allowed: true, remaining: 3, limit: 10 });
    expect(await limiter.take('k', { cost: 4 })).toMatchObject({ allowed: false, reason: 'rate', rule: 'api' });
    expect(await limiter.take('k', { cost: 3 })).toMatchObject({ allowed: true, remaining: 0 });
  });

  test.each([
    ['k', 101, 'COST_EXCEEDS_LIMIT'],
    ['k', -1, 'INVALID_COST'],
    ['k', 1.5, 'INVALID_COST'],
    ['', 1, 'INVALID_KEY'],
    [undefined, 1, 'INVALID_KEY'],
  ])('for key %j at cost %d is the error %s', async (key, cost, code) => {
    await expect(createWorld().limiter().take(key, { cost })).rejects.toMatchObject({ code });
  });

  test('by address counts every spelling as one client', async () => {
    const limiter = createWorld().limiter({ limit: 1 });
    await limiter.take({ ip: '2001:db8::1' });
    expect((await limiter.take({ ip: '[2001:DB8::2]:443' })).allowed).toBe(false);
  });

  test('in shadow mode only reports', async () => {
    const world = createWorld();
    const limiter = world.limiter({ limit: 1, mode: 'shadow' });
    expect(countAllowed(await inTurn(3, () => limiter.take('k')))).toBe(3);
    expect(world.eventsOf('would-refuse')).toHaveLength(2);
  });

  test('on an instance whose clock lags does not reopen a closed window', async () => {
    const { world, take } = fleet({ limit: 10 });
    await inTurn(5, take);
    world.pass(60);
    await inTurn(5, take);
    const lagging = world.limiter({ limit: 10, now: () => world.nowMs - 100 });
    expect((await lagging.take('k')).allowed).toBe(false);
  });
});

test.each([
  [{ limit: undefined }, /limit is missing; give a whole number/],
  [{ window: 60 }, /window is 60; give a duration/],
  [{ lease: 101 }, /lease is 101; give at most the limit/],
])('construction refuses %j', (options, message) => {
  expect(() => createWorld().limiter(options)).toThrow(message);
});
