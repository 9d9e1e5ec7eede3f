// One process with many requests in flight, in virtual time.
import { describe, expect } from 'vitest';
import { createConcurrencyLimiter, LimiterError, takeAll } from '../../src/index.js';
import { ALICE, countAllowed, inParallel, inTurn, times } from '../support/world.js';
import { signIn } from './fleet.js';
import { limiterWith, lockoutWith, story, take, tookMs } from './story.js';

const HUGE = 1e9;
const monthly = limiterWith({ limit: HUGE, window: 'calendar-month' });
const writesIn = ({ calls }) => calls.filter(({ change }) => change);
const costing = (cost) => (limiter) => limiter.take('k', { cost });
const dropsIn = (fleet) => fleet.eventsOf('cleanup-failed').filter(({ message }) => /^\w+_DROPPED/.test(message));

/** Runs `work` this many times at once on one instance. */
async function atOnce(fleet, instance, count, work) {
  const all = async (limiter, pause) => ({ all: await inParallel(count, (index) => work(limiter, index, pause)) });
  return (await fleet.on(instance, all)).all;
}

async function used(fleet, key = 'k') {
  fleet.fault = undefined;
  await fleet.drain();
  const peek = (limiter) => (limiter.first ?? limiter).peek(key, { limit: HUGE });
  return HUGE - (await fleet.on(fleet.instance(), peek)).remaining;
}

describe('requests share their writes', () => {
  story(
    'a thousand takes need one, and each is told its own place',
    limiterWith({ limit: 640 }),
    async ({ fleet, a }) => {
      fleet.calls.length = 0;
      const results = await atOnce(fleet, a, 1000, take);
      expect(results.map(({ remaining }) => remaining)).toEqual(times(1000, (index) => Math.max(0, 639 - index)));
      expect([countAllowed(results), writesIn(fleet).length]).toEqual([640, 1]);
    },
  );

  story('from eight processes too', limiterWith({ limit: 640 }), async ({ fleet, warm }) => {
    const processes = await warm(8);
    fleet.calls.length = 0;
    const results = await Promise.all(processes.map((process) => atOnce(fleet, process, 125, take)));
    expect(writesIn(fleet).length).toBeLessThanOrEqual(20);
    expect([countAllowed(results.flat()), await used(fleet)]).toEqual([640, 640]);
  });

  story(
    'also where they know nothing of an earlier slice',
    limiterWith({ limit: 1000 }),
    async ({ fleet, time, a, warm }) => {
      await fleet.on(a, costing(900));
      await time.sleep(2 * 3_600_000);
      const results = await Promise.all((await warm(8)).map((process) => atOnce(fleet, process, 125, take)));
      expect([countAllowed(results.flat()), await used(fleet)]).toEqual([100, 1000]);
    },
  );

  story('and under a lease', limiterWith({ limit: 5000, lease: 10 }), async ({ fleet, a }) => {
    fleet.calls.length = 0;
    expect(countAllowed((await inTurn(3, () => atOnce(fleet, a, 1000, take))).flat())).toBe(3000);
    expect(writesIn(fleet)).toHaveLength(3);
  });

  story('a thousand settlements need two', monthly, async ({ fleet, a }) => {
    const taken = await atOnce(fleet, a, 1000, costing(100));
    fleet.calls.length = 0;
    const reports = await atOnce(fleet, a, 1000, (_, index) => taken[index].settle(index % 2 ? 10 : 150));
    expect([writesIn(fleet).length, reports.some(({ degraded }) => degraded)]).toEqual([2, false]);
    expect(await used(fleet)).toBe(500 * 160);
  });

  story('so do a thousand adjustments', monthly, async ({ fleet, a }) => {
    await fleet.on(a, costing(5000));
    fleet.calls.length = 0;
    await atOnce(fleet, a, 1000, (limiter, index) => limiter.adjust('k', index % 2 ? -5 : 2));
    expect(writesIn(fleet).length).toBeLessThanOrEqual(2);
    expect(await used(fleet)).toBe(3500);
  });

  story('a lone take waits for nobody', monthly, async ({ fleet, a }) => {
    fleet.serviceMs = () => 10;
    expect(tookMs(await fleet.on(a, take))).toBeLessThan(15);
  });

  story('a slow answer does not use up the deadline of those behind it', monthly, async ({ fleet, a }) => {
    fleet.fault = () => ({ replyMs: 350 });
    const results = await atOnce(fleet, a, 200, (limiter, index, pause) => pause(5 * index).then(() => take(limiter)));
    expect([countAllowed(results), fleet.eventsOf('degraded')]).toEqual([200, []]);
  });

  for (const [gapMs, replyMs] of [
    [0, 1],
    [1, 1],
    [10, 70],
  ]) {
    story(
      `a dear take refuses no cheap one, ${gapMs} ms behind it`,
      limiterWith({ limit: 1000 }),
      async ({ fleet, time, a, b }) => {
        await fleet.on(b, costing(900));
        await time.sleep(2 * 3_600_000);
        fleet.fault = () => ({ replyMs });
        const results = await atOnce(fleet, a, 102, async (limiter, index, pause) => {
          if (gapMs && index > 1) await pause(gapMs);
          return limiter.take('k', { cost: [600, 400][index] ?? 1 });
        });
        expect(results.map(({ allowed }) => allowed)).toEqual(times(102, (index) => index > 1));
        expect(await used(fleet)).toBe(1000);
      },
    );
  }

  story('callers with different plans keep their own limits', monthly, async ({ fleet, a }) => {
    const results = await atOnce(fleet, a, 40, (limiter, index) => limiter.take('k', { limit: index < 20 ? 5 : 100 }));
    expect(countAllowed(results.slice(0, 20))).toBeLessThanOrEqual(5);
    expect([countAllowed(results.slice(20)), await used(fleet)]).toEqual([20, countAllowed(results)]);
  });

  story(
    'fifty of takeAll, of which half fit, charge that half',
    (options) => ({
      first: limiterWith({ limit: 1000, window: '1m' })(options),
      second: limiterWith({ name: 'daily', limit: 25 })(options),
      take: () => ({}),
    }),
    async ({ fleet, a }) => {
      const both = ({ first, second }) => takeAll([first, second].map((limiter) => ({ limiter, key: 'k' })));
      expect([countAllowed(await atOnce(fleet, a, 50, both)), await used(fleet)]).toEqual([25, 25]);
    },
  );
});

