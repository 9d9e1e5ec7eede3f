import { describe, expect, test } from 'vitest';
import { recommendedRules } from '../../src/index.js';
import { useDynamo } from '../support/dynamo.js';
import { inSequence } from '../support/dynamo-proxy.js';
import { ATTACKS, guessesByDay, honestSignIns, RULE_SETS } from '../support/month.js';
import {
  ALICE,
  addressNumber,
  attempt,
  countAllowed,
  createWorld,
  fail,
  inParallel,
  inTurn,
} from '../support/world.js';

const dynamo = useDynamo();
const DAY_SECONDS = 86_400;
const OWNER = { resource: ALICE.resource };
let guesses = 0;
const from = (index, more) => ({ ...ALICE, ip: addressNumber(index), guess: `guess ${guesses++}`, ...more });

/** The account rule trips at 8 failures, to keep the tests short. */
function setUp(mode, options, newStore) {
  const world = createWorld(newStore);
  const rules = recommendedRules({ account: mode });
  const lockout = world.lockout({
    rules: { ...rules, account: { ...rules.account, maxFailures: 8 } },
    trustAddresses: true,
    ...options,
  });
  let bots = 0;
  return {
    world,
    lockout,
    trip: () => inTurn(8, () => attempt(lockout, 'failure', from(1000 + bots++))),
    getsIn: async (request = ALICE) => (await attempt(lockout, 'ignored', { guess: 'right', ...request })).allowed,
    signIn: (request = ALICE) => attempt(lockout, 'success', { guess: 'right', ...request }),
    failures: async (rule) => (await lockout.inspect(ALICE)).counters.find((one) => one.rule === rule)?.failures ?? 0,
    /** Each is far enough from the last that the pair rule never locks. */
    failSlowly: (count, requestOf) =>
      inTurn(count, (index) => {
        world.pass(301);
        return attempt(lockout, 'failure', requestOf(index));
      }),
  };
}

describe('in a simulated month, the recommended rules', () => {
  test.each([
    ['One address, one account', 105, 100],
    ['100 addresses, one account', 600, 100],
  ])('give %s %i guesses, and with mail %i', async (name, ...expected) => {
    const totalUnder = async (rules) => (await guessesByDay(RULE_SETS[rules], ATTACKS[name])).at(-1);
    expect([await totalUnder('Recommended'), await totalUnder('Enforced')]).toEqual(expected);
  });

  test('give a spray at most 300 a day, even one that lets its strikes lapse', async () => {
    const world = createWorld();
    const lockout = world.lockout({ rules: recommendedRules(), onEvent() {} });
    let count = 0;
    const endMs = world.nowMs + 30 * DAY_SECONDS * 1000;
    while (world.nowMs < endMs) {
      for (const [burst, pauseSeconds] of [
        [100, 901],
        [100, 3601],
        [99, DAY_SECONDS + 2],
      ]) {
        const sent = await inTurn(burst, (n) => attempt(lockout, 'failure', from(0, { resource: `u${count + n}` })));
        count += countAllowed(sent);
        world.pass(pauseSeconds);
      }
    }
    expect(count).toBeGreaterThan(8000);
    expect(count).toBeLessThanOrEqual(9000);
  });

  test.each(['Recommended', 'Enforced', 'No trust options'])(
    '%s: no shared rule refuses any of 300 users',
    async (name) => {
      const { sent, refusedBy } = await honestSignIns(RULE_SETS[name], 300);
      expect(sent).toBeGreaterThan(5000);
      expect(Object.keys(refusedBy).filter((rule) => rule === 'address' || rule === 'site')).toEqual([]);
    },
  );
});

test.each([{ window: '5M' }, { lockFor: ['1h', '1M'] }])('a capital M in a rule is refused (%j)', (own) => {
  expect(() => createWorld().lockout({ rules: { pair: { by: 'resource+ip', ...own } } })).toThrow(/minutes or months/);
});

