// A seeded run of takes, charges and refunds on one monthly quota. Each instance is frozen for good at its reply.
import assert from 'node:assert/strict';
import { createRateLimiter } from '../../src/index.js';
import { inParallel, inTurn, SECRET } from '../support/world.js';
import { createFleet, setWeather } from './fleet.js';

const LIMIT = 1e9;

export async function billingStory(time, weather) {
  const make = (options) => createRateLimiter({ name: 'api', limit: LIMIT, window: 'calendar-month', ...options });
  const fleet = createFleet(time, make);
  const auditor = make({ store: fleet.table, secret: SECRET, now: fleet.nowMs, onEvent() {} });
  const spent = async () => LIMIT - (await auditor.peek('k')).remaining;
  await auditor.take('k', { cost: 1e6 });
  // Warm, so that their deadline is the short one.
  const instances = await inTurn(
    120,
    async () => (await fleet.on(fleet.instance(), (one) => one.take('other'))).instance,
  );
  const { appliesAll } = setWeather(time, fleet, weather);

  /** Returns the least and the most that the request may have added. */
  async function request() {
    const units = time.between(1, 9000);
    const act = time.pick('take', 'take', 'charge', 'refund');
    const { allowed, degraded } = await fleet.on(instances.pop(), (limiter) =>
      act === 'take' ? limiter.take('k', { cost: units }) : limiter.adjust('k', act === 'charge' ? units : -units),
    );
    const owed = { take: allowed ? units : 0, charge: units, refund: -units }[act];
    // A refund is sent only once its read is answered.
    const mayBeUnsent = degraded && (act === 'refund' || !appliesAll);
    const mayBeStuck = allowed === false && !appliesAll;
    const outcomes = [owed, mayBeUnsent ? 0 : owed, mayBeStuck ? units : owed];
    return [Math.min(...outcomes), Math.max(...outcomes)];
  }

  // Few enough at a time that the guarantees cannot lapse.
  while (instances.length >= 3) {
    const before = await spent();
    const ranges = await inParallel(time.between(1, 3), request);
    await fleet.drain();
    const added = (await spent()) - before;
    const [least, most] = [0, 1].map((end) => ranges.reduce((sum, range) => sum + range[end], 0));
    assert(added >= least && added <= most, `${added} units were added, for ${least} to ${most} owed`);
    await time.sleep(time.between(0, 5000));
  }
}