describe('lost writes', () => {
  story('forty takes whose replies hang, and two more, are charged once', monthly, async ({ fleet, a, recover }) => {
    fleet.fault = () => 'noReply';
    const results = await atOnce(fleet, a, 40, take);
    await recover();
    results.push(...(await inTurn(2, () => fleet.on(a, take))));
    expect([countAllowed(results), await used(fleet)]).toEqual([42, 42]);
  });

  story("a late write is withdrawn, however many of the process's own overtake it", monthly, async ({ fleet, a }) => {
    const faults = [{ arrivalMs: 3000 }];
    fleet.fault = () => faults.shift();
    const results = await atOnce(fleet, a, 400, (limiter, index, pause) => pause(10 * index).then(() => take(limiter)));
    expect([countAllowed(results), await used(fleet)]).toEqual([399, 399]);
  });

  story(
    "a lost refund is sent again, however many of the process's own writes follow it",
    monthly,
    async ({ fleet, a }) => {
      const taken = await fleet.on(a, costing(1000));
      const faults = ['hang'];
      fleet.fault = ({ change }) => change?.kind === 'refund' && faults.shift();
      await atOnce(fleet, a, 301, (limiter, index, pause) =>
        index ? pause(10 * index).then(() => take(limiter)) : taken.settle(0),
      );
      expect([await used(fleet), dropsIn(fleet)]).toEqual([300, []]);
    },
  );

  story('a hung key has few calls in flight, and its attempts all hear "busy"', lockoutWith(), async ({ fleet, a }) => {
    fleet.fault = ({ key }) => key.sort !== 'probe' && 'hang';
    fleet.calls.length = 0;
    const results = await atOnce(fleet, a, 200, (lockout, _, pause) => signIn('failure', ALICE)(lockout, pause));
    expect(new Set(results.map(({ reason }) => reason))).toEqual(new Set(['busy']));
    expect(fleet.calls.length).toBeLessThan(50);
  });

  story('refunds on a hung key are no outage, even on a cold instance', monthly, async ({ fleet, b }) => {
    await fleet.on(b, costing(100));
    fleet.fault = ({ key }) => key.sort !== 'probe' && 'hang';
    const cold = fleet.instance();
    await inTurn(2, () => fleet.on(cold, (limiter) => limiter.adjust('k', -1)));
    expect(fleet.eventsOf('degraded')).toEqual([]);
  });

  story('a hung key seldom holds up the requests for other keys', monthly, async ({ fleet, a }) => {
    await fleet.on(a, take);
    const hung = fleet.calls.at(-1).key;
    fleet.fault = ({ key }) => key.sort === hung.sort && 'hang';
    await fleet.on(a, take);
    const others = await inTurn(20, () => fleet.on(a, (limiter) => limiter.take('other')));
    expect(others.filter((request) => tookMs(request) > 20)).toEqual([]);
  });

  story(
    'a late reply does not bring back units that were refunded',
    limiterWith({ limit: 100 }),
    async ({ fleet, a }) => {
      const taken = await fleet.on(a, costing(99));
      const faults = [{ replyMs: 50 }];
      fleet.fault = () => faults.shift();
      await fleet.on(a, (limiter, pause) => Promise.all([take(limiter), pause(5).then(() => taken.settle(1))]));
      expect(await fleet.on(a, take)).toMatchObject({ remaining: 97 });
    },
  );

  story('a flood at one pair is refused from what the first replies showed', lockoutWith(), async ({ fleet, a }) => {
    fleet.calls.length = 0;
    const results = await atOnce(fleet, a, 1000, (lockout, _, pause) => signIn('failure', ALICE)(lockout, pause));
    expect(countAllowed(results)).toBe(5);
    expect(fleet.calls.length).toBeLessThanOrEqual(40);
  });
});

