// What the named stories share.
import { test } from 'vitest';
import { createLockout, createRateLimiter } from '../../src/index.js';
import { ALICE, inTurn, times } from '../support/world.js';
import { createFleet, signIn } from './fleet.js';
import { simulate } from './time.js';

export const pair = { by: 'resource+ip' };
export const BOB = { ...ALICE, resource: 'bob' };
export const lockoutWith = (own) => (options) => createLockout({ name: 'login', ...own, ...options });
export const limiterWith = (own) => (options) => createRateLimiter({ name: 'api', window: '1d', ...own, ...options });
export const take = (limiter) => limiter.take('k');
export const isFor = (rule) => (key) => key.sort?.startsWith(`${rule}#`);
export const tookMs = ({ startMs, endMs }) => endMs - startMs;

/** `a` and `b` are warm instances, and `warm` makes more. `fail` and `succeed` take an instance, and default to any. */
export function story(name, make, tell) {
  test(name, () =>
    simulate(1, async (time) => {
      const fleet = createFleet(time, make);
      const on = (instance, work) => (instance ? fleet.on(instance, work) : fleet.serve(work));
      const warmUp = (limiter) =>
        limiter.take?.('other') ?? signIn('ignored', { resource: 'other', ip: '192.0.2.9' })(limiter, time.sleep);
      async function warm(count) {
        const instances = times(count, () => fleet.instance());
        for (const instance of instances) await on(instance, warmUp);
        return instances;
      }
      const [a, b] = await warm(2);
      await tell({
        time,
        fleet,
        a,
        b,
        warm,
        fail: (count, instance, who = ALICE) => inTurn(count, () => on(instance, signIn('failure', who))),
        succeed: (instance, who = ALICE) => on(instance, signIn('success', who)),
        unlock: () => fleet.on(fleet.instance(), (lockout) => lockout.unlock({ resource: ALICE.resource })),
        recover() {
          fleet.fault = undefined;
          return time.sleep(6000);
        },
      });
    }),
  );
}
