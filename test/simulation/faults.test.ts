// One story for each way in which a fleet has gone wrong, in virtual time.
import { describe, expect } from 'vitest';
import { loginLockout, loginRules } from '../../src/app/api/routes.js';
import { toSettings } from '../../src/app/api/settings.js';
import { livePolicy } from '../../src/index.js';
import { itemBytes } from '../support/item-size.js';
import { ALICE, countAllowed, inParallel, inTurn, SECRET } from '../support/world.js';
import { signIn } from './fleet.js';
import { BOB, isFor, limiterWith, lockoutWith, pair, story, take, tookMs } from './story.js';

describe('a slow key is no outage', () => {
  story('five waves of 300 instances get five guesses', lockoutWith(), async ({ fleet, time }) => {
    fleet.serviceMs = () => 5;
    const waves = await inTurn(5, () =>
      time.sleep(2500).then(() => inParallel(300, () => fleet.serve(signIn('failure', ALICE)))),
    );
    expect(countAllowed(waves.flat())).toBe(5);
    expect(fleet.eventsOf('degraded')).toEqual([]);
  });

  story(
    'nor for a rate limit, and who hears "busy" is not charged',
    limiterWith({ limit: 1000 }),
    async ({ fleet }) => {
      fleet.serviceMs = () => 5;
      const results = (await inTurn(2, () => inParallel(300, () => fleet.serve(take)))).flat();
      expect(new Set(results.map(({ reason }) => reason))).toEqual(new Set([undefined, 'busy']));
      expect(fleet.eventsOf('degraded')).toEqual([]);
      await fleet.drain();
      expect((await fleet.serve(take)).remaining).toBe(999 - countAllowed(results));
    },
  );

  story('right passwords that hear "busy" leave no lock', lockoutWith(), async ({ fleet, time, a, b, succeed }) => {
    fleet.serviceMs = (key) => (isFor('pair')(key) ? 2500 : 1);
    const refused = await inTurn(6, (index) => succeed([a, b][index] ?? fleet.instance()));
    expect(refused.map(({ reason }) => reason)).toEqual(Array(6).fill('busy'));
    // The deadline, and the time for the withdrawal to leave.
    expect(tookMs(refused[0])).toBe(550);
    fleet.serviceMs = () => 1;
    await time.sleep(40_000);
    expect(await succeed()).toMatchObject({ allowed: true });
    expect(fleet.eventsOf('succeeded')).toMatchObject([{ earlierFailures: 0 }]);
  });

  story(
    "a probe that waits for a connection is no outage while the instance's other writes are answered",
    lockoutWith(),
    async ({ fleet, a }) => {
      const queues = [9000, 400];
      fleet.serviceMs = (key) => (key.sort === 'probe' ? 9000 : queues.shift());
      const { both } = await fleet.on(a, async (lockout) => ({
        both: await Promise.all([ALICE, BOB].map((who) => lockout.begin(who))),
      }));
      expect(both).toMatchObject([{ reason: 'busy' }, { allowed: true }]);
    },
  );

  story(
    'a device whose revocation mark is slow hears "busy", and is not taken on trust',
    lockoutWith({ trustDevices: true }),
    async ({ fleet, a, succeed }) => {
      const { device } = await succeed(a);
      fleet.serviceMs = (key) => (isFor('revoked')(key) ? 9000 : 1);
      expect(await succeed(a, { ...ALICE, device })).toMatchObject({ reason: 'busy', rule: 'device' });
    },
  );

  story(
    'no call is begun once the deadline has passed',
    lockoutWith({ rules: { pair: { ...pair, mode: 'challenge' }, address: { by: 'ip' } } }),
    async ({ fleet, a, succeed }) => {
      fleet.serviceMs = (key) => (isFor('pair')(key) ? 9000 : 1);
      fleet.calls.length = 0;
      expect(await succeed(a)).toMatchObject({ reason: 'busy', rule: 'address' });
      expect(fleet.calls.filter(({ key }) => isFor('address')(key))).toEqual([]);
    },
  );

  for (const fault of ['hang', 'error']) {
    story(
      `a shadow rule's item that gives ${fault} changes nothing`,
      lockoutWith({ rules: loginRules(toSettings({ accountRule: 'shadow' })) }),
      async ({ fleet, a, succeed, fail }) => {
        fleet.fault = ({ key }) => isFor('account')(key) && fault;
        expect(countAllowed(await inTurn(20, () => succeed(a)))).toBe(20);
        expect(countAllowed([...(await fail(3, a)), ...(await fail(9))])).toBe(5);
        expect(fleet.eventsOf('degraded')).toEqual([]);
      },
    );
  }
});

