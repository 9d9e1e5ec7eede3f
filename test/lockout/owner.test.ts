import { describe, expect, test } from 'vitest';
import v1 from '../fixtures/format-v1.json' with { type: 'json' };
import { jsonStore } from '../support/json-store.js';
import { ALICE, addressNumber, attempt, countAllowed, createWorld, fail, inTurn, times } from '../support/world.js';

const rules = {
  pair: { by: 'resource+ip' },
  account: { by: 'resource', maxFailures: 8, mode: 'enforce', lockFor: '90d' },
};
const OWNER = { resource: ALICE.resource };

function setUp() {
  const store = jsonStore();
  const world = createWorld(() => store);
  const [lockout, other] = times(2, () => world.lockout({ rules, trustDevices: true }));
  const lockAccount = () => inTurn(8, (index) => attempt(other, 'failure', { ...ALICE, ip: addressNumber(index) }));
  const isTrusted = async (device) => (await attempt(lockout, 'ignored', { ...ALICE, device })).allowed;
  return { world, lockout, other, lockAccount, isTrusted };
}

test('trust lets the owner past a locked account, and nobody else', async () => {
  const { lockout, lockAccount, isTrusted } = setUp();
  expect((await lockAccount()).at(-1)).toMatchObject({ rule: 'account', retryAfterSeconds: 90 * 86_400 });
  const tokens = [
    await lockout.trust({ resource: ' Alice@example.org' }),
    await lockout.trust({ resource: 'bob' }),
    undefined,
  ];
  expect(await inTurn(3, (index) => isTrusted(tokens[index]))).toEqual([true, false, false]);
  await expect(createWorld().lockout().trust(OWNER)).rejects.toThrow(/trustDevices is off/);
});

test('trust says so when the secret cannot be had', async () => {
  const lockout = createWorld().lockout({ trustDevices: true, secret: async () => 'too short' });
  await expect(lockout.trust(OWNER)).rejects.toThrow(/^SECRET_UNAVAILABLE: no token can be signed/);
});

test('with the pair rule in shadow mode, a token is still used up after two locks', async () => {
  const world = createWorld();
  const lockout = world.lockout({
    rules: { ...rules, pair: { ...rules.pair, mode: 'shadow' }, account: { ...rules.account, window: '1d' } },
    trustDevices: true,
  });
  const device = await lockout.trust(OWNER);
  const guesses = await inTurn(60, () =>
    attempt(lockout, 'failure', { ...ALICE, device }).finally(() => world.pass(300)),
  );
  expect(countAllowed(guesses)).toBe(10 + 8);
});

describe('revoking devices', () => {
  test("leaves 120 stockpiled tokens no guess beyond the account rule's", async () => {
    const { lockout, other } = setUp();
    const stock = await inTurn(120, async () => (await attempt(lockout, 'success')).device);
    await other.unlock(OWNER, { revokeDevices: true });
    const guesses = await inTurn(120, (index) =>
      attempt(lockout, 'failure', { ...ALICE, ip: addressNumber(index), device: stock[index] }),
    );
    expect(countAllowed(guesses)).toBe(8);
  });

  test("voids format version 1's tokens too, for as long as they live, whatever is unlocked later", async () => {
    const { world, lockout, other, lockAccount, isTrusted } = setUp();
    const token = await lockout.trust(OWNER);
    await other.unlock(OWNER, { revokeDevices: true });
    const fresh = [await lockout.trust(OWNER), (await attempt(lockout, 'success')).device];
    await other.unlock(OWNER);
    world.pass(29 * 86_400);
    await lockAccount();
    expect(await inTurn(4, (index) => isTrusted([v1.device, token, ...fresh][index]))).toEqual([
      false,
      false,
      true,
      true,
    ]);
  });

  test('voids a token from a clock that runs ahead, and twice in one millisecond', async () => {
    const { world, lockout, lockAccount, isTrusted } = setUp();
    const ahead = world.lockout({ trustDevices: true, now: () => world.nowMs + 600_000 });
    await lockout.unlock(OWNER, { revokeDevices: true });
    const token = await ahead.trust(OWNER);
    await lockout.unlock(OWNER, { revokeDevices: true });
    await lockAccount();
    expect(await isTrusted(token)).toBe(false);
  });

  test('gives no token to a sign-in that began before it', async () => {
    const { world, lockout, other } = setUp();
    const withOldPassword = await lockout.begin(ALICE);
    world.pass(0.1);
    await other.unlock(OWNER, { revokeDevices: true });
    expect(await withOldPassword.settle('success')).not.toHaveProperty('device');
  });

  test("in an outage, leaves a cold instance one device's guesses for all the tokens", async () => {
    const { world, lockout } = setUp();
    const stock = await inTurn(40, () => lockout.trust(OWNER));
    await lockout.unlock(OWNER, { revokeDevices: true });
    const down = () => Promise.reject(new Error('down'));
    const cold = world.lockout({ rules, trustDevices: true, store: { read: down, write: down } });
    expect(
      countAllowed(await inTurn(40, (index) => attempt(cold, 'failure', { ...ALICE, device: stock[index] }))),
    ).toBe(5);
  });

  test('needs an account, and a misspelt option is warned of', async () => {
    const { world, lockout } = setUp();
    await expect(lockout.unlock({ ip: ALICE.ip }, { revokeDevices: true })).rejects.toThrow(/needs an account/);
    await lockout.unlock(OWNER, { revokeDevice: true });
    expect(world.eventsOf('misconfigured')).toMatchObject([{ code: 'UNKNOWN_OPTION' }]);
  });
});

describe.each([
  ['admın', 'admin'],
  ['admin', 'admın'],
  ['ａｄｍｉｎ', 'admın'],
])('the owner of %s, guessing at %s,', (own, victim) => {
  const as = (resource, device) => ({ ...ALICE, resource, device });

  test('gains nothing by signing in between guesses', async () => {
    const lockout = createWorld().lockout();
    const guesses = await inTurn(40, () =>
      attempt(lockout, 'success', as(own)).then(() => attempt(lockout, 'failure', as(victim))),
    );
    expect(countAllowed(guesses)).toBe(5);
  });

  test('is trusted only as itself', async () => {
    const lockout = createWorld().lockout({ trustDevices: true });
    const { device } = await attempt(lockout, 'success', as(own));
    await fail(lockout, 5, as(victim));
    expect(await inTurn(2, async (index) => (await lockout.begin(as([victim, own][index], device))).allowed)).toEqual([
      false,
      true,
    ]);
  });
});

test.each([
  [' ADMIN ', 'admin'],
  ['Émile', 'ÉMILE'],
])('a sign-in as %j clears the failures of %j', async (right, wrong) => {
  const lockout = createWorld().lockout();
  await fail(lockout, 4, { ...ALICE, resource: wrong });
  expect(await attempt(lockout, 'success', { ...ALICE, resource: right })).toMatchObject({ attemptsRemaining: 5 });
});

test('a token of format version 1, which knew no spellings, stays good under an unusual one', async () => {
  const unusual = { ...ALICE, resource: 'ａlice@example.org' };
  const lockout = createWorld().lockout({ trustDevices: true });
  await fail(lockout, 5, unusual);
  expect((await lockout.begin({ ...unusual, device: v1.device })).allowed).toBe(true);
});

test('a lockout that can never refuse is warned of, unless that is said to be meant', () => {
  const world = createWorld();
  for (const mode of [undefined, 'shadow']) world.lockout({ rules: { code: { by: 'resource', mode } } });
  expect(world.eventsOf('misconfigured')).toMatchObject([{ code: 'NO_ENFORCED_RULE' }]);
});