describe('an outage never lowers what was stored', () => {
  const takeAndSettle = async (limiter) => (await limiter.take('k', { cost: 1000 })).settle(100);

  for (const gapMs of [0, 120_000]) {
    story(`with 5,200 settled takes, ${gapMs} ms apart`, monthly, async ({ fleet, a, b, recover }) => {
      await fleet.on(b, costing(5_000_000));
      fleet.fault = () => 'error';
      await fleet.on(a, (limiter, pause) => inTurn(5200, () => pause(gapMs).then(() => takeAndSettle(limiter))));
      await recover();
      await fleet.on(a, (limiter) => limiter.peek('k'));
      expect([await used(fleet), dropsIn(fleet)]).toEqual([5_520_000, []]);
    });
  }

  story('nor when a charge is dropped before its take is settled', monthly, async ({ fleet, a, b, recover }) => {
    await fleet.on(b, costing(5000));
    fleet.fault = () => 'error';
    await fleet.on(a, async (limiter) => {
      const taken = await limiter.take('k', { cost: 1000 });
      await inTurn(5001, (index) => limiter.take(`tenant-${index}`));
      await taken.settle(100);
    });
    await recover();
    await fleet.on(a, (limiter) => limiter.peek('k'));
    expect([await used(fleet), dropsIn(fleet).length]).toEqual([5000, 1]);
  });

  story('nor when its refund is what overflows the outbox', monthly, async ({ fleet, a, b, recover }) => {
    await fleet.on(b, costing(40));
    fleet.fault = () => 'error';
    await fleet.on(a, async (limiter) => {
      const taken = await limiter.take('k', { cost: 50 });
      await inTurn(4999, (index) => limiter.take(`tenant-${index}`));
      await taken.settle(0);
    });
    await recover();
    await fleet.on(a, (limiter) => limiter.peek('k'));
    expect(await used(fleet)).toBe(40);
  });

  story('a negative adjustment takes nothing off later takes', monthly, async ({ fleet, a, recover }) => {
    await fleet.on(a, costing(10));
    fleet.fault = () => 'error';
    await inTurn(3, () => fleet.on(a, take));
    await fleet.on(a, (limiter) => limiter.adjust('k', -100));
    await fleet.on(a, costing(80));
    await recover();
    await fleet.on(a, (limiter) => limiter.peek('k'));
    expect(await used(fleet)).toBe(80);
  });

  story("a take from under 'allow' is settled after its charge is stored", monthly, async ({ fleet, recover }) => {
    const instance = fleet.instance({ onStoreError: 'allow' });
    fleet.fault = () => 'error';
    const taken = (await inTurn(3, () => fleet.on(instance, costing(50)))).at(-1);
    await recover();
    await fleet.on(instance, (limiter) => limiter.peek('k').then(() => taken.settle(5)));
    expect(await used(fleet)).toBe(105);
  });

  story(
    'its units count before a slow charge has stored them',
    limiterWith({ limit: 100, window: '1h' }),
    async ({ fleet, a, recover }) => {
      fleet.fault = () => 'error';
      await atOnce(fleet, a, 100, take);
      await recover();
      fleet.fault = ({ change }) => change?.kind === 'spend' && change.ifAtMost === undefined && { arrivalMs: 250 };
      expect([countAllowed(await atOnce(fleet, a, 100, take)), await used(fleet)]).toEqual([0, 100]);
    },
  );

  story('a refund that is given up is reported', monthly, async ({ fleet, a, b, recover }) => {
    const taken = await fleet.on(a, costing(1000));
    fleet.fault = ({ change }) => change?.kind === 'refund' && 'hang';
    await fleet.on(a, () => taken.settle(0));
    await recover();
    await inTurn(40, () => fleet.on(b, take));
    await fleet.on(a, take);
    expect([await used(fleet), dropsIn(fleet).length]).toEqual([1041, 1]);
  });
});

describe('slots', () => {
  const three = (options) => createConcurrencyLimiter({ name: 'work', limit: 3, maxHold: '1h', ...options });

  story('that others held are not counted in an outage', three, async ({ fleet, a, b }) => {
    const held = await atOnce(fleet, b, 3, take);
    expect(await fleet.on(a, take)).toMatchObject({ reason: 'busy' });
    await atOnce(fleet, b, 3, (_, index) => held[index].release());
    fleet.fault = () => 'error';
    expect(countAllowed(await inTurn(5, () => fleet.on(a, take)))).toBe(3);
  });

  story('that the instance holds itself are', three, async ({ fleet, a }) => {
    const held = await atOnce(fleet, a, 3, take);
    await fleet.on(a, () => held[0].release());
    fleet.fault = () => 'error';
    expect(countAllowed(await inTurn(5, () => fleet.on(a, take)))).toBe(1);
  });

  story('on a throttled table, a key with none in use gets one', three, async ({ fleet, a }) => {
    fleet.fault = ({ change }) => change && new LimiterError('STORE_THROTTLED', 'The table is over its limit.');
    expect(countAllowed(await inTurn(3, () => fleet.on(a, take)))).toBe(1);
  });
});
