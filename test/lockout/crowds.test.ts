// Failures count only while no success has followed them. That tells a crowd from a spray, and shows a wave.
import { describe, expect, test } from 'vitest';
import { livePolicy, memoryStore, recommendedRules } from '../../src/index.js';
import { POLICY_KEY } from '../../src/policy/document.js';
import { useDynamo } from '../support/dynamo.js';
import { carrierSignIns, RULE_SETS, waveAmong } from '../support/month.js';
import { ALICE, addressNumber, attempt, countAllowed, createWorld, inParallel, inTurn } from '../support/world.js';

const dynamo = useDynamo();
const DAY_SECONDS = 86_400;
const MONTH_SECONDS = 30 * DAY_SECONDS;
const TRUST = { trustDevices: true, trustAddresses: true };
let guesses = 0;

function setUp(modes, options, newStore) {
  const world = createWorld(newStore);
  const lockout = world.lockout({ rules: recommendedRules(modes), ...options });
  const guess = (request) => attempt(lockout, 'failure', { ...ALICE, guess: `guess ${guesses++}`, ...request });
  return {
    world,
    lockout,
    guess,
    signIn: (request) => attempt(lockout, 'success', { ...ALICE, guess: 'right', ...request }),
    botnet: (count) => inTurn(count, (index) => guess({ ip: addressNumber(index) })),
    spray: (count) => inTurn(count, () => guess({ resource: `user${guesses}` })),
    wave: (count) => inTurn(count, () => guess({ resource: `user${guesses}`, ip: addressNumber(guesses) })),
    async failures() {
      const { counters } = await lockout.inspect({ ...ALICE, site: true });
      return Object.fromEntries(counters.map(({ rule, failures }) => [rule, failures]));
    },
  };
}

describe('a success', () => {
  test.each(['shadow', 'challenge'])('forgives its own typos at the address and on a site in %s mode', async (site) => {
    const { guess, signIn, failures } = setUp({ site }, {}, dynamo.store);
    await inTurn(3, () => guess());
    await guess({ resource: 'bob' });
    await guess({ ip: addressNumber(1) });
    await signIn();
    expect(await failures()).toEqual({ account: 4, address: 1, site: 2 });
  });

  test('costs no more writes for that where the rule holds a place', async () => {
    const { guess, signIn } = setUp({ site: 'challenge' }, {}, dynamo.store);
    const clean = await dynamo.proxy.callsOf(signIn);
    await inTurn(3, () => guess());
    expect(await dynamo.proxy.callsOf(signIn)).toHaveLength(clean.length);
  });

  test('forgives the typos behind a lock that has been served', async () => {
    const { world, guess, signIn, failures } = setUp();
    await inTurn(5, () => guess());
    world.pass(301);
    await signIn();
    expect(await failures()).toEqual({ account: 5 });
  });

  test.each([true, false])('forgives from a trusted device too, with trustAddresses %s', async (trustAddresses) => {
    const { lockout, guess, signIn, failures } = setUp({}, { trustDevices: true, trustAddresses });
    await inTurn(3, () => guess());
    await signIn({ device: await lockout.trust({ resource: ALICE.resource }) });
    expect(await failures()).toEqual({ account: 3, pair: 3 });
  });

  test('forgives nothing of another spelling, which may be another account', async () => {
    const { lockout, guess, signIn } = setUp();
    await inTurn(3, () => guess({ resource: 'admin' }));
    await signIn({ resource: 'ａdmin' });
    expect((await lockout.inspect({ ip: ALICE.ip })).counters).toMatchObject([{ failures: 3 }]);
  });

  test("lifts no shadow rule's lock", async () => {
    const { lockout, guess, signIn, wave } = setUp();
    await guess();
    await wave(99);
    await signIn();
    expect((await lockout.inspect({ site: true })).counters).toMatchObject([{ state: 'locked' }]);
  });

  test("keeps a carrier's address open to new people every day", async () => {
    const { sent, refusedBy } = await carrierSignIns(RULE_SETS.Recommended);
    expect([sent, Object.keys(refusedBy)]).toEqual([15_000, ['pair']]);
  });
});

