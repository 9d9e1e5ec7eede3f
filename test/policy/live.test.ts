import { describe, expect, test } from 'vitest';
import { livePolicy } from '../../src/index.js';
import { POLICY_KEY } from '../../src/policy/document.js';
import { useDynamo } from '../support/dynamo.js';
import { ALICE, attempt, countAllowed, createWorld, fail, inParallel, inTurn } from '../support/world.js';

const dynamo = useDynamo();
const BOB = { ...ALICE, resource: 'bob' };

function setUp(rules) {
  const world = createWorld(dynamo.store);
  const policy = livePolicy();
  let version = 0;
  return {
    world,
    lockout: world.lockout({ policy, rules }),
    limiter: world.limiter({ policy, limit: 3 }),
    async publish(document) {
      const json = typeof document === 'string' ? document : JSON.stringify(document);
      await world.store().write(POLICY_KEY, { kind: 'publish', policy: json, version: ++version });
      world.pass(5);
    },
  };
}
const policyReads = () => dynamo.proxy.calls.filter(({ action, input }) => action + input.Key.pk.S === 'GetItempolicy');

test('is opt-in', async () => {
  const { world, publish } = setUp();
  await publish({ login: { pair: { maxFailures: 1 } } });
  expect(countAllowed(await fail(world.lockout(), 6))).toBe(5);
  expect(policyReads()).toEqual([]);
});

test('reaches a warm instance within 5 s, at one read for all its limiters', async () => {
  const { world, lockout, limiter, publish } = setUp();
  await inParallel(10, () => Promise.all([attempt(lockout, 'ignored'), limiter.take('other')]));
  expect(policyReads()).toHaveLength(1);
  await publish({ login: { pair: { maxFailures: 2 } }, api: { limit: 1 } });
  expect(countAllowed(await fail(lockout, 6))).toBe(2);
  expect(countAllowed(await inTurn(3, () => limiter.take('k')))).toBe(1);
  expect(policyReads()).toHaveLength(2);
  expect(world.eventsOf('policy-changed')).toMatchObject([{ version: 1 }]);
});

describe('locks already running', () => {
  test('keep their end when thresholds change, and stop refusing in shadow mode', async () => {
    const { lockout, publish } = setUp();
    await fail(lockout, 5);
    await publish({ login: { pair: { maxFailures: 50, lockFor: '1s' } } });
    expect(await lockout.begin(ALICE)).toMatchObject({ reason: 'locked', retryAfterSeconds: 295 });
    await publish({ login: { pair: { mode: 'shadow' } } });
    expect((await lockout.begin(ALICE)).allowed).toBe(true);
  });

  test('a lowered threshold applies to failures already counted', async () => {
    const { world, lockout, publish } = setUp();
    await fail(lockout, 3);
    await publish({ login: { pair: { maxFailures: 2 } } });
    expect((await lockout.begin(ALICE)).allowed).toBe(false);
    world.pass(30);
    expect(await lockout.begin(ALICE)).toMatchObject({ reason: 'locked', retryAfterSeconds: 265 });
  });
});

test('a candidate rule starts in shadow mode, beside the enforced one', async () => {
  const { world, lockout, publish } = setUp();
  await publish({ login: { strict: { by: 'resource+ip', maxFailures: 3 } } });
  expect((await fail(lockout, 5)).map((result) => result.attemptsRemaining)).toEqual([4, 3, 2, 1, 0]);
  expect(world.eventsOf('would-refuse')).toMatchObject([{ rule: 'strict' }, { rule: 'strict' }]);
});

test('the deny list refuses everything, and the allow list lifts only limits by address', async () => {
  const { lockout, limiter, publish } = setUp({ pair: { by: 'resource+ip' }, address: { by: 'ip', maxFailures: 2 } });
  await publish({ allow: ['203.0.113.0/24'], deny: ['2001:db8::/32'] });
  expect((await lockout.begin({ ...ALICE, ip: '2001:db8::1' })).reason).toBe('denied');
  expect((await limiter.take('k', { ip: '2001:db8::1' })).reason).toBe('denied');
  expect(countAllowed(await fail(lockout, 9))).toBe(5);
  expect(countAllowed(await inTurn(9, () => limiter.take({ ip: ALICE.ip })))).toBe(9);
  expect(countAllowed(await inTurn(9, () => limiter.take('k', { ip: ALICE.ip })))).toBe(3);
});

test('an override for a rule that is gone leaves the rest in force, and is reported until it is mended', async () => {
  const { world, lockout, publish } = setUp();
  await publish({ login: { gone: { maxFailures: 9 }, pair: { maxFailures: 2 } }, deny: ['192.0.2.0/24'] });
  expect(countAllowed(await fail(lockout, 6))).toBe(2);
  world.pass(31);
  expect((await lockout.begin({ ...ALICE, ip: '192.0.2.1' })).reason).toBe('denied');
  expect(world.eventsOf('policy-failed')).toHaveLength(2);
  await publish({ login: { gone: { maxFailures: 9 } } });
  expect(countAllowed(await fail(lockout, 6, { ...ALICE, resource: 'carol' }))).toBe(5);
  await publish({});
  await lockout.begin(BOB);
  world.pass(31);
  await lockout.begin(BOB);
  expect(world.eventsOf('policy-failed')).toHaveLength(2);
});

test.each([
  ['not JSON', '{'],
  ['a bad value', { login: { pair: { maxFailures: 'many' } } }],
  ['an unknown rule', { login: { pair: { maxFailures: 2 }, pear: { maxFailures: 9 } } }],
  ['a change of scope', { login: { pair: { by: 'ip', maxFailures: 9 } } }],
  ['a bad range', { deny: ['203.0.113.7/99'] }],
  ['unreachable', {}],
])('a policy that is %s keeps the last good one, with an event', async (kind, document) => {
  const { world, lockout, publish } = setUp();
  await publish({ login: { pair: { maxFailures: 2 } } });
  await attempt(lockout, 'success', BOB);
  await publish(document);
  if (kind === 'unreachable') dynamo.proxy.fault = ({ input }) => input.Key.pk.S === 'policy' && 'accessDenied';
  expect(countAllowed(await fail(lockout, 6))).toBe(2);
  expect(world.eventsOf('policy-failed')).toMatchObject([{ level: 'error' }]);
  expect(JSON.stringify(world.events)).not.toContain('203.0.113');
});
