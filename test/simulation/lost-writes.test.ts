// Nobody pays for what they did not do, whatever becomes of a write. Each instance is frozen at its reply.
import { describe, expect } from 'vitest';
import { LimiterError, livePolicy, takeAll } from '../../src/index.js';
import { NOTICE_KEY, POLICY_KEY } from '../../src/policy/document.js';
import { ALICE, addressNumber, countAllowed, inParallel, inTurn, times } from '../support/world.js';
import { signIn } from './fleet.js';
import { BOB, limiterWith, lockoutWith, pair, story, take } from './story.js';

const monthly = limiterWith({ limit: 10_000, window: 'calendar-month' });
const isReserve = ({ change }) => change?.kind === 'reserve';
const writesIn = ({ calls }) => calls.filter(({ change }) => change);

async function remaining(fleet, key = 'k') {
  fleet.fault = undefined;
  await fleet.drain();
  return (await fleet.on(fleet.instance(), (limiter) => limiter.peek(key))).remaining;
}

describe('right passwords', () => {
  for (const [name, fault] of [
    ['whose reservations take 900 ms', (call) => isReserve(call) && { arrivalMs: 900 }],
    ['whose reservations are answered after 900 ms', (call) => isReserve(call) && { replyMs: 900 }],
    ['on a store that takes 700 ms for every reply', () => ({ replyMs: 700 })],
    ['whose reservations arrive again after their release', (call) => isReserve(call) && 'echo'],
  ]) {
    story(`${name} leave no failure`, lockoutWith(), async ({ fleet, time, warm, succeed, fail }) => {
      const instances = await warm(5);
      fleet.fault = fault;
      for (const instance of instances) await succeed(instance);
      fleet.fault = undefined;
      await time.sleep(31_000);
      expect(await fail(1, fleet.instance())).toMatchObject([{ attemptsRemaining: 4 }]);
    });
  }

  story('clear typos for good, though those arrive again', lockoutWith(), async ({ fleet, a, b, fail, succeed }) => {
    fleet.fault = () => 'echo';
    await fail(4, a);
    await succeed(a);
    await fleet.drain();
    expect(await fail(1, b)).toMatchObject([{ attemptsRemaining: 4 }]);
  });

  story('clear typos from an instance that is in a pause', lockoutWith(), async ({ fleet, a, b, fail, succeed }) => {
    await fail(4, a);
    fleet.fault = ({ instance }) => instance === a && { replyMs: 700 };
    await fail(2, a, BOB);
    await succeed(a);
    await fleet.drain();
    expect(await fail(1, b)).toMatchObject([{ attemptsRemaining: 4 }]);
  });
});

describe('a withdrawn attempt', () => {
  story('lifts a lock that counted it', lockoutWith(), async ({ fleet, a, b, fail, succeed }) => {
    fleet.fault = (call) =>
      call.instance === a && (isReserve(call) ? 'noReply' : call.key.sort !== 'probe' && { arrivalMs: 2000 });
    expect(await succeed(a)).toMatchObject({ reason: 'busy' });
    expect((await fail(4, b)).at(-1)).toMatchObject({ retryAfterSeconds: 300 });
    await fleet.drain();
    expect(await fail(2, fleet.instance())).toMatchObject([{ attemptsRemaining: 0 }, { reason: 'locked' }]);
  });

  story('leaves a lock that did not count it', lockoutWith(), async ({ fleet, a, b, fail, succeed }) => {
    await fail(5, b);
    fleet.fault = (call) => isReserve(call) && { replyMs: 900 };
    expect(await succeed(a)).toMatchObject({ reason: 'busy' });
    await fleet.drain();
    fleet.fault = undefined;
    expect(await succeed(fleet.instance())).toMatchObject({ reason: 'locked', retryAfterSeconds: 300 });
  });

  story('includes one whose first copy arrives after its refusal', lockoutWith(), async ({ fleet, a, b, fail }) => {
    const { held } = await fleet.on(b, async (lockout) => ({ held: await inParallel(5, () => lockout.begin(ALICE)) }));
    fleet.fault = (call) => isReserve(call) && 'echo';
    expect(await fail(1, a)).toMatchObject([{ reason: 'busy' }]);
    fleet.fault = undefined;
    await fleet.on(b, () => Promise.all(held.map((attempt) => attempt.settle('ignored'))));
    await fleet.drain();
    expect(await fail(1, b)).toMatchObject([{ attemptsRemaining: 4 }]);
  });
});

