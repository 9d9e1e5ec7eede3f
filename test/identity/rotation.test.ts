import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { storedSecret } from '../../src/adapters/secrets-manager.js';
import { openLink, sealLink } from '../../src/app/api/links.js';
import { issueSession, verifySession } from '../../src/app/api/sessions.js';
import { parseSecret } from '../../src/identity/secret-text.js';
import { recommendedRules, rotateSecret } from '../../src/index.js';
import { ALICE, attempt, createWorld, fail, inParallel, inTurn, SECRET, times } from '../support/world.js';

const [MINUTE, DAY] = [60, 86_400];

/** A world whose instances fetch `world.secret`. */
function rotatingWorld() {
  const world = Object.assign(createWorld(), { secret: SECRET });
  return Object.assign(world, {
    rotate(options) {
      world.secret = rotateSecret(world.secret, { now: () => world.nowMs, ...options });
    },
    instance: (secret = async () => world.secret) =>
      world.lockout({ secret, rules: recommendedRules(), trustDevices: true, trustAddresses: true }),
  });
}
const trusts = (lockout, device) => lockout.isTrusted({ resource: ALICE.resource, device });

test.each([false, true])(
  'counts, locks, guesses and familiar addresses outlast rotations (revoke: %s)',
  async (revoke) => {
    const world = rotatingWorld();
    const odd = { resource: 'admın', ip: '192.0.2.9' };
    await attempt(world.instance(), 'success');
    await fail(world.instance(), 5, { ...ALICE, ip: '192.0.2.1' });
    await fail(world.instance(), 2, odd);
    await attempt(world.instance(), 'failure', { ...ALICE, guess: 'old' });
    await world.limiter().take('tenant', { cost: 40 });
    const before = await world.instance().inspect({ resource: ALICE.resource });
    times(5, () => world.rotate({ revoke }));

    expect(await world.instance().inspect({ resource: ALICE.resource })).toEqual(before);
    expect((await world.limiter({ secret: world.secret }).peek('tenant')).remaining).toBe(60);
    // A success clears only the failures of its own spelling, which it has to recognise.
    expect((await attempt(world.instance(), 'success', odd)).attemptsRemaining).toBe(5);
    await attempt(world.instance(), 'failure', { ...ALICE, guess: 'old' });
    expect(world.eventsOf('failed').at(-1).repeated).toBe(true);
  },
);

test("in planned rotations, warm and new instances take each other's tokens at every moment", async () => {
  const world = rotatingWorld();
  const warm = times(3, () => world.instance());
  const tokens = [];
  for (let minute = 0; minute < 70; minute++) {
    if ([3, 4, 40].includes(minute)) world.rotate();
    const serving = [warm[minute % 3], world.instance()];
    for (const lockout of serving) tokens.push(await lockout.trust(ALICE));
    for (const lockout of serving) {
      for (const token of [tokens[0], ...tokens.slice(-6)]) expect(await trusts(lockout, token)).toBe(true);
    }
    world.pass(MINUTE);
  }
  expect(await trusts(world.instance(SECRET), tokens.at(-1))).toBe(false);
  expect(world.events.filter(({ level }) => level !== 'debug')).toEqual([]);
});

test('an old secret signs until its successor does, and is worthless once those tokens have run out', async () => {
  const world = rotatingWorld();
  world.rotate();
  const stolen = [SECRET, world.secret];
  world.rotate();
  world.pass(19 * MINUTE);
  const last = await world.instance().trust(ALICE);
  world.pass(30 * DAY - 1);
  expect(await trusts(world.instance(), last)).toBe(true);
  world.pass(MINUTE + 1);
  for (const secret of stolen) {
    expect(world.secret).not.toContain(secret);
    expect(await trusts(world.instance(), await world.instance(secret).trust(ALICE))).toBe(false);
  }
});

test.each([
  ['session', 15, (keys, ms) => issueSession(keys, { username: 'a' }, ms), verifySession],
  ['link', 60, (keys, ms) => sealLink(keys, { device: 'd' }, ms), openLink],
])('a %s outlasts a rotation and not a revocation, and an old key soon makes none', async (_, minutes, make, open) => {
  const at = (minute) => minute * 60_000;
  const [old, rotated, revoked] = [
    SECRET,
    rotateSecret(SECRET, { now: () => 0 }),
    rotateSecret(SECRET, { now: () => 0, revoke: true }),
  ].map(parseSecret);
  const opens = async (signer, madeAt, verifier, openedAt) =>
    (await open(verifier, await make(signer, at(madeAt)), at(openedAt))) !== undefined;
  expect(await opens(rotated, 19, old, 19)).toBe(true);
  expect(await opens(rotated, 19, rotated, 18.9 + minutes)).toBe(true);
  expect(await opens(rotated, 20, rotated, 20)).toBe(true);
  expect(await opens(old, 21 + minutes, rotated, 21 + minutes)).toBe(false);
  expect([await opens(old, 0, revoked, 0), await opens(revoked, 0, revoked, 0)]).toEqual([false, true]);
});

test('with a rotation every day, the text stays under 4 kB', () => {
  const world = rotatingWorld();
  const lengths = times(100, () => world.rotate() ?? world.pass(DAY) ?? world.secret.length);
  expect(Math.max(...lengths)).toBeLessThan(4000);
});

