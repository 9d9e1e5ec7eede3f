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

describe('100 a minute over 8 instances', () => {
  test.each([
    ['returns', () => dynamo.store()],
    ['omits', () => dynamo.store({ endpoint: dynamo.engine.url })],
  ])('400 parallel requests admit exactly 100, on an engine that %s the old item', async (_, newStore) => {
    expect(countAllowed(await inParallel(400, fleet({}, newStore).take))).toBe(100);
  });

  test('a burst across a window boundary admits at most 102', async () => {
    const { world, take } = fleet();
    world.pass(59.5);
    const before = countAllowed(await inParallel(150, take));
    world.pass(1.5);
    const after = countAllowed(await inParallel(150, take));
    expect([before, after]).toEqual([100, 1]);
  });

  test.each(['warm', 'cold'])('at 80%% of the limit, %s instances average at most 1.05 requests', async (kind) => {
    const { world, take } = fleet();
    const results = await inTurn(240, (index) => {
      world.pass(0.75);
      return kind === 'warm' ? take(index) : world.limiter().take('k');
    });
    expect(countAllowed(results)).toBe(240);
    expect(dynamo.proxy.calls.length / 240).toBeLessThanOrEqual(1.05);
  });

  test('a flood over the limit is refused from memory', async () => {
    const { take } = fleet();
    await inTurn(108, take);
    expect(await dynamo.proxy.callsOf(() => inTurn(1000, take))).toEqual([]);
  });
});

test('a lease of 100 lets 9,200 to 10,000 of 50,000 through a quota of 10,000, in at most 500 requests', async () => {
  const { world, take } = fleet({ limit: 10_000, lease: 100 });
  const waves = await inTurn(100, () => {
    world.pass(0.5);
    return inParallel(500, take);
  });
  expect(countAllowed(waves.flat())).toBeGreaterThanOrEqual(9200);
  expect(countAllowed(waves.flat())).toBeLessThanOrEqual(10_000);
  expect(dynamo.proxy.calls.length).toBeLessThanOrEqual(500);
  expect(await take(0, 'another service')).toMatchObject({ allowed: true, remaining: 9999 });
});

test.each([1, 2, 3, 7])(
  'an item stays under 1 kB for a client that meets a cold instance every %i windows',
  async (gap) => {
    const world = createWorld(dynamo.store);
    const sizes = await inTurn(70, async () => {
      world.pass(gap);
      await world.limiter({ window: '1s', limit: 1e12 }).take('k', { cost: 1e11 });
      return JSON.stringify((await dynamo.items())[0]).length;
    });
    expect(Math.max(...sizes)).toBeLessThan(1000);
  },
);

describe('a decision', () => {
  test('charges its cost, and a refusal charges nothing', async () => {
    const limiter = createWorld().limiter({ limit: 10 });
    expect(await limiter.take('k', { cost: 7 })).toMatchObject({ allowed: true, remaining: 3, limit: 10 });
    expect(await limiter.take('k', { cost: 4 })).toMatchObject({ allowed: false, reason: 'rate', rule: 'api' });
    expect(await limiter.take('k', { cost: 3 })).toMatchObject({ allowed: true, remaining: 0 });
  });

  test.each([
    ['k', 101, 'COST_EXCEEDS_LIMIT'],
    ['k', 0, 'INVALID_COST'],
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