describe('units', () => {
  for (const delay of [{ arrivalMs: 900 }, { replyMs: 900 }]) {
    story(`of a take that hears "busy" are not charged: ${Object.keys(delay)}`, monthly, async ({ fleet, a }) => {
      fleet.fault = ({ change }) => change?.kind === 'spend' && delay;
      expect(await fleet.on(a, (limiter) => limiter.take('k', { cost: 1000 }))).toMatchObject({ reason: 'busy' });
      expect(await remaining(fleet)).toBe(10_000);
    });
  }

  /** Runs `act`, lets `others` takes of one unit pass on a stopped clock, and applies the write of `act` again. */
  async function repeatedAfter(fleet, others, act) {
    const nowMs = fleet.nowMs();
    const takeCold = () => fleet.on(fleet.instance({ now: () => nowMs }), take);
    await inTurn(40, takeCold);
    const warm = fleet.instance({ now: () => nowMs });
    const { startMs } = await fleet.on(warm, act);
    const { key, change } = writesIn(fleet).find((call) => call.sentAtMs >= startMs && call.change.receipt);
    await inTurn(others, () => fleet.on(warm, take));
    await fleet.table.write(key, change);
    return 10_000 - 40 - others - (await remaining(fleet));
  }

  for (const [name, act, units, unitsAfterLapse] of [
    ['take', (limiter) => limiter.take('k', { cost: 30 }), 30, 60],
    ['charge', (limiter) => limiter.adjust('k', 30), 30, 60],
    ['refund', (limiter) => limiter.adjust('k', -30), -30, -30],
  ]) {
    story(`of a ${name} count once with 16 writes in between`, monthly, async ({ fleet }) => {
      expect(await repeatedAfter(fleet, 16, act)).toBe(units);
    });

    story(`of a ${name} never count too little with more`, monthly, async ({ fleet }) => {
      expect(await repeatedAfter(fleet, 17, act)).toBe(unitsAfterLapse);
    });
  }

  story('of a refund count once though its reply is lost on a hot key', monthly, async ({ fleet, time, a, b }) => {
    await fleet.on(b, (limiter) => limiter.take('k', { cost: 5000 }));
    fleet.fault = ({ change }) => change?.kind === 'refund' && 'noReply';
    await fleet.on(a, (limiter) => limiter.adjust('k', -1000));
    fleet.fault = undefined;
    await inTurn(40, () => fleet.on(b, take));
    await time.sleep(6000);
    await fleet.on(a, take);
    expect(await remaining(fleet)).toBe(10_000 - 4000 - 41);
  });

  story('of 100 refunds at once all come back', monthly, async ({ fleet }) => {
    await inParallel(100, () => fleet.serve((limiter) => limiter.take('k', { cost: 50 })));
    await inParallel(100, () => fleet.serve((limiter) => limiter.adjust('k', -40)));
    expect(await remaining(fleet)).toBe(9000);
  });

  story('of a flood that does not fit are all withdrawn', limiterWith({ limit: 1000 }), async ({ fleet, time, a }) => {
    await fleet.on(a, (limiter) => limiter.take('k', { cost: 900 }));
    await time.sleep(2 * 3_600_000);
    expect(countAllowed(await inParallel(300, () => fleet.serve(take)))).toBe(100);
    await fleet.drain();
    expect((await fleet.on(a, (limiter) => limiter.peek('k', { limit: 2000 }))).remaining).toBe(1000);
  });

  story(
    'of a flood that another limiter refuses are all withdrawn',
    (options) => ({ ...[monthly(options), limiterWith({ name: 'daily', limit: 1000 })(options)], take: () => ({}) }),
    async ({ fleet }) => {
      const both = (limiters) =>
        takeAll([
          { limiter: limiters[0], key: 'k', limit: 30 },
          { limiter: limiters[1], key: 'k' },
        ]);
      expect(countAllowed(await inParallel(100, () => fleet.serve(both)))).toBe(30);
      expect((await fleet.serve((limiters) => limiters[1].peek('k'))).remaining).toBe(970);
    },
  );
});