test('an instance that was frozen during a revocation refuses the earlier token at once, in parallel too', async () => {
  const world = rotatingWorld();
  const warm = world.instance();
  const device = await warm.trust(ALICE);
  await fail(warm, 5);
  world.rotate({ revoke: true });
  world.pass(5 * MINUTE - 1);
  expect(await trusts(warm, device)).toBe(true);
  world.pass(1);
  await fail(world.instance(), 5);
  const attempts = await inParallel(3, () => warm.begin({ ...ALICE, device }));
  expect(attempts.map(({ reason }) => reason)).toEqual(['locked', 'locked', 'locked']);
  expect(await trusts(world.instance(), await warm.trust(ALICE))).toBe(true);
});

test('limiters that share a stored secret fetch it once in five minutes between them, and none lags', async () => {
  const world = rotatingWorld();
  const send = vi.fn(async () => ({ SecretString: world.secret }));
  const secret = storedSecret({ secretId: 'mine', client: { send } });
  const [limiter, lockout] = [world.limiter({ secret }), world.instance(secret)];
  await limiter.take('k');
  world.rotate({ revoke: true });
  world.pass(4 * MINUTE);
  const device = await lockout.trust(ALICE);
  world.pass(MINUTE);
  await limiter.take('k');
  expect([await trusts(lockout, device), send.mock.calls.length]).toEqual([false, 2]);
});

describe('a refresh', () => {
  async function warmInstance() {
    vi.useFakeTimers();
    onTestFinished(() => vi.useRealTimers());
    const world = rotatingWorld();
    const fetch = vi.fn(async () => SECRET);
    const limiter = world.limiter({ secret: fetch, window: '1d', limit: 10 });
    await limiter.take('k');
    world.pass(5 * MINUTE);
    return { world, fetch, limiter };
  }

  test.each([
    ['fails', () => Promise.reject(new Error('down')), 'refresh-failed'],
    ['hangs', () => new Promise(() => {}), 'refresh-failed'],
    ['gives a damaged secret', async () => rotateSecret(SECRET).slice(0, -9), 'bad-secret'],
  ])('that %s changes nothing, and delays one decision by less than its deadline', async (_, answer, type) => {
    const { world, fetch, limiter } = await warmInstance();
    fetch.mockImplementation(answer);
    const [first] = await Promise.all([limiter.take('k'), vi.advanceTimersByTimeAsync(499)]);
    world.pass(5 * MINUTE - 1);
    expect([first.remaining, (await limiter.take('k')).remaining, fetch.mock.calls.length]).toEqual([8, 7, 2]);
    expect(world.events.filter(({ level, degraded }) => level !== 'debug' || degraded)).toMatchObject([{ type }]);
    expect(JSON.stringify(world.events)).not.toContain('llkey');
  });

  test('that is answered after a later one is ignored', async () => {
    const { world, fetch, limiter } = await warmInstance();
    let answerLate;
    fetch.mockImplementationOnce(() => new Promise((resolve) => (answerLate = resolve)));
    await Promise.all([limiter.take('k'), vi.advanceTimersByTimeAsync(499)]);
    world.pass(5 * MINUTE);
    await limiter.take('k');
    answerLate('x'.repeat(32));
    await vi.advanceTimersByTimeAsync(1);
    expect((await limiter.take('k')).remaining).toBe(6);
  });

  test('that finds an unrelated secret reports it, and then agrees with new instances', async () => {
    const { world, fetch, limiter } = await warmInstance();
    world.pass(-1);
    await inTurn(10, () => limiter.take('k'));
    fetch.mockResolvedValue('x'.repeat(32));
    world.pass(1);
    expect((await limiter.take('k')).remaining).toBe(9);
    expect((await world.limiter({ secret: 'x'.repeat(32), window: '1d', limit: 10 }).peek('k')).remaining).toBe(9);
    expect(world.eventsOf('bad-secret')).toMatchObject([
      { level: 'error', message: expect.stringMatching(/unrelated/) },
    ]);
  });
});

test('a damaged rotated secret is refused wherever it is cut or changed, and is not quoted', () => {
  const text = rotateSecret(SECRET);
  const damaged = [
    ...times(text.length, (index) => `${text.slice(0, index)}#${text.slice(index + 1)}`),
    ...times(text.length - 32, (cut) => [text.slice(cut + 1), text.slice(0, -cut - 1)]).flat(),
    ...[text.slice(60, -60), text.toUpperCase(), JSON.stringify({ secret: text }), `"${text}"`],
  ];
  for (const secret of damaged.filter(({ length }) => length >= 32)) {
    expect(() => rotateSecret(secret)).toThrow(/^INVALID_OPTIONS: the rotated secret is damaged[a-zJSON ,;.]+$/);
  }
  expect(() => createWorld().lockout({ secret: damaged[0] })).toThrow(/damaged/);
  expect(parseSecret(`${text}\r\n`)).toEqual(parseSecret(text));
  expect(parseSecret(JSON.stringify({ keys: [SECRET] })).rotatedAtMs).toBeUndefined();
});