describe('a familiar address', () => {
  test.each(['enforce', 'challenge'])('gets in with no cookie under %s, and no other does', async (mode) => {
    const { trip, getsIn, signIn, failures } = setUp(mode, {}, dynamo.store);
    await signIn();
    await trip();
    expect([await getsIn(), await getsIn(from(1))]).toEqual([true, false]);
    expect(await failures('account')).toBe(8);
  });

  test('costs a returning user two writes, and counts failures under the pair rule alone', async () => {
    const { lockout, signIn, failures } = setUp('enforce', { trustDevices: true }, dynamo.store);
    await signIn();
    const calls = await dynamo.proxy.callsOf(signIn);
    expect(calls.filter(({ action }) => action === 'UpdateItem')).toHaveLength(2);
    expect(countAllowed(await fail(lockout, 6, { ...ALICE, guess: 'wrong' }))).toBe(5);
    expect([await failures('address'), await failures('account')]).toEqual([0, 0]);
  });

  test('lasts 30 days, and a later failure does not let its item expire sooner', async () => {
    const { world, lockout, trip, getsIn, signIn } = setUp('enforce', {}, dynamo.store);
    await signIn();
    await fail(lockout, 5, { ...ALICE, guess: 'wrong' });
    expect((await dynamo.items()).find((item) => item._signIn).expiresAt).toBeGreaterThan(1.7e9 + 30 * DAY_SECONDS);
    world.pass(30 * DAY_SECONDS - 1);
    await trip();
    expect(await getsIn()).toBe(true);
    world.pass(1);
    expect(await getsIn()).toBe(false);
  });

  test.each([
    ['slowly', ({ failSlowly }) => failSlowly(30, () => ({ ...ALICE, guess: `guess ${guesses++}` }))],
    [
      'in bursts',
      async ({ world, lockout }) => {
        const bursts = await inTurn(5, () => {
          world.pass(301);
          return inParallel(20, () => attempt(lockout, 'failure', { ...ALICE, guess: `guess ${guesses++}` }));
        });
        return bursts.flat();
      },
    ],
  ])('is a stranger again after ten failures, made %s', async (_, guess) => {
    const context = setUp('enforce');
    await context.signIn();
    await context.trip();
    expect(countAllowed(await guess(context))).toBe(10);
  });

  test('gets its ten again after a success', async () => {
    const { trip, signIn, failSlowly } = setUp('enforce');
    await signIn();
    await trip();
    await failSlowly(9, () => from(0, ALICE));
    await signIn();
    expect(countAllowed(await failSlowly(12, () => from(0, ALICE)))).toBe(10);
  });

  test('is made by a sign-in on a trusted device too', async () => {
    const { lockout, trip, getsIn, signIn } = setUp('enforce', { trustDevices: true }, dynamo.store);
    await trip();
    await signIn({ ...ALICE, device: await lockout.trust(OWNER) });
    expect(await getsIn()).toBe(true);
  });

  test.each([
    ['an unlock of the account', OWNER, false, true],
    ['an unlock of the pair', ALICE, false, true],
    ['a revocation', OWNER, true, false],
    ['a revocation beside the unlock of another pair', { ...ALICE, ip: '192.0.2.99' }, true, false],
  ])('after %s', async (_, target, revokeDevices, isFamiliar) => {
    const { lockout, trip, getsIn, signIn } = setUp('enforce');
    await signIn();
    await lockout.unlock(target, { revokeDevices });
    await trip();
    expect([await getsIn(), (await lockout.inspect(OWNER)).familiar.length]).toEqual([isFamiliar, Number(isFamiliar)]);
  });

  test('is made by a sign-in just after a revocation, and not by one that began before it', async () => {
    const { lockout, trip, getsIn, signIn } = setUp('enforce');
    const withOldPassword = await lockout.begin(from(1));
    await lockout.unlock(ALICE, { revokeDevices: true });
    await withOldPassword.settle('success');
    await signIn();
    await trip();
    expect([await getsIn(from(1)), await getsIn()]).toEqual([false, true]);
  });

  test.each([
    ['an unreadable address', { ip: undefined }, { ip: undefined }],
    ['another spelling of the name', { resource: 'alıce@example.org' }, {}],
    ['another account', { resource: 'mallory' }, {}],
  ])('is not made by %s', async (_, signedIn, asking) => {
    const { trip, getsIn, signIn } = setUp('enforce');
    await signIn({ ...ALICE, ...signedIn });
    await trip();
    expect(await getsIn({ ...ALICE, ...asking })).toBe(false);
  });

  test("does not keep a progressive rule's strikes beyond a quiet day", async () => {
    const rules = { pair: { by: 'resource+ip', lockFor: ['5m', '1h'] } };
    const { world, lockout } = setUp('enforce', { rules }, dynamo.store);
    const lengths = await inTurn(3, async (index) => {
      world.pass([0, 300, 3600 + DAY_SECONDS + 1][index]);
      return (await fail(lockout, 5)).at(-1).retryAfterSeconds;
    });
    expect(lengths).toEqual([300, 3600, 300]);
  });

  test('needs a pair rule', () => {
    expect(() => setUp('enforce', { rules: { address: { by: 'ip' } } })).toThrow(
      /no rule is by 'resource\+ip'; add one/,
    );
  });
});