describe("an address's three locks", () => {
  async function nextLockAfterWeekOf(daily) {
    const context = setUp();
    for (const seconds of [900, 3600, DAY_SECONDS]) {
      await context.spray(100);
      context.world.pass(seconds);
    }
    await inTurn(14, async () => {
      await daily(context);
      context.world.pass(DAY_SECONDS / 2);
    });
    return (await context.spray(100)).find(({ rule }) => rule === 'address').retryAfterSeconds;
  }

  test('are forgotten after a week of honest sign-ins', async () => {
    expect(await nextLockAfterWeekOf(({ guess, signIn }) => guess().then(() => signIn()))).toBe(900);
  });

  test('are not while failures go on', async () => {
    expect(await nextLockAfterWeekOf(({ spray }) => spray(1))).toBe(DAY_SECONDS);
  });
});

describe('while an attack from elsewhere goes on', () => {
  test.each([
    ['ration', true],
    ['enforce', true],
    ['ration', false],
  ])("a phone's old password locks nobody out: %s, familiar %s", async (account, isFamiliar) => {
    const { world, guess, signIn, botnet } = setUp({ account }, TRUST);
    if (isFamiliar) await signIn();
    await botnet(100);
    await inTurn(30, async (round) => {
      await guess({ guess: 'old' });
      await inTurn(3, () => guess({ ip: addressNumber(1000 + round) }));
      world.pass(301);
    });
    expect(await signIn()).toMatchObject({ allowed: true });
  });

  test.each(['device', 'address'])('the last mistake of a trusted %s is told the true wait', async (kind) => {
    const { world, guess, signIn, botnet } = setUp({ account: 'enforce' }, TRUST);
    const { device } = await signIn();
    const request = kind === 'device' ? { device, ip: addressNumber(999) } : {};
    await botnet(100);
    expect((await inTurn(5, () => guess(request))).at(-1).retryAfterSeconds).toBe(300);
    world.pass(300);
    const told = [(await inTurn(5, () => guess(request))).at(-1), await signIn(request)];
    expect(told.map(({ retryAfterSeconds }) => retryAfterSeconds)).toEqual(Array(2).fill(MONTH_SECONDS - 300));
  });

  test('and so is a last mistake that begins no lock of its own', async () => {
    const { world, guess, signIn, botnet } = setUp({ account: 'enforce' }, TRUST);
    await signIn();
    await botnet(100);
    const told = await inTurn(10, () => guess().finally(() => world.pass(301)));
    expect(told.at(-1)).toMatchObject({ attemptsRemaining: 0, retryAfterSeconds: MONTH_SECONDS - 9 * 301 });
  });
});

test.each(['before', 'after'])('holding the last place hides no attack, if it is let go %s the guess', async (when) => {
  const { world, lockout, botnet } = setUp({}, TRUST);
  await botnet(99);
  const holder = await lockout.begin({ ...ALICE, guess: 'never checked' });
  const guess = await lockout.begin({ ...ALICE, ip: addressNumber(500), guess: 'new' });
  const steps = [() => holder.settle('ignored'), () => guess.settle('failure')];
  for (const step of when === 'before' ? steps : steps.reverse()) await step();
  expect(world.eventsOf('tripped').filter(({ rule }) => rule === 'account')).toHaveLength(1);
});

test('a botnet that saves its ration gets ten guesses for each address within 30 days, and no more', async () => {
  const { world, guess, botnet } = setUp({}, TRUST);
  const fromEach = async () =>
    countAllowed(await inTurn(140, (index) => guess({ ip: addressNumber(500 + (index % 20)) })));
  await botnet(100);
  world.pass(MONTH_SECONDS - 3600);
  const beforeEnd = await fromEach();
  world.pass(3600);
  const afterEnd = countAllowed(await botnet(100)) + (await fromEach());
  world.pass(MONTH_SECONDS - 7200);
  expect(beforeEnd + afterEnd + (await fromEach())).toBe(100 + 10 * 20);
});