describe('an outage', () => {
  for (const [name, fault] of [
    ['hangs on every key', () => 'hang'],
    ['reads and cannot write', ({ change }) => change && 'hang'],
  ]) {
    story(
      `a store that ${name} falls back within the deadline, and is then left alone`,
      lockoutWith(),
      async ({ fleet, a, fail }) => {
        fleet.fault = fault;
        const guesses = await fail(7, a);
        expect(guesses.map(tookMs)).toEqual([550, 550, 50, 50, 50, 0, 0]);
        expect(fleet.eventsOf('degraded')).toMatchObject([{ message: expect.stringMatching(/^TIMEOUT: .* 500 ms/) }]);
      },
    );
  }

  for (const fault of ['hang', 'error', 'lostReply', 'noReply']) {
    story(
      `under ${fault}, a lock holds and three failures leave two`,
      lockoutWith(),
      async ({ fleet, time, a, fail, succeed, recover }) => {
        const CAROL = { ...ALICE, resource: 'carol' };
        await fail(5, a);
        await fail(3, a, BOB);
        await time.sleep(3000);
        fleet.fault = () => fault;
        expect(countAllowed(await fail(6, a, BOB))).toBe(2);
        expect(await succeed(a)).toMatchObject({ reason: 'locked' });
        expect(await succeed(a, CAROL)).toMatchObject({ allowed: true });
        await recover();
        expect(countAllowed(await fail(6, a, CAROL))).toBe(5);
        expect(fleet.eventsOf('recovered')).toHaveLength(1);
        expect(fleet.eventsOf('locked')).toHaveLength(3);
      },
    );
  }

  story(
    'a store that is too slow on every key falls back, though it answers the first write',
    lockoutWith({ rules: { pair, address: { by: 'ip' } } }),
    async ({ fleet, a, succeed }) => {
      fleet.serviceMs = () => 300;
      expect(await succeed(a)).toMatchObject({ allowed: true, degraded: true });
    },
  );

  story('a lockout with only a shadow rule also leaves a hung store alone', lockoutWith(), async ({ fleet, fail }) => {
    const shadow = fleet.instance({ rules: { pair: { ...pair, mode: 'shadow' } } });
    fleet.fault = () => 'hang';
    expect((await fail(3, shadow)).map(tookMs)).toEqual([2050, 550, 50]);
  });

  story('nor is a hung store asked for the policy', lockoutWith(), async ({ fleet, time, fail }) => {
    const instance = fleet.instance({ policy: livePolicy() });
    await fail(1, instance);
    await time.sleep(3000);
    fleet.fault = () => 'hang';
    await fail(2, instance);
    await time.sleep(2000);
    expect((await fail(1, instance)).map(tookMs)).toEqual([50]);
  });

  story("under 'allow', memory refuses nobody", lockoutWith({ onStoreError: 'allow' }), async ({ fleet, a, fail }) => {
    fleet.fault = () => 'error';
    expect(countAllowed(await fail(9, a))).toBe(9);
  });

  story(
    "under 'allow', a lock that the store has just shown stands though the next call fails",
    lockoutWith({ rules: { pair, address: { by: 'ip', maxFailures: 50 } }, onStoreError: 'allow' }),
    async ({ fleet, a, b, fail, succeed }) => {
      await fail(5, a);
      fleet.fault = ({ change }) => !change && 'error';
      expect(await succeed(b)).toMatchObject({ reason: 'locked', degraded: true });
    },
  );

  story('a flapping store gives five guesses, and its memory five', lockoutWith(), async ({ fleet, time, a, fail }) => {
    const rounds = await inTurn(12, async (index) => {
      fleet.fault = () => index % 2 === 0 && 'error';
      await time.sleep(6000);
      return fail(index % 2 === 0 ? 9 : 1, a);
    });
    expect(countAllowed(rounds.filter((_, index) => index % 2 === 0).flat())).toBe(5);
    expect(countAllowed(rounds.flat())).toBe(10);
  });

  story(
    'a clock that is set back does not prolong the pause',
    lockoutWith(),
    async ({ fleet, time, a, fail, succeed }) => {
      fleet.fault = () => 'error';
      await fail(2, a, BOB);
      fleet.fault = undefined;
      a.skewMs = -3_600_000;
      await time.sleep(5000);
      expect((await succeed(a)).degraded).toBeUndefined();
    },
  );

  story('a policy read that hangs leaves time for the count', lockoutWith(), async ({ fleet, fail, succeed }) => {
    await fail(5);
    fleet.fault = ({ change }) => !change && 'hang';
    expect(await succeed(fleet.instance({ policy: livePolicy() }))).toMatchObject({ reason: 'locked' });
  });

  story("the deadline covers the secret, and an instance's first is longer", lockoutWith(), async ({ fleet, fail }) => {
    const guesses = await fail(3, fleet.instance({ secret: () => new Promise(() => {}) }));
    expect(guesses.map(tookMs)).toEqual([2050, 550, 50]);
  });
});