describe('an outage', () => {
  story('has all its units charged by later calls, on other keys', monthly, async ({ fleet, time, warm }) => {
    const instances = await warm(50);
    const takeOnAny = (key) => fleet.on(time.pick(...instances), (limiter) => limiter.take(key));
    fleet.fault = () => 'error';
    const taken = await inTurn(600, (index) => time.sleep(100).then(() => takeOnAny(`tenant-${index % 200}`)));
    fleet.fault = undefined;
    await inTurn(900, () => time.sleep(1000).then(() => takeOnAny('newcomer')));
    expect(countAllowed(taken)).toBe(600);
    expect(await inTurn(200, (index) => remaining(fleet, `tenant-${index}`))).toEqual(times(200, () => 9997));
  });

  story('has its charges and refunds stored, also of a key never seen', monthly, async ({ fleet, a, b, recover }) => {
    await fleet.on(b, (limiter) => limiter.take('k', { cost: 8000 }));
    fleet.fault = () => 'error';
    for (const units of [100, 200, 400, -5000]) await fleet.on(a, (limiter) => limiter.adjust('k', units));
    await recover();
    await fleet.on(a, (limiter) => limiter.take('other'));
    expect(await remaining(fleet)).toBe(6300);
  });

  story(
    'charges nothing for a request that another limiter refused in it',
    (options) => ({ ...[limiterWith({ limit: 1000 })(options), monthly(options)], take: () => ({}) }),
    async ({ fleet, a, recover }) => {
      const both = (limiters) =>
        takeAll([
          { limiter: limiters[0], key: 'k' },
          { limiter: limiters[1], key: 'k', limit: 60 },
        ]);
      fleet.fault = () => 'error';
      expect(countAllowed(await inTurn(9, () => fleet.on(a, both)))).toBe(3);
      await recover();
      expect((await fleet.on(a, (limiters) => limiters[0].peek('k'))).remaining).toBe(997);
    },
  );

  story('lets each instance admit a twentieth of a long quota in an hour', monthly, async ({ fleet, time, a }) => {
    const takeHundreds = () => inTurn(8, () => fleet.on(a, (limiter) => limiter.take('k', { cost: 100 })));
    fleet.fault = () => 'error';
    const first = await takeHundreds();
    expect([countAllowed(first), first.at(-1).reason]).toEqual([5, 'unavailable']);
    await time.sleep(3_500_000);
    expect(countAllowed(await takeHundreds())).toBe(0);
    await time.sleep(100_000);
    expect(countAllowed(await takeHundreds())).toBe(5);
  });

  story('and at least one request, with a lease too', limiterWith({ limit: 10, lease: 5 }), async ({ fleet, a }) => {
    fleet.fault = () => 'error';
    expect(countAllowed(await inTurn(5, () => fleet.on(a, (limiter) => limiter.take('k', { cost: 3 }))))).toBe(1);
  });
});

story(
  'a table that junk names have throttled gives at most 15 guesses, and lets in those with no failures',
  lockoutWith({ rules: { pair, address: { by: 'ip', maxFailures: 100 } } }),
  async ({ fleet, time }) => {
    const writesBySecond = new Map();
    fleet.fault = ({ change }) => {
      const second = Math.floor(time.nowMs / 1000);
      if (change) writesBySecond.set(second, (writesBySecond.get(second) ?? 0) + 1);
      return change && writesBySecond.get(second) > 100 && new LimiterError('STORE_THROTTLED', 'full');
    };
    const stream = (perSecond, outcome, whoOf) =>
      inParallel(10 * perSecond, (index) =>
        time.sleep((index * 1000) / perSecond).then(() => fleet.serve(signIn(outcome, whoOf(index)))),
      );
    const [, guesses, signIns] = await Promise.all([
      stream(150, 'failure', (index) => ({ resource: `junk${index}`, ip: addressNumber(index) })),
      stream(27, 'failure', () => ALICE),
      stream(5, 'success', (index) => ({ resource: `user${index}`, ip: addressNumber(9000 + index) })),
    ]);
    expect(countAllowed(guesses)).toBeLessThanOrEqual(15);
    expect(countAllowed(signIns)).toBe(50);
    expect(fleet.eventsOf('degraded')).toEqual([]);
  },
);

