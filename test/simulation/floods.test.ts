// What a rate limit costs and admits on a fleet, in virtual time.
import { expect, test } from 'vitest';
import { createRateLimiter } from '../../src/index.js';
import { itemBytes } from '../support/item-size.js';
import { countAllowed, inParallel, inTurn, times } from '../support/world.js';
import { createFleet } from './fleet.js';
import { simulate } from './time.js';

const take = (limiter) => limiter.take('k');
const largestItem = ({ arrivals }) => Math.max(...arrivals.map(({ key, item }) => itemBytes(key, item)));

function withFleet(quota, tell) {
  const make = (options) => createRateLimiter({ name: 'api', window: '1m', ...quota, ...options });
  return simulate(2, (time) => tell(createFleet(time, make), time));
}

/** Starts a request every `gapMs`, without waiting for the last. */
const paced = (time, count, gapMs, run) =>
  inParallel(count, (index) => time.sleep(index * gapMs).then(() => run(index)));

test.each([
  [100, '1m', 667],
  [10, '1s', 112],
  [20, '1h', 200_000],
  [5, '1m', 45_000],
])('%i in %s, on cold instances only, costs one write a request and little tidying', (limit, window, gapMs) =>
  withFleet({ limit, window }, async (fleet, time) => {
    expect(countAllowed(await paced(time, 300, gapMs, () => fleet.on(fleet.instance(), take)))).toBe(300);
    expect(fleet.calls.filter(({ change }) => change?.kind === 'spend')).toHaveLength(300);
    expect(fleet.calls.length / 300).toBeLessThanOrEqual(1 + 1 / 8);
    expect(largestItem(fleet)).toBeLessThan(1024);
  }),
);

test('a steady caller on eight warm instances costs exactly one write a request, and its item is under 1 kB', () =>
  withFleet({ limit: 1000 }, async (fleet, time) => {
    const instances = times(8, () => fleet.instance());
    await paced(time, 1000, 250, (index) => fleet.on(instances[index % 8], take));
    expect(fleet.calls).toHaveLength(1000);
    expect(largestItem(fleet)).toBeLessThan(1024);
  }));

test.each([10, 100])('a flood from a thousand cold instances gets %i, and leaves a small item', (limit) =>
  withFleet({ limit, window: '1h' }, async (fleet, time) => {
    expect(countAllowed(await paced(time, 1000, 400, () => fleet.on(fleet.instance(), take)))).toBe(limit);
    expect(largestItem(fleet)).toBeLessThan(1024);
  }),
);

test.each([
  [1200, 10, 0.3, 200],
  [1200, 10, 0.25, 150],
  [1200, 10, 0.8, 8],
  [1000, 100, 0.8, 8],
])('%i a minute with a lease of %i refuses nothing at a load of %f over %i instances', (limit, lease, load, size) =>
  withFleet({ limit, lease }, async (fleet, time) => {
    const instances = times(size, () => fleet.instance());
    const results = await paced(time, 3 * load * limit, 60_000 / (load * limit), (index) =>
      fleet.on(instances[index % size], take),
    );
    expect(countAllowed(results)).toBe(results.length);
  }),
);

test('50,000 calls against 10,000 with a lease of 100 cost under 500 requests', () =>
  withFleet({ limit: 10_000, lease: 100 }, async (fleet, time) => {
    const instances = times(8, () => fleet.instance());
    const wave = (instance) =>
      fleet.on(instance, async (limiter) => ({ all: await inParallel(63, () => take(limiter)) }));
    const waves = await paced(time, 100, 500, () => Promise.all(instances.map(wave)));
    const admitted = countAllowed(waves.flat().flatMap(({ all }) => all));
    expect(admitted).toBeGreaterThanOrEqual(9200);
    expect(admitted).toBeLessThanOrEqual(10_000);
    expect(fleet.calls.length).toBeLessThan(500);
  }));

test('the rest of a lease is handed back at the next renewal', () =>
  withFleet({ limit: 100, lease: 10 }, async (fleet, time) => {
    const [busy, other] = times(2, () => fleet.instance());
    await inTurn(9, () => fleet.on(busy, take));
    await time.sleep(10_000);
    await fleet.on(busy, take);
    expect((await fleet.on(other, take)).remaining).toBe(89);
  }));

test('a queue for a lease waits for a hung store only once', () =>
  withFleet({ limit: 100, lease: 2 }, async (fleet) => {
    fleet.fault = () => 'hang';
    const { startMs, endMs } = await fleet.on(fleet.instance(), (limiter) => inParallel(50, () => take(limiter)));
    expect(endMs - startMs).toBe(2000);
  }));