describe('after an outage', () => {
  story(
    'units that have left the window are not sent',
    limiterWith({ limit: 10, window: '1m' }),
    async ({ fleet, time, a, recover }) => {
      fleet.fault = () => 'error';
      await inTurn(3, () => fleet.on(a, take));
      await recover();
      await time.sleep(65_000);
      fleet.arrivals.length = 0;
      await fleet.on(a, take);
      expect(Object.values(fleet.arrivals.at(-1).item.counts)).toEqual([1]);
      expect(fleet.arrivals.filter(({ change }) => change.kind === 'spend')).toHaveLength(1);
    },
  );

  story(
    'a lock whose reply was lost does not come back after an unlock',
    lockoutWith(),
    async ({ fleet, a, b, fail, succeed, unlock }) => {
      fleet.fault = ({ change }) => change?.kind === 'lock' && 'lostReply';
      await fail(5, a);
      await unlock();
      await fail(1, b);
      expect(await succeed(a)).toMatchObject({ allowed: true });
    },
  );

  story(
    'a lock gathered wholly in memory does not outlive an unlock',
    lockoutWith(),
    async ({ fleet, a, fail, succeed, unlock, recover }) => {
      fleet.fault = () => 'error';
      await fail(5, a);
      await recover();
      await unlock();
      expect(await succeed(a)).toMatchObject({ allowed: true });
    },
  );

  story('failures that a sign-in forgave do not come back', lockoutWith(), async ({ fleet, a, b, fail, succeed }) => {
    await fail(4, a);
    await succeed(b);
    fleet.fault = () => 'error';
    await fail(1, a);
    fleet.fault = undefined;
    expect(await succeed(a)).toMatchObject({ allowed: true });
  });

  story('a success clears the stored failures', lockoutWith(), async ({ fleet, a, fail, succeed, recover }) => {
    await fail(4, a);
    fleet.fault = () => 'error';
    await succeed(a);
    await recover();
    expect(countAllowed(await fail(6, a))).toBe(5);
  });

  story(
    'a success also clears the failures of an earlier outage',
    lockoutWith(),
    async ({ fleet, a, fail, succeed, recover }) => {
      fleet.fault = () => 'error';
      await fail(4, a);
      await recover();
      await succeed(a);
      fleet.fault = () => 'error';
      expect(await fail(1, a)).toMatchObject([{ attemptsRemaining: 4 }]);
    },
  );

  story(
    'a guess whose reply was lost does not lift the lock that it helped to cause',
    lockoutWith({ rules: { pair: { ...pair, lockFor: '1h' } } }),
    async ({ fleet, time, a, b, fail, succeed }) => {
      fleet.fault = ({ instance }) => instance === a && 'lostReply';
      await fail(1, a);
      await fail(4, b);
      fleet.fault = undefined;
      await time.sleep(301_000);
      expect(await succeed(a)).toMatchObject({ reason: 'locked' });
    },
  );

  story(
    'attempts that were refused as unavailable leave no failure, though their writes landed',
    lockoutWith({ onStoreError: 'deny' }),
    async ({ fleet, a, fail, recover }) => {
      const faults = ['error', 'lostReply', 'lostReply'];
      fleet.fault = () => faults.shift();
      fleet.serviceMs = () => 9;
      const { all } = await fleet.on(a, async (lockout) => ({ all: await inParallel(3, () => lockout.begin(ALICE)) }));
      expect(all.map(({ reason }) => reason)).toEqual(Array(3).fill('unavailable'));
      await recover();
      expect(await fail(1, a)).toMatchObject([{ attemptsRemaining: 4 }]);
    },
  );

  story(
    "an outage's failures leave a stored lock as it is",
    lockoutWith(),
    async ({ fleet, time, a, b, fail, recover }) => {
      await fail(5, b);
      await time.sleep(100_000);
      fleet.fault = () => 'error';
      await fail(2, a);
      await recover();
      fleet.arrivals.length = 0;
      expect([await fail(1, a), fleet.arrivals.filter(({ applied }) => applied)]).toMatchObject([
        [{ retryAfterSeconds: 194 }],
        [],
      ]);
    },
  );

  story(
    'ten minutes of late replies charge no call twice',
    limiterWith({ limit: 10_000, window: '1h' }),
    async ({ fleet, time, a, b, recover }) => {
      fleet.fault = () => ({ replyMs: 600 });
      await inTurn(600, () => time.sleep(1000).then(() => fleet.on(a, take)));
      await recover();
      await fleet.on(a, take);
      expect((await fleet.on(b, take)).remaining).toBe(10_000 - 602);
    },
  );

  story(
    "an outage's units count once, though the reply to their delivery is lost",
    limiterWith({ limit: 100, window: '1h' }),
    async ({ fleet, a, b, recover }) => {
      fleet.fault = () => 'error';
      await inTurn(12, () => fleet.on(a, take));
      await recover();
      fleet.fault = ({ change }) => change?.kind === 'spend' && change.ifAtMost === undefined && 'lostReply';
      await inTurn(2, () => fleet.on(a, take));
      await recover();
      await fleet.on(a, take);
      expect((await fleet.on(b, take)).remaining).toBe(100 - 16);
    },
  );

  story(
    'a withdrawal whose reply is lost is not made twice',
    limiterWith({ limit: 10, window: '1m' }),
    async ({ fleet, time, a, b, recover }) => {
      await fleet.on(b, (limiter) => limiter.take('k', { cost: 7 }));
      await time.sleep(5000);
      await fleet.on(b, (limiter) => limiter.take('k', { cost: 3 }));
      fleet.fault = ({ change }) => change?.kind === 'withdrawSpend' && 'lostReply';
      expect(await fleet.on(a, take)).toMatchObject({ reason: 'rate' });
      await recover();
      expect(countAllowed(await inTurn(4, (index) => fleet.on([a, b][index % 2], take)))).toBe(0);
    },
  );
});

