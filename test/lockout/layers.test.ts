import { describe, expect, test, vi } from 'vitest';
import { loginRules } from '../../src/app/api/routes.js';
import { toSettings } from '../../src/app/api/settings.js';
import { useDynamo } from '../support/dynamo.js';
import {
  ALICE,
  addressNumber,
  attempt,
  countAllowed,
  createWorld,
  fail,
  inParallel,
  inTurn,
  times,
} from '../support/world.js';

const dynamo = useDynamo();
const pair = { by: 'resource+ip' };
const MALLORY = { ...ALICE, resource: 'mallory' };
const fromElsewhere = (index, more) => ({ ...ALICE, ip: addressNumber(index), ...more });

function referenceRules(mode) {
  const rules = loginRules(toSettings());
  return { ...rules, account: { ...rules.account, mode } };
}

describe('a botnet of 500 addresses', () => {
  test('gets exactly 100 guesses from an enforced account rule, while a known device signs in', async () => {
    const world = createWorld();
    const instances = times(8, () => world.lockout({ rules: referenceRules('enforce'), trustDevices: true }));
    const { device } = await attempt(instances[0], 'success');
    const guesses = await inParallel(500, (index) => attempt(instances[index % 8], 'failure', fromElsewhere(index)));
    expect(countAllowed(guesses)).toBe(100);
    expect(await instances[1].begin(fromElsewhere(600))).toMatchObject({ reason: 'locked', rule: 'account' });
    expect((await attempt(instances[1], 'success', fromElsewhere(600, { device }))).allowed).toBe(true);
  });

  test('meets a CAPTCHA after 100, which lets the owner in on a new device', async () => {
    const lockout = createWorld().lockout({ rules: referenceRules('challenge') });
    const guesses = await inTurn(500, (index) => attempt(lockout, 'failure', fromElsewhere(index)));
    expect(countAllowed(guesses)).toBe(100);
    expect(await lockout.begin(ALICE)).toMatchObject({ reason: 'challenge', rule: 'account' });
    const solved = { ...ALICE, challenge: { verify: async () => true } };
    expect((await attempt(lockout, 'success', solved)).allowed).toBe(true);
    expect((await lockout.begin(fromElsewhere(600))).reason).toBe('challenge');
  });

  test('cannot lock out the owner by default', async () => {
    const world = createWorld();
    const lockout = world.lockout({ rules: loginRules(toSettings()) });
    await inTurn(500, (index) => attempt(lockout, 'failure', fromElsewhere(index)));
    expect((await attempt(lockout, 'success')).allowed).toBe(true);
    expect(world.eventsOf('tripped')).toMatchObject([
      { rule: 'account', by: 'resource' },
      { rule: 'site', by: 'site' },
    ]);
  });
});

describe('spraying from one address', () => {
  const spray = async (address) => {
    const lockout = createWorld().lockout({ rules: { pair, address: { by: 'ip', maxFailures: 20, ...address } } });
    const guesses = await inTurn(100, async (index) => {
      await attempt(lockout, 'success', MALLORY);
      return attempt(lockout, 'failure', { ...ALICE, resource: `user${index}` });
    });
    return countAllowed(guesses);
  };

  test('gains nothing by signing in between guesses', async () => {
    expect(await spray({})).toBe(20);
  });

  test('does gain with clearOnSuccess, which is its documented risk', async () => {
    expect(await spray({ clearOnSuccess: true })).toBe(100);
  });

  test("a sign-in as mallory does not clear alice's failures", async () => {
    const lockout = createWorld().lockout({ rules: referenceRules('shadow') });
    await fail(lockout, 4);
    await attempt(lockout, 'success', MALLORY);
    await fail(lockout, 1);
    expect(await lockout.begin(ALICE)).toMatchObject({ reason: 'locked', rule: 'pair' });
  });

  test('clients with unreadable addresses cannot lock each other out', async () => {
    const lockout = createWorld().lockout({ rules: { pair, address: { by: 'ip' } } });
    expect(countAllowed(await inTurn(20, (index) => attempt(lockout, 'failure', { resource: `u${index}` })))).toBe(20);
  });
});

describe('the order of rules', () => {
  test("a locked client's parallel requests spend nothing of the account's budget", async () => {
    const world = createWorld(dynamo.store);
    const rules = { account: { by: 'resource', maxFailures: 8, mode: 'enforce' }, pair };
    const instances = times(8, () => world.lockout({ rules }));
    await inParallel(40, (index) => attempt(instances[index % 8], 'failure'));
    expect(
      dynamo.proxy.calls.filter(({ input }) => input.UpdateExpression && input.Key.sk.S.startsWith('account#')),
    ).toHaveLength(5);
    expect(countAllowed(await inTurn(9, (index) => attempt(instances[0], 'failure', fromElsewhere(index))))).toBe(3);
  });

  test("a wider rule's refusal refunds the narrower one", async () => {
    const world = createWorld();
    const rules = { pair, address: { by: 'ip', maxFailures: 1, lockFor: '1m' } };
    await fail(world.lockout({ rules }), 1, MALLORY);
    expect(countAllowed(await inTurn(9, () => attempt(world.lockout({ rules }), 'failure')))).toBe(0);
    expect((await world.lockout({ rules }).inspect({ resource: ALICE.resource })).counters).toEqual([]);
  });
});