describe('a rule by site', () => {
  test('only reports by default', async () => {
    const { world, wave } = setUp();
    expect(countAllowed(await wave(300))).toBe(300);
    expect(world.eventsOf('tripped')).toMatchObject([{ by: 'site', level: 'warn', retryAfterSeconds: 3600 }]);
  });

  test.each(['Enforced', 'Challenge'])(
    '%s, lets 300 of a wave through, and stops nobody who is known',
    async (name) => {
      expect(await waveAmong(RULE_SETS[name], 100, 10_000)).toMatchObject({
        stolenChecked: 300,
        knownRefusedBySite: 0,
      });
    },
  );

  test('is exact under parallel strangers, and says that its refusal is about nobody', async () => {
    const { guess, signIn } = setUp({ site: 'enforce' }, TRUST, dynamo.store);
    expect(countAllowed(await inParallel(150, (n) => guess({ resource: `user${n}`, ip: addressNumber(n) })))).toBe(100);
    expect(await signIn()).toMatchObject({ reason: 'locked', rule: 'site', siteWide: true });
  });

  test('is skipped by an address on the allow list, and lifted by an unlock', async () => {
    const { world, lockout, signIn, wave } = setUp({ site: 'enforce' }, { ...TRUST, policy: livePolicy() });
    await world.store().write(POLICY_KEY, { kind: 'publish', policy: '{"allow":["192.0.2.0/24"]}', version: 1 });
    await wave(100);
    expect([(await signIn({ ip: '192.0.2.1' })).allowed, (await signIn()).allowed]).toEqual([true, false]);
    for await (const { locks } of lockout.locks()) expect(locks).toMatchObject([{ by: 'site' }]);
    expect((await lockout.unlock({ resource: ALICE.resource })).left).toMatchObject([{ by: 'site' }]);
    expect((await lockout.unlock({ site: true })).cleared).toMatchObject([{ by: 'site', failures: 100 }]);
    expect((await signIn()).allowed).toBe(true);
    expect(world.eventsOf('succeeded')).toMatchObject([{ stranger: true }, { stranger: true }]);
  });

  test('forgets its locks after a day, though strangers never stop failing', async () => {
    const { world, wave } = setUp({ site: 'enforce' }, TRUST);
    await wave(100);
    await inTurn(30, () => wave(3).finally(() => world.pass(3600)));
    expect((await wave(100)).at(-1).retryAfterSeconds).toBe(3600);
  });

  test('cannot be enforced where nobody could get past it, in code or in a policy', async () => {
    expect(() => setUp({ site: 'enforce' })).toThrow(/rules.site.mode is 'enforce' by 'site'.*trustDevices/);
    const { world, wave } = setUp({}, { policy: livePolicy() });
    const policy = JSON.stringify({ login: { site: { mode: 'enforce' } } });
    await world.store().write(POLICY_KEY, { kind: 'publish', policy, version: 1 });
    expect(countAllowed(await wave(101))).toBe(101);
    expect(world.eventsOf('policy-failed')[0].message).toMatch(/shut everybody out/);
  });

  test('in shadow mode, refuses nobody when its item cannot be reached', async () => {
    const store = memoryStore();
    const failing = (call) => (key, change) =>
      key.sort.startsWith('site#') ? Promise.reject(new Error('down')) : call(key, change);
    const broken = { ...store, read: failing(store.read), write: failing(store.write) };
    const { world, guess, signIn } = setUp({}, { onStoreError: 'deny' }, () => broken);
    expect(countAllowed(await inTurn(10, () => guess().then(() => signIn())))).toBe(10);
    expect(world.eventsOf('degraded')).toEqual([]);
  });
});
