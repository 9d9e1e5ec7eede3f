// A seeded quarter of an hour for a lockout: floods, typos, sign-ins, unlocks and a change of policy.
import assert from 'node:assert/strict';
import { createLockout, livePolicy } from '../../src/index.js';
import { POLICY_KEY } from '../../src/policy/document.js';
import { inParallel, SECRET } from '../support/world.js';
import { ticketsLeftBy } from './audit.js';
import { createFleet, exceeds, setWeather, signIn } from './fleet.js';

const END_MS = 900_000;

/** How long an instance may go on refusing from what it last heard. */
const STALE_MS = 2000;

export async function lockoutStory(time, weather) {
  const [most, windowMs, lockMs] = [time.between(2, 5), time.between(60, 300) * 1000, time.between(60, 300) * 1000];
  const skewMs = time.pick(0, 200, 1000);
  const rules = {
    pair: { by: 'resource+ip', maxFailures: most, window: `${windowMs}ms`, lockFor: `${lockMs}ms` },
    address: { by: 'ip', maxFailures: 1000, window: '1m' },
    account: { by: 'resource', maxFailures: 3 },
  };
  const make = (options) => createLockout({ name: 'login', rules, policy: livePolicy(), ...options });
  const fleet = createFleet(time, make, { serviceMs: time.pick(1, 5), skewMs, retiring: time.pick(0, 0.3) });
  const { answers, appliesAll } = setWeather(time, fleet, weather);

  const log = { victim: [], clumsy: [], owner: [], patient: [] };
  async function attempt(resource, outcome) {
    const ip = `192.0.2.${Object.keys(log).indexOf(resource)}`;
    const request = await fleet.serve(signIn(outcome, { resource, ip }));
    log[resource].push(request);
    return request;
  }
  async function repeat(pauseMs, act) {
    while (time.nowMs < END_MS) await time.sleep(pauseMs()).then(act);
  }

  const unlocksMs = [];
  const operator = make({ store: fleet.table, secret: SECRET, now: () => fleet.nowMs() + skewMs, onEvent() {} });
  const raisedAtMs = time.between(0, 2 * END_MS);
  const mostAt = (ms) => most + Number(ms >= raisedAtMs);
  const policy = JSON.stringify({ login: { pair: { maxFailures: most + 1 } } });
  time.sleep(raisedAtMs).then(() => fleet.table.write(POLICY_KEY, { kind: 'publish', policy, version: 1 }));

  await Promise.all([
    repeat(
      () => time.between(1000, 60_000),
      () => inParallel(time.pick(1, 1, 3, 8, 40), () => attempt('victim', 'failure')),
    ),
    repeat(
      () => time.between(500, 40_000),
      () => attempt('clumsy', time.pick('failure', 'failure', 'failure', 'success', 'ignored')),
    ),
    repeat(
      () => time.between(500, 60_000),
      () => inParallel(time.between(1, 7), () => attempt('owner', 'success')),
    ),
    repeat(
      () => (log.patient.at(-1)?.retryAfterSeconds ?? 1) * 1000 + skewMs,
      () => attempt('patient', 'failure'),
    ),
    repeat(
      () => time.between(60_000, 600_000),
      () => operator.unlock({ resource: 'victim' }).then(() => unlocksMs.push(time.nowMs)),
    ),
  ]);

  if (answers) assert.deepEqual(fleet.eventsOf('degraded'), [], 'a store that answers caused a fallback');

  await fleet.drain();
  if (appliesAll) {
    const blameless = Object.values(log)
      .flat()
      .filter(({ allowed, outcome }) => !allowed || outcome !== 'failure');
    assert.deepEqual(ticketsLeftBy(fleet, blameless), [], 'a refused attempt or a right password left a failure');
    assert(!log.owner.some(({ reason }) => reason === 'locked'), 'right passwords caused a lock');
  }

  // No more guesses than the limit from the store, and no more than that again from each instance's memory.
  // A lock that an instance hears of from the store pays for that instance's earlier guesses, so it starts anew.
  const spanMs = Math.min(windowMs, lockMs) - skewMs;
  const locksHeard = log.victim.filter(({ reason, degraded }) => reason === 'locked' && !degraded);
  const sourceOf = ({ degraded, instance, startMs }) =>
    degraded
      ? (locksHeard.findLast((heard) => heard.instance === instance && heard.startMs < startMs) ?? instance)
      : 'the store';
  for (const [index, fromMs] of [0, ...unlocksMs].entries()) {
    const untilMs = unlocksMs[index] ?? Number.POSITIVE_INFINITY;
    const checked = log.victim.filter(
      ({ allowed, startMs, endMs }) => allowed && startMs > fromMs + skewMs && endMs < untilMs,
    );
    for (const source of new Set(checked.map(sourceOf))) {
      const guesses = checked.filter((request) => sourceOf(request) === source);
      const before = guesses.filter(({ endMs }) => endMs < raisedAtMs);
      assert(!exceeds(before, most, spanMs) && !exceeds(guesses, most + 1, spanMs), 'too many guesses were checked');
    }
  }

  // No lock without enough failures behind it, and none again after an unlock.
  for (const [resource, requests] of Object.entries(log)) {
    for (const refused of requests.filter(({ reason }) => reason === 'locked')) {
      const hasHeard = (ms) => resource === 'victim' && !refused.degraded && ms < refused.startMs - STALE_MS;
      const sinceMs = Math.max(unlocksMs.findLast(hasHeard) ?? 0, refused.startMs - windowMs - lockMs - 10_000);
      // A request that met a fault may have left its ticket behind. An instance that decides from memory cannot
      // know how the attempts ended that it last saw in flight.
      const failed = (other) => other.metFault || (other.allowed && (other.outcome === 'failure' || refused.degraded));
      // A request that a wider rule refuses holds a place in the pair's counter until it ends.
      const counts = (other) => failed(other) || (other.rule === 'address' && other.endMs >= refused.startMs);
      const behind = requests.filter((other) => other.startMs <= refused.endMs && other.endMs > sinceMs - 3000);
      const count = behind.filter((other) => other !== refused && counts(other)).length;
      assert(count >= most, `${resource} was locked at ${refused.startMs} ms with ${count} failures`);
    }
  }

  if (weather === 'calm') {
    assert(
      // For a few seconds after the policy changes, the instances disagree on the threshold.
      log.patient.every(({ allowed, startMs }) => allowed || (startMs > raisedAtMs && startMs < raisedAtMs + 6000)),
      'a client that waited as told was refused',
    );
    assert(
      log.victim.some(({ reason }) => reason === 'locked'),
      'the attacker was never locked',
    );
    const firstLock = log.patient.findIndex(({ retryAfterSeconds }) => retryAfterSeconds);
    assert(firstLock + 1 <= mostAt(log.patient[firstLock].endMs), 'the lock came late');
  }
}