test('shadow mode gives no hint of a lock, and reports what it would have refused', async () => {
  const world = createWorld();
  const results = await fail(world.lockout({ rules: { pair: { ...pair, mode: 'shadow' } } }), 6);
  expect(results).toEqual(times(6, () => ({ allowed: true })));
  expect(world.eventsOf('would-refuse')).toMatchObject([{ rule: 'pair', reason: 'locked' }]);
  expect(world.eventsOf('locked')).toEqual([]);
});

describe('a challenge', () => {
  const rules = { pair, account: { by: 'resource', maxFailures: 2, mode: 'challenge' } };
  const answering = (verify, more) => ({ ...ALICE, challenge: { verify, ...more } });
  async function tripped() {
    const world = createWorld();
    const lockout = world.lockout({ rules });
    await fail(lockout, 2, fromElsewhere(1));
    return { world, lockout };
  }

  test('is not verified before a rule trips, unless it is always asked', async () => {
    const lockout = createWorld().lockout({ rules });
    const verify = vi.fn(async () => false);
    expect((await lockout.begin(answering(verify))).allowed).toBe(true);
    expect(verify).not.toHaveBeenCalled();
    expect((await lockout.begin(answering(verify, { always: true }))).reason).toBe('challenge');
    expect((await lockout.begin(answering(undefined, { always: true }))).reason).toBe('challenge');
  });

  test('failed is no credential failure; solved never lifts the pair rule; locked calls no provider', async () => {
    const { lockout } = await tripped();
    expect(countAllowed(await fail(lockout, 10, answering(vi.fn().mockResolvedValue(false))))).toBe(0);
    const verify = vi.fn(async () => true);
    const results = await fail(lockout, 10, answering(verify));
    expect(countAllowed(results)).toBe(5);
    expect(results.at(-1)).toMatchObject({ reason: 'locked', rule: 'pair' });
    expect(verify).toHaveBeenCalledTimes(5);
  });

  test("a provider's outage is unavailable, not a pass", async () => {
    const { world, lockout } = await tripped();
    expect((await lockout.begin(answering(() => Promise.reject(new Error('down'))))).reason).toBe('unavailable');
    expect(world.eventsOf('captcha-failed')).toMatchObject([{ level: 'error' }]);
  });
});

describe('progressive locks', () => {
  const setUp = () => {
    const world = createWorld(dynamo.store);
    const lockout = world.lockout({ rules: { pair: { ...pair, lockFor: ['5m', '15m', '1h'] } } });
    async function serveLock() {
      const { retryAfterSeconds } = (await fail(lockout, 5)).at(-1);
      world.pass(retryAfterSeconds);
      return retryAfterSeconds;
    }
    return { world, lockout, serveLock };
  };

  test('grow, and stay at the last length', async () => {
    expect(await inTurn(4, setUp().serveLock)).toEqual([300, 900, 3600, 3600]);
  });

  test('are forgotten after a success', async () => {
    const { lockout, serveLock } = setUp();
    await inTurn(2, serveLock);
    await attempt(lockout, 'success');
    expect(await serveLock()).toBe(300);
  });

  test('are forgotten after a quiet day, and not before', async () => {
    const { world, serveLock } = setUp();
    await serveLock();
    world.pass(23 * 3600);
    expect(await serveLock()).toBe(900);
    world.pass(24 * 3600 + 1);
    expect(await serveLock()).toBe(300);
  });
});

describe('trusted devices', () => {
  async function lockedWithDevice() {
    const world = createWorld();
    const lockout = world.lockout({ rules: { pair: { ...pair, lockFor: '90d' } }, trustDevices: true });
    const { device } = await attempt(lockout, 'success');
    await fail(lockout, 5);
    return { world, lockout, device };
  }

  test('are off by default', async () => {
    expect(await attempt(createWorld().lockout(), 'success')).not.toHaveProperty('device');
  });

  test('have their own budget, wherever they are', async () => {
    const { lockout, device } = await lockedWithDevice();
    expect((await attempt(lockout, 'ignored', { ...ALICE, device })).allowed).toBe(true);
    const guesses = await inTurn(9, (index) => attempt(lockout, 'failure', fromElsewhere(index, { device })));
    expect(countAllowed(guesses)).toBe(5);
  });

  test("a forged, expired or other account's token counts as none", async () => {
    const { world, lockout, device } = await lockedWithDevice();
    const { device: mallorys } = await attempt(lockout, 'success', MALLORY);
    const fields = device.split('.');
    const forged = [1, 2, 3, 4].map((at) => fields.with(at, 'z'.repeat(fields[at].length)).join('.'));
    for (const token of [mallorys, ...forged, '', 'é'.repeat(50), {}]) {
      expect(await lockout.begin({ ...ALICE, device: token })).toMatchObject({ rule: 'pair' });
    }
    world.pass(30 * 86_400);
    expect(await lockout.begin({ ...ALICE, device })).toMatchObject({ rule: 'pair' });
  });

  test.each([
    ['fast', 60],
    ['slow', 86_400],
  ])('a stolen token is worth 10 guesses in all to a %s thief', async (_, pauseSeconds) => {
    const world = createWorld();
    const rules = { pair, address: { by: 'ip', maxFailures: 1, lockFor: '90d' } };
    const lockout = world.lockout({ rules, trustDevices: true });
    const { device } = await attempt(lockout, 'success');
    await fail(lockout, 1);
    const guesses = await inTurn(60, () => {
      world.pass(pauseSeconds);
      return attempt(lockout, 'failure', { ...ALICE, device });
    });
    expect(countAllowed(guesses)).toBe(10);
  });
});
