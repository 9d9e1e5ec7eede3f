// A seeded hour of credential stuffing under an enforced site rule, beside an office whose people mistype.
import assert from 'node:assert/strict';
import { createLockout, recommendedRules } from '../../src/index.js';
import { addressNumber, countAllowed, inParallel, inTurn, SECRET } from '../support/world.js';
import { createFleet, setWeather, signIn } from './fleet.js';

const [MOST, OFFICE] = [20, '192.0.2.1'];

export async function waveStory(time, weather) {
  const rules = recommendedRules({ site: time.pick('enforce', 'challenge') });
  const options = { rules: { ...rules, site: { ...rules.site, maxFailures: MOST } }, trustAddresses: true };
  const make = (own) => createLockout({ name: 'login', ...options, ...own });
  const fleet = createFleet(time, make, { retiring: 0.2 });
  const { answers } = setWeather(time, fleet, weather);

  /** Returns the answer to the right password. */
  async function worker(index) {
    const request = { resource: `worker${index}`, ip: OFFICE };
    await inTurn(time.between(0, 3), (typo) => fleet.serve(signIn('failure', { ...request, guess: `typo ${typo}` })));
    await time.sleep(time.between(0, 5000));
    return fleet.serve(signIn('success', { ...request, guess: 'right' }));
  }
  const mornings = await inTurn(25, worker);
  await fleet.drain();
  if (weather === 'calm') {
    const auditor = make({ store: fleet.table, secret: SECRET, now: fleet.nowMs, onEvent() {} });
    assert.deepEqual((await auditor.inspect({ ip: OFFICE, site: true })).counters, [], 'typos were not forgiven');
  }

  let stolen = 0;
  const stuff = () =>
    fleet.serve(signIn('failure', { resource: `user${++stolen}`, ip: addressNumber(stolen), guess: 'x' }));
  const [wave, afternoons] = await Promise.all([
    inTurn(20, () => time.sleep(time.between(0, 10_000)).then(() => inParallel(time.pick(1, 5, 15), stuff))),
    inTurn(25, worker),
  ]);

  if (!answers) return;
  assert(countAllowed(wave.flat()) <= MOST, `${countAllowed(wave.flat())} stolen passwords were checked`);
  if (weather !== 'calm') return;
  assert.equal(countAllowed([...mornings, ...afternoons]), 50, 'someone at a familiar address was refused');
  assert(
    fleet.events.some(({ by }) => by === 'site'),
    'the wave was not reported',
  );
}
