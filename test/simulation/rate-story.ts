// A seeded dozen windows for a rate limiter, checked against a true log of what was admitted.
import assert from 'node:assert/strict';
import { createRateLimiter } from '../../src/index.js';
import { itemBytes } from '../support/item-size.js';
import { inParallel } from '../support/world.js';
import { unitsChargedBy } from './audit.js';
import { createFleet, exceeds, setWeather } from './fleet.js';

export async function rateStory(time, weather) {
  const [limit, windowMs] = [time.pick(1, 3, 20, 21, 60), time.pick(20_000, 60_000)];
  const [lease, skewMs] = [Math.min(limit, time.pick(1, 1, 5)), time.pick(0, 0, 200)];
  const make = (options) => createRateLimiter({ name: 'api', limit, window: `${windowMs}ms`, lease, ...options });
  const fleet = createFleet(time, make, { serviceMs: time.pick(1, 5), skewMs, retiring: time.pick(0, 0.3) });
  const { answers, appliesAll } = setWeather(time, fleet, weather);

  const log = { crowd: [], patient: [], steady: [] };
  async function take(key, cost = 1) {
    const request = await fleet.serve(async (limiter) => ({ cost, ...(await limiter.take(key, { cost })) }));
    log[key].push(request);
  }
  async function repeat(pauseMs, act) {
    while (time.nowMs < 6 * windowMs) await time.sleep(pauseMs()).then(act);
  }
  const anyCost = () => time.between(1, Math.min(limit, 3));
  const lastOfPatient = () => log.patient.at(-1) ?? { allowed: true };

  await Promise.all([
    repeat(
      () => time.between(0, windowMs / 4),
      () => inParallel(time.pick(1, 5, 30), () => take('crowd', anyCost())),
    ),
    repeat(
      () => (lastOfPatient().retryAfterSeconds ?? time.between(0, 1000) / 1000) * 1000 + skewMs,
      () => take('patient', lastOfPatient().allowed ? anyCost() : lastOfPatient().cost),
    ),
    repeat(
      () => windowMs / (0.9 * limit),
      () => lease === 1 && take('steady'),
    ),
  ]);

  if (answers) assert.deepEqual(fleet.eventsOf('degraded'), [], 'a store that answers caused a fallback');
  const units = (requests) => requests.reduce((sum, { cost }) => sum + cost, 0);
  const admitted = (requests) => requests.filter(({ allowed }) => allowed);

  for (const requests of Object.values(log)) {
    const byStore = admitted(requests).filter(({ degraded }) => !degraded);
    // A lease that was taken from memory is spent later without a word, so it cannot be told apart here.
    if (answers || lease === 1) {
      assert(!exceeds(byStore, limit, windowMs - skewMs, ({ cost }) => cost), 'a span holds more than the limit');
    }
  }

  await fleet.drain();
  const all = Object.values(log).flat();
  if (appliesAll && lease === 1) {
    for (const request of all.filter(({ degraded }) => !degraded)) {
      const { charged, mayHaveLapsed } = unitsChargedBy(fleet, request);
      const owed = request.allowed ? request.cost : 0;
      assert(charged === owed || (mayHaveLapsed && charged > owed), `a request that owed ${owed} paid ${charged}`);
    }
  }

  if (weather !== 'calm') return;
  const charged = all.reduce((sum, request) => sum + unitsChargedBy(fleet, request).charged, 0);
  assert(charged <= (lease === 1 ? 1 : 2) * units(admitted(all)), `${charged} units were charged`);
  for (const arrival of fleet.arrivals.filter(({ request }) => log.steady.includes(request))) {
    assert(itemBytes(arrival.key, arrival.item) < 1024, "a steady caller's item is too large");
  }
  assert.deepEqual(admitted(log.steady), log.steady, 'a caller at 90% of the limit was refused');
  for (const [index, refused] of log.patient.entries()) {
    if (refused.allowed) continue;
    const earlier = admitted(log.patient.slice(0, index));
    const fitsAt = (ms) => units(earlier.filter(({ startMs }) => startMs + windowMs > ms)) + refused.cost <= limit;
    // With leases, other instances may take the freed units first.
    if (lease > 1) continue;
    assert(log.patient[index + 1]?.allowed ?? true, 'a caller who waited as told was refused');
    const toldMs = refused.endMs + refused.retryAfterSeconds * 1000;
    const mayBeLateMs = (limit <= 20 ? 1000 : windowMs / 20) + skewMs;
    // Retry-After is rounded up to whole seconds.
    assert(!fitsAt(toldMs - mayBeLateMs - 1000), 'Retry-After was too late');
  }
}
