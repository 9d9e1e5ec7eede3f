// Seeded runs of processes that each serve many requests at once, as a container does.
import assert from 'node:assert/strict';
import { createLockout, createRateLimiter, takeAll } from '../../src/index.js';
import { addressNumber, countAllowed, inParallel, inTurn, SECRET, times } from '../support/world.js';
import { createFleet, exceeds, setWeather, signIn } from './fleet.js';

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const auditorOf = (fleet, make) => make({ store: fleet.table, secret: SECRET, now: fleet.nowMs, onEvent() {} });

/** Each process gets bursts, whose requests come at one moment or within a second. Returns all their results. */
async function bursts(time, fleet, processes, sizes, request) {
  async function serve(limiter, pause) {
    const results = await inTurn(4, async () => {
      const spreadMs = time.pick(0, 0, 20, 1000);
      await pause(time.between(0, 12_000));
      return inParallel(time.pick(...sizes), async () => {
        if (spreadMs > 0) await pause(time.between(0, spreadMs));
        const startMs = time.nowMs;
        return { startMs, ...(await request(limiter, pause)), endMs: time.nowMs };
      });
    });
    return { results: results.flat() };
  }
  const served = await Promise.all(processes.map((process) => fleet.on(process, serve)));
  return served.flatMap(({ results }) => results);
}

/** Ends the faults, and gives each process further requests with which to empty its outbox. */
async function calmDown(time, fleet, processes, request) {
  Object.assign(fleet, { fault: undefined, serviceMs: () => 1 });
  await fleet.drain();
  const idle = (limiter, pause) => inTurn(8, () => pause(6000).then(() => request(limiter)));
  await Promise.all(processes.map((process) => fleet.on(process, idle)));
  await time.sleep(1000);
}

/** One process is exact in any weather, or says so. Several can exceed the bound on writes, and then count too much. */
export async function busyBillingStory(time, weather) {
  const make = (options) => ({
    tokens: createRateLimiter({ name: 'tokens', limit: 1e9, window: 'calendar-day', ...options }),
    calls: createRateLimiter({ name: 'calls', limit: 400, window: 'calendar-month', ...options }),
  });
  const fleet = createFleet(time, make, { serviceMs: time.pick(1, 5) });
  const { tokens: auditor } = auditorOf(fleet, make);
  await auditor.take('k', { cost: 1e6 });
  const processes = times(time.pick(1, 1, 3), () => fleet.instance());
  setWeather(time, fleet, weather);

  const requests = await bursts(time, fleet, processes, [1, 30, 300], async ({ tokens, calls }, pause) => {
    const [estimate, cost] = [time.between(0, 900), time.between(0, 900)];
    const alsoCalls = time.chance(0.5) ? [{ limiter: calls, key: 'k' }] : [];
    const taken = await takeAll([{ limiter: tokens, key: 'k', cost: estimate }, ...alsoCalls]);
    if (!taken.allowed) return { owed: 0 };
    await pause(time.pick(0, 50, 900));
    await taken.parts[0].settle(cost);
    return { owed: cost };
  });
  await calmDown(time, fleet, processes, ({ tokens }) => tokens.peek('k'));

  const owed = sum(requests.map((request) => request.owed));
  const charged = 1e9 - 1e6 - (await auditor.peek('k')).remaining;
  const hasDropped = fleet.events.some(({ message }) => message?.startsWith('REFUND_DROPPED'));
  const isExact = (processes.length === 1 && !hasDropped) || weather === 'calm';
  assert(isExact ? charged === owed : charged >= owed, `${charged} units were charged, for ${owed} owed`);
}

export async function busyLimitStory(time, weather) {
  const [limit, lease] = [time.pick(7, 150, 640), time.pick(1, 1, 5)];
  const make = (options) =>
    createRateLimiter({ name: 'api', limit, lease, window: '20s', onStoreError: 'deny', ...options });
  const fleet = createFleet(time, make, { serviceMs: time.pick(1, 5) });
  const processes = times(time.pick(1, 4), () => fleet.instance());
  setWeather(time, fleet, weather);

  const requests = await bursts(time, fleet, processes, [1, 30, 200], async (limiter) => {
    const cost = time.pick(1, 1, 1, 2, 7);
    return { cost, ...(await limiter.take('k', { cost })) };
  });
  const admitted = requests.filter(({ allowed }) => allowed);
  assert(!exceeds(admitted, limit, 20_000, ({ cost }) => cost), 'a span holds more than the limit');
  if (weather === 'calm') assert(admitted.length > 0, 'nobody was admitted');
}

export async function busyLoginStory(time, weather) {
  const rules = {
    pair: { by: 'resource+ip', window: '1h', lockFor: '1h' },
    address: { by: 'ip', maxFailures: 200, window: '1h' },
  };
  const make = (options) => createLockout({ name: 'login', rules, ...options });
  const fleet = createFleet(time, make);
  const processes = [fleet.instance()];
  const { answers } = setWeather(time, fleet, weather);

  const OFFICE = '192.0.2.1';
  const requests = await bursts(time, fleet, processes, [1, 20, 120], (lockout, pause) =>
    time.chance(0.5)
      ? signIn('failure', { resource: 'victim', ip: addressNumber(1) })(lockout, pause)
      : signIn('success', { resource: `user${time.between(1, 10)}`, ip: OFFICE })(lockout, pause),
  );
  await calmDown(time, fleet, processes, (lockout) => lockout.begin({ resource: 'other', ip: addressNumber(2) }));

  const guesses = countAllowed(requests.filter(({ outcome }) => outcome === 'failure'));
  assert(guesses <= (answers ? 5 : 10), `${guesses} guesses were checked`);
  if (answers) assert.deepEqual(fleet.eventsOf('degraded'), [], 'a store that answers caused a fallback');
  const { counters } = await auditorOf(fleet, make).inspect({ ip: OFFICE });
  assert.deepEqual(counters, [], 'right passwords left failures behind');
}