describe('a repeated wrong password', () => {
  test('counts once under the distinct rules, from any address, and five times still lock', async () => {
    const { world, lockout, failures } = setUp('enforce', {}, dynamo.store);
    const results = await fail(lockout, 6, { ...ALICE, guess: 'old' });
    await inTurn(12, (index) => attempt(lockout, 'failure', from(index, { guess: 'old' })));
    expect(results.at(-1)).toMatchObject({ reason: 'locked', rule: 'pair' });
    expect([await failures('address'), await failures('account')]).toEqual([1, 1]);
    expect(world.eventsOf('failed').filter(({ repeated }) => !repeated)).toHaveLength(1);
  });

  test('counts once when it comes in parallel, or when the write that notes it is resent', async () => {
    const { lockout, failures } = setUp('enforce', {}, dynamo.store);
    await inParallel(4, (index) => attempt(lockout, 'failure', from(index, { guess: 'old' })));
    const next = inSequence('lostReply');
    dynamo.proxy.fault = ({ input }) => input.Key?.sk.S.startsWith('guesses#') && next();
    await attempt(lockout, 'failure', from(9));
    expect(await failures('account')).toBe(2);
  });

  test.each([
    [3, 3],
    [4, 8],
  ])('among %i in turn counts %i times in eight', async (cycle, counted) => {
    const { failSlowly, failures } = setUp('shadow');
    await failSlowly(8, (index) => ({ ...ALICE, guess: `old ${index % cycle}` }));
    expect(await failures('account')).toBe(counted);
  });

  test('is a new guess at another account, or under another spelling', async () => {
    const { lockout, failures } = setUp('enforce');
    for (const resource of ['bob', 'admin', 'admın'])
      await attempt(lockout, 'failure', { ...ALICE, resource, guess: 'x' });
    expect(await failures('address')).toBe(3);
  });

  test('is still checked, since it may have become right', async () => {
    const { lockout, signIn } = setUp('enforce');
    await attempt(lockout, 'failure', { ...ALICE, guess: 'right' });
    expect(await signIn()).toMatchObject({ allowed: true });
  });

  test('costs one more write, and a repeat its refunds', async () => {
    const { site: _, ...rules } = recommendedRules({ account: 'enforce' });
    const { lockout } = setUp('enforce', { rules }, dynamo.store);
    const writesFor = async (guess) => {
      const calls = await dynamo.proxy.callsOf(() => attempt(lockout, 'failure', { ...ALICE, guess }));
      return calls.filter(({ action }) => action === 'UpdateItem').length;
    };
    expect([await writesFor(null), await writesFor('old'), await writesFor('old')]).toEqual([3, 4, 6]);
  });

  test.each(['success', 'ignored', 'anything else'])('is not noted after the outcome %j', async (outcome) => {
    const { lockout } = setUp('enforce', {}, dynamo.store);
    await attempt(lockout, outcome, { ...ALICE, guess: 'right' });
    expect(JSON.stringify(dynamo.proxy.calls)).not.toContain('guess');
  });

  test('counts every time if no guess is given, with one warning', async () => {
    const { world, lockout, failures } = setUp('enforce');
    await fail(lockout, 3);
    expect(await failures('account')).toBe(3);
    expect(world.eventsOf('misconfigured')).toMatchObject([{ code: 'NO_GUESS' }]);
  });
});

describe('a rule in ration mode', () => {
  test('gives each new address five failures in all, and refuses nobody for the failures of others', async () => {
    const { world, lockout, trip, getsIn, failSlowly } = setUp('ration', {}, dynamo.store);
    await trip();
    const results = await failSlowly(8, () => from(1));
    expect(results.map(({ attemptsRemaining }) => attemptsRemaining)).toEqual([4, 3, 2, 1, 0, ...Array(3)]);
    expect(results.at(-1)).toMatchObject({
      reason: 'locked',
      rule: 'account',
      retryAfterSeconds: 30 * DAY_SECONDS - 8 * 301,
    });
    expect(await getsIn(from(2))).toBe(true);
    expect(world.eventsOf('tripped')).toMatchObject([{ rule: 'account', by: 'resource' }]);

    const { value: page } = await lockout.locks().next();
    expect(page.locks.map(({ rule }) => rule).sort()).toEqual(['account', 'account/ration']);
    await lockout.unlock({ ...ALICE, ip: addressNumber(1) });
    expect(await getsIn(from(1))).toBe(true);
  });

  test('gives five again once it has ended and tripped anew', async () => {
    const { world, trip, failSlowly } = setUp('ration');
    await trip();
    world.pass(29 * DAY_SECONDS);
    await failSlowly(6, () => from(1));
    world.pass(DAY_SECONDS);
    await trip();
    expect(countAllowed(await failSlowly(9, () => from(1)))).toBe(5);
  });

  test('has to be by resource', () => {
    expect(() => createWorld().lockout({ rules: { pair: { by: 'ip', mode: 'ration' } } })).toThrow(
      /rules\.pair\.mode is 'ration'; only a rule by 'resource'/,
    );
    expect(() => recommendedRules({ account: 'lock' })).toThrow(/account is 'lock'; use one of/);
  });
});
