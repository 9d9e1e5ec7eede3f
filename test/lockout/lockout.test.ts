import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { ALICE, attempt, countAllowed, createWorld, fail, inParallel, inTurn } from '../support/world.js';

describe('the pair rule', () => {
  test('counts down, locks on the fifth failure, and refuses the right password too', async () => {
    const lockout = createWorld().lockout();
    const results = await fail(lockout, 5);
    expect(results.map((result) => result.attemptsRemaining)).toEqual([4, 3, 2, 1, 0]);
    expect(results.map((result) => result.retryAfterSeconds)).toEqual([...Array(4), 300]);
    expect(await attempt(lockout, 'success')).toEqual({
      allowed: false,
      reason: 'locked',
      rule: 'pair',
      retryAfterSeconds: 300,
    });
  });

  test('leaves other addresses, accounts and limiters alone', async () => {
    const world = createWorld();
    const lockout = world.lockout();
    await fail(lockout, 5);
    expect((await lockout.begin({ ...ALICE, ip: '203.0.113.8' })).allowed).toBe(true);
    expect((await lockout.begin({ ...ALICE, resource: 'bob' })).allowed).toBe(true);
    expect((await world.lockout({ name: 'reset' }).begin(ALICE)).allowed).toBe(true);
  });

  test('is not prolonged by refused attempts, and then starts afresh', async () => {
    const world = createWorld();
    const lockout = world.lockout({ rules: { pair: { by: 'resource+ip', window: '1h' } } });
    await fail(lockout, 5);
    world.pass(299.5);
    expect(await attempt(lockout, 'failure')).toMatchObject({ retryAfterSeconds: 1 });
    world.pass(0.5);
    expect(countAllowed(await fail(lockout, 6))).toBe(5);
  });

  test('counts within any span of the window, and locks from the last failure', async () => {
    const world = createWorld();
    const lockout = world.lockout();
    await fail(lockout, 1);
    world.pass(290);
    await fail(lockout, 3);
    world.pass(20);
    expect((await fail(lockout, 2)).map((result) => result.retryAfterSeconds)).toEqual([undefined, 300]);
    world.pass(299);
    expect((await lockout.begin(ALICE)).reason).toBe('locked');
  });

  test('a success clears, and is reported with the failures before it', async () => {
    const world = createWorld();
    const lockout = world.lockout();
    await fail(lockout, 4);
    await attempt(lockout, 'success');
    expect(countAllowed(await fail(lockout, 6))).toBe(5);
    expect(world.eventsOf('succeeded')).toMatchObject([{ earlierFailures: 4 }]);
  });

  test('a success does not forgive guesses made after it began', async () => {
    const lockout = createWorld().lockout();
    const slow = await lockout.begin(ALICE);
    await fail(lockout, 3);
    await slow.settle('success');
    expect(countAllowed(await fail(lockout, 5))).toBe(2);
  });

  test('ignored attempts neither count nor clear', async () => {
    const lockout = createWorld().lockout();
    await fail(lockout, 4);
    expect(countAllowed(await inTurn(10, () => attempt(lockout, 'ignored')))).toBe(10);
    expect(countAllowed(await fail(lockout, 5))).toBe(1);
  });

  test('only the first settlement counts, and an unknown outcome is a failure', async () => {
    const lockout = createWorld().lockout();
    const begun = await lockout.begin(ALICE);
    await begun.settle('oops');
    expect(await begun.settle('success')).toEqual({ attemptsRemaining: 4 });
    expect(countAllowed(await fail(lockout, 5))).toBe(4);
  });
});

describe('attempts in flight', () => {
  test('50 wrong passwords at once are 5 checks, and 3 right ones are 3 sign-ins', async () => {
    expect(countAllowed(await inParallel(50, attempt.bind(null, createWorld().lockout(), 'failure', ALICE)))).toBe(5);
    expect(countAllowed(await inParallel(3, attempt.bind(null, createWorld().lockout(), 'success', ALICE)))).toBe(3);
  });

  test('a full set is busy, and that is never cached', async () => {
    const world = createWorld();
    const [one, other] = [world.lockout(), world.lockout()];
    const held = await inParallel(5, () => one.begin(ALICE));
    expect(await other.begin(ALICE)).toMatchObject({ reason: 'busy', retryAfterSeconds: 1 });
    await held[0].settle('ignored');
    expect((await other.begin(ALICE)).allowed).toBe(true);
  });

  test.each(['success', 'ignored'])('one that a lock counted lifts it by ending in %s', async (outcome) => {
    const world = createWorld();
    const slow = await world.lockout().begin(ALICE);
    await fail(world.lockout(), 4);
    expect(await world.lockout().begin(ALICE)).toMatchObject({ reason: 'locked' });
    await slow.settle(outcome);
    expect((await world.lockout().begin(ALICE)).allowed).toBe(true);
  });

  test('attempts that crash lock the pair for the lock time and no longer', async () => {
    const world = createWorld();
    await inTurn(5, () => world.lockout().begin(ALICE));
    world.pass(31);
    expect(await world.lockout().begin(ALICE)).toMatchObject({ reason: 'locked', retryAfterSeconds: 269 });
    world.pass(269);
    expect((await world.lockout().begin(ALICE)).allowed).toBe(true);
  });
});

