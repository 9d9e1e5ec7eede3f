// Seeded runs of settled takes and of slots, checked against a log of what each request really did.
import assert from 'node:assert/strict';
import { createConcurrencyLimiter, createRateLimiter } from '../../src/index.js';
import { inParallel, inTurn, SECRET, START_MS } from '../support/world.js';
import { createFleet, setWeather } from './fleet.js';

const PERIOD_MS = 20_000;

/** Periods are short, so many takes are settled in the next one. */
export async function settlingStory(time, weather) {
  const make = (options) => createRateLimiter({ name: 'api', limit: 1e9, window: 'calendar-month', ...options });
  const fleet = createFleet(time, make, { retiring: 0.3 });
  const { appliesAll } = setWeather(time, fleet, weather);
  const periodEnd = () => START_MS + (Math.floor(time.nowMs / PERIOD_MS) + 1) * PERIOD_MS;

  async function call(limiter, pause) {
    const [estimate, cost, resetsAt] = [time.between(0, 900), time.between(0, 900), periodEnd()];
    const taken = await limiter.take('k', { cost: estimate, resetsAt });
    if (!taken.allowed) return { resetsAt, outcomes: appliesAll ? [0] : [0, estimate] };
    await pause(time.between(0, 8000));
    if (time.chance(0.1)) return { resetsAt, outcomes: [estimate] };
    const isOver = fleet.nowMs() >= resetsAt;
    const [{ degraded }] = await Promise.all([taken.settle(cost), taken.settle(cost + 1000)]);
    // The period may also end during the settlement.
    const mayStand = degraded || fleet.nowMs() >= resetsAt;
    return { resetsAt, isUnsure: degraded, outcomes: isOver ? [estimate] : [cost, mayStand ? estimate : cost] };
  }
  const requests = (await inParallel(3, () => inTurn(20, () => fleet.serve(call)))).flat();
  await fleet.drain();

  // Summed write by write, because a period that is over is dropped from the item.
  const charged = {};
  for (const { before, item } of fleet.arrivals) {
    for (const [end, units] of Object.entries(item.counts ?? {})) {
      charged[end] = (charged[end] ?? 0) + units - (before.counts?.[end] ?? 0);
    }
  }
  for (const end of new Set([...Object.keys(charged).map(Number), ...requests.map(({ resetsAt }) => resetsAt)])) {
    const own = requests.filter(({ resetsAt }) => resetsAt === end);
    const least = own.map(({ outcomes, degraded, isUnsure }) => (degraded || isUnsure ? 0 : Math.min(...outcomes)));
    const most = own.map(({ outcomes }) => Math.max(...outcomes));
    const [from, to] = [least, most].map((list) => list.reduce((sum, units) => sum + units, 0));
    const units = charged[end] ?? 0;
    assert(units >= from && units <= to, `a period was charged ${units}, for ${from} to ${to} owed`);
  }
}

const [LIMIT, MAX_HOLD_MS] = [3, 10_000];

export async function slotsStory(time, weather) {
  const make = (options) =>
    createConcurrencyLimiter({ name: 'work', limit: LIMIT, maxHold: '10s', onStoreError: 'deny', ...options });
  const fleet = createFleet(time, make, { retiring: 0.3 });
  const { appliesAll } = setWeather(time, fleet, weather);

  async function work(limiter, pause) {
    const endsByMs = time.nowMs + MAX_HOLD_MS;
    const slot = await limiter.take('k');
    if (!slot.allowed) return {};
    const fromMs = time.nowMs;
    if (time.chance(0.05)) return { held: [fromMs, endsByMs], hasCrashed: true };
    // Some overstay, and release a slot that has since gone to another.
    await pause(time.chance(0.05) ? MAX_HOLD_MS + 2000 : time.between(0, 1500));
    const held = [fromMs, Math.min(time.nowMs, endsByMs)];
    await slot.release();
    return { held };
  }
  const client = () => inTurn(25, () => time.sleep(time.between(0, 1500)).then(() => fleet.serve(work)));
  const requests = (await inParallel(8, client)).flat();
  await fleet.drain();

  const spans = requests.flatMap(({ held }) => (held ? [held] : []));
  const most = Math.max(0, ...spans.map(([atMs]) => spans.filter(([from, to]) => from <= atMs && atMs < to).length));
  assert(most <= LIMIT, `${most} slots were held at once`);
  if (weather === 'calm') assert.equal(most, LIMIT);
  if (!appliesAll) return;
  const auditor = make({ store: fleet.table, secret: SECRET, now: fleet.nowMs, onEvent() {} });
  const crashed = requests.filter(({ hasCrashed, held }) => hasCrashed && held[1] > time.nowMs);
  const { remaining } = await auditor.peek('k');
  assert(LIMIT - remaining <= crashed.length, `${LIMIT - remaining} slots are held, by ${crashed.length} holders`);
}