describe('a healthy fleet', () => {
  story('one failure on a clock ten minutes fast buys no guesses', lockoutWith(), async ({ time, a, b, fail }) => {
    a.skewMs = 600_000;
    await fail(1, a);
    expect(countAllowed((await inTurn(280, () => time.sleep(1000).then(() => fail(1, b)))).flat())).toBe(4);
  });

  story(
    'a client under two locks is told the longer wait',
    lockoutWith({ rules: { pair, address: { by: 'ip', lockFor: '15m' } } }),
    async ({ fleet, time, a, fail, succeed }) => {
      await fail(5, a);
      await time.sleep(3000);
      for (const instance of [a, fleet.instance()]) {
        expect(await succeed(instance)).toMatchObject({ rule: 'address', retryAfterSeconds: 897 });
      }
    },
  );

  story(
    'and so is one whose other request has just heard of the longer lock',
    lockoutWith({ rules: { pair, address: { by: 'ip', lockFor: '15m' } } }),
    async ({ fleet, time, a, fail }) => {
      await fail(5, a);
      await time.sleep(3000);
      fleet.serviceMs = (key) => (isFor('pair')(key) ? 50 : 1);
      const { both } = await fleet.on(fleet.instance(), async (lockout) => ({
        both: await inParallel(2, () => lockout.begin(ALICE)),
      }));
      expect(both.map(({ rule }) => rule)).toEqual(['address', 'address']);
    },
  );

  story(
    "a wide rule's item stays small",
    lockoutWith({ rules: { address: { by: 'ip', maxFailures: 1000, window: '15m' } } }),
    async ({ fleet, time, fail }) => {
      await inTurn(200, () => time.sleep(60_000).then(() => fail(1, fleet.instance())));
      expect(Math.max(...fleet.arrivals.map(({ key, item }) => itemBytes(key, item)))).toBeLessThan(1024);
    },
  );

  story(
    "a sign-in under the stack's rules is 3 round trips and 6 writes, and from a familiar address 2 and 2",
    lockoutWith(loginLockout(toSettings())),
    async ({ fleet, a, b, succeed }) => {
      const costs = await inTurn(2, async (index) => {
        fleet.calls.length = 0;
        await succeed([a, b][index]);
        return [
          new Set(fleet.calls.map(({ sentAtMs }) => sentAtMs)).size,
          fleet.calls.filter(({ change }) => change).length,
        ];
      });
      expect(costs).toEqual([
        [3, 6],
        [2, 2],
      ]);
    },
  );

  story(
    'a known device costs no more round trips for its revocation check',
    lockoutWith({ trustDevices: true }),
    async ({ fleet, a, succeed }) => {
      const { device } = await succeed(a);
      fleet.calls.length = 0;
      await succeed(a, { ...ALICE, device });
      expect(new Set(fleet.calls.map(({ sentAtMs }) => sentAtMs)).size).toBe(2);
    },
  );

  story(
    'waitIfBusy is bounded, and never waits for a lock',
    lockoutWith({ waitIfBusy: '2s' }),
    async ({ fleet, time, a, b, succeed }) => {
      await inTurn(5, () => fleet.on(b, (lockout) => lockout.begin(ALICE)));
      const busy = await succeed(a);
      expect([busy.reason, Math.floor(tookMs(busy) / 100), fleet.eventsOf('refused').length]).toEqual(['busy', 20, 1]);
      await time.sleep(30_000);
      const locked = await succeed(a);
      expect([locked.reason, tookMs(locked) < 10]).toEqual(['locked', true]);
    },
  );

  story(
    'a cold instance connects to the store while it waits for the secret',
    lockoutWith(),
    async ({ fleet, time, succeed }) => {
      fleet.calls.length = 0;
      const { startMs } = await succeed(fleet.instance({ secret: () => time.sleep(100).then(() => SECRET) }));
      expect(fleet.calls[0]).toMatchObject({ change: undefined, sentAtMs: startMs });
    },
  );

  story('but not for a secret that is at hand', lockoutWith(), async ({ fleet, succeed }) => {
    fleet.calls.length = 0;
    await succeed(fleet.instance({ secret: async () => SECRET }));
    expect(fleet.calls.map(({ change }) => change?.kind)).toEqual(['reserve', 'release']);
  });

  story("the time of a slow CAPTCHA is not the store's", lockoutWith(), async ({ fleet, time, a, b, succeed }) => {
    // The reservation is slow enough to start the deadline's second half.
    fleet.serviceMs = (key) => (isFor('pair')(key) ? 300 : 1);
    const challenge = { always: true, verify: () => time.sleep(3000, a).then(() => false) };
    expect(await succeed(a, { ...ALICE, challenge })).toMatchObject({ reason: 'challenge' });
    await succeed(b);
    expect(fleet.eventsOf('succeeded')).toMatchObject([{ earlierFailures: 0 }]);
  });
});