describe('who is counted', () => {
  const sixth = async (options, requestOf) => {
    const lockout = createWorld().lockout(options);
    return (await inTurn(6, (index) => attempt(lockout, 'failure', { ...ALICE, ...requestOf(index) }))).at(-1);
  };

  test.each([
    ['2001:db8::1 to ::6', {}, (n) => ({ ip: `2001:db8::${n + 1}` })],
    ['six /64s of one /56', {}, (n) => ({ ip: `2001:db8:0:${n}::1` })],
    ['one address with six ports', {}, (n) => ({ ip: `203.0.113.7:500${n}` })],
    ['unreadable addresses', {}, (n) => ({ ip: [undefined, '', 'test-invoke-source-ip'][n % 3] })],
    ['spellings of one name', {}, (n) => ({ resource: ['ViCtIm@example.org', ' victim@example.org'][n % 2] })],
  ])('%s share a counter', async (_, options, requestOf) => {
    expect(await sixth(options, requestOf)).toMatchObject({ reason: 'locked' });
  });

  test.each([
    ['/64s, with ipv6Prefix 64', { ipv6Prefix: 64 }, (n) => ({ ip: `2001:db8:0:${n}::1` })],
    ['mapped IPv4 addresses', {}, (n) => ({ ip: ['::ffff:1.2.3.4', '::ffff:5.6.7.8'][n % 2] })],
    ['FOO and foo, if case-sensitive', { caseSensitive: true }, (n) => ({ resource: ['FOO', 'foo'][n % 2] })],
    [
      'parts that join alike',
      {},
      (n) =>
        [
          { resource: 'a1', ip: '1.2.3.4' },
          { resource: 'a', ip: '11.2.3.4' },
        ][n % 2],
    ],
  ])('%s do not', async (_, options, requestOf) => {
    expect(await sixth(options, requestOf)).toMatchObject({ allowed: true });
  });

  test('an unreadable address is an error event', async () => {
    const world = createWorld();
    await fail(world.lockout(), 3, { ...ALICE, ip: 'nonsense' });
    expect(world.eventsOf('unknown-address')).toMatchObject([{ level: 'error' }]);
  });
});

describe('events', () => {
  test('by default, a lockout is one JSON line at warn', async () => {
    const warn = vi.spyOn(console, 'warn').mockImplementation(() => {});
    vi.spyOn(console, 'info').mockImplementation(() => {});
    onTestFinished(() => vi.restoreAllMocks());
    await fail(createWorld().lockout({ onEvent: undefined }), 20);
    expect(warn.mock.calls.map(([line]) => JSON.parse(line))).toMatchObject([
      { type: 'locked', limiter: 'login', rule: 'pair', retryAfterSeconds: 300 },
    ]);
  });

  test.each([
    ['throws', () => JSON.parse('')],
    ['rejects', async () => JSON.parse('')],
  ])('an onEvent that %s changes no answer, and is reported once', async (_, onEvent) => {
    const warn = vi.spyOn(console, 'warn').mockImplementation(() => {});
    onTestFinished(() => warn.mockRestore());
    const lockout = createWorld().lockout({ onEvent });
    expect((await attempt(lockout, 'success')).allowed).toBe(true);
    expect(countAllowed(await fail(lockout, 6))).toBe(5);
    expect(warn).toHaveBeenCalledOnce();
  });
});

const pair = (options) => ({ rules: { pair: { by: 'resource+ip', ...options } } });

test.each([
  [pair({ window: 300 }), /^INVALID_POLICY: rules\.pair\.window is 300; give a duration with its unit, such as '5m'/],
  [pair({ maxFailures: 0 }), /maxFailures is 0; give a whole number/],
  [pair({ maxFailures: Number.NaN }), /maxFailures is NaN/],
  [pair({ maxFailure: 3 }), /maxFailure is not known; use one of .*maxFailures/],
  [pair({ lockFor: [] }), /lockFor is \[\]/],
  [pair({ by: 'user' }), /by is 'user'; use one of 'resource\+ip', 'ip', 'resource'/],
  [{ rules: {} }, /rules is empty; give at least one/],
  [{ rules: { device: { by: 'ip' } } }, /choose another/],
  [{ secret: 'hunter2' }, /^INVALID_OPTIONS: secret is 7 characters long; give a random string/],
  [{ secret: ['hunter2', 'hunter3'] }, /^INVALID_OPTIONS: secret is a list; give a random string/],
  [{ waitIfBusy: '1m' }, /waitIfBusy is '1m'; .* at most '30s'/],
  [{ store: undefined }, /store is missing; give dynamoStore/],
  [{ trustDevice: true }, /trustDevice is not known; use one of .*trustDevices/],
  [{ onStoreError: 'open' }, /onStoreError is 'open'/],
])('construction refuses %j', (options, message) => {
  expect(() => createWorld().lockout(options)).toThrow(message);
});