describe('a refusal that will repeat costs no write', () => {
  const rules = (mode) => ({ pair, account: { by: 'resource', maxFailures: 2, mode } });
  const wrongAnswer = { verify: async () => false };
  for (const [name, mode, challenge, reason] of [
    ['a locked account', 'enforce', undefined, 'locked'],
    ['a challenge with no answer', 'challenge', undefined, 'challenge'],
    ['a challenge with a wrong answer', 'challenge', wrongAnswer, 'challenge'],
  ]) {
    story(name, lockoutWith({ rules: rules(mode) }), async ({ fleet, time, a, b, fail }) => {
      await fail(2, b);
      await fail(1, a);
      fleet.calls.length = 0;
      const from = (index) => ({ ...ALICE, ip: addressNumber(index), challenge });
      const refused = await inTurn(20, (index) => time.sleep(500).then(() => fail(1, a, from(index))));
      expect([new Set(refused.flat().map((one) => one.reason)), writesIn(fleet)]).toEqual([new Set([reason]), []]);
    });
  }

  story(
    'a revoked device token',
    lockoutWith({ rules: rules('enforce'), trustDevices: true }),
    async ({ fleet, a, b, fail, succeed }) => {
      const { device } = await succeed(b);
      await fleet.on(b, (lockout) => lockout.unlock({ resource: ALICE.resource }, { revokeDevices: true }));
      await fail(3, a, { ...ALICE, device });
      fleet.calls.length = 0;
      expect([countAllowed(await fail(20, a, { ...ALICE, device })), writesIn(fleet)]).toEqual([0, []]);
    },
  );
});

story('a warm instance reads a large policy only when it has changed', monthly, async ({ fleet, time }) => {
  async function publish(version, limit) {
    const policy = JSON.stringify({ api: { limit }, deny: times(1000, (index) => addressNumber(index)) });
    await fleet.table.write(NOTICE_KEY, { kind: 'recordVersion', version });
    await fleet.table.write(POLICY_KEY, { kind: 'publish', policy, version });
  }
  const instance = fleet.instance({ policy: livePolicy() });
  const limitsOverAMinute = () =>
    inTurn(12, async () => (await time.sleep(5000).then(() => fleet.on(instance, take))).limit);
  await publish(1, 50);
  expect(await limitsOverAMinute()).toEqual(times(12, () => 50));
  await publish(2, 70);
  expect(await limitsOverAMinute()).toEqual(times(12, () => 70));
  expect(fleet.calls.filter(({ key }) => key === POLICY_KEY)).toHaveLength(2);
});

describe('what waits in the outbox', () => {
  const perMinute = limiterWith({ limit: 100, window: '1m' });
  const taking = (cost) => (limiter) => limiter.take('k', { cost });
  const adjusting = (units) => (limiter) => limiter.adjust('k', units);

  story('is not piled up on a key that hangs', perMinute, async ({ fleet, a }) => {
    fleet.fault = ({ key }) => key.sort !== 'probe' && 'hang';
    await inTurn(30, () => fleet.on(a, take));
    expect(writesIn(fleet).length).toBeLessThan(30 * 12);
  });

  story('takes off no units that were spent later', perMinute, async ({ fleet, time, a, b }) => {
    await fleet.on(a, taking(50));
    fleet.fault = () => 'error';
    await fleet.on(a, adjusting(-50));
    fleet.fault = undefined;
    await time.sleep(55_000);
    await fleet.on(b, taking(50));
    await fleet.on(a, (limiter) => limiter.peek('k'));
    await time.sleep(9000);
    expect(await remaining(fleet)).toBe(50);
  });

  story('is stored before its own refund', monthly, async ({ fleet, a, recover }) => {
    fleet.fault = () => 'error';
    await fleet.on(a, taking(8000));
    await recover();
    fleet.fault = ({ change }) => change?.kind === 'spend' && { arrivalMs: 120 };
    await fleet.on(a, adjusting(-8000));
    expect(await remaining(fleet)).toBe(10_000);
  });

  story("counts towards an instance's share of a long quota", monthly, async ({ fleet, a }) => {
    fleet.fault = () => 'error';
    await fleet.on(a, take);
    await fleet.on(a, adjusting(999));
    expect(await fleet.on(a, take)).toMatchObject({ reason: 'unavailable' });
  });
});

story(
  "on a throttled table, one user's typo does not hold up others at that address",
  lockoutWith({ rules: { pair, address: { by: 'ip', maxFailures: 100 } } }),
  async ({ fleet, a, fail, succeed }) => {
    fleet.fault = ({ change }) => change && new LimiterError('STORE_THROTTLED', 'The table is over its limit.');
    await fail(1, a, BOB);
    expect([await succeed(a), await succeed(a, BOB)]).toMatchObject([{ allowed: true }, { reason: 'busy' }]);
  },
);
