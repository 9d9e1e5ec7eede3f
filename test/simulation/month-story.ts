// A seeded month under the recommended rules: a botnet that guesses in bursts, and the account's owner.
import assert from 'node:assert/strict';
import { createLockout, recommendedRules } from '../../src/index.js';
import { addressNumber, countAllowed, inParallel } from '../support/world.js';
import { createFleet, setWeather, signIn } from './fleet.js';

const DAY_MS = 86_400_000;

export async function monthStory(time, weather) {
  const mode = time.pick('ration', 'ration', 'enforce', 'challenge');
  const addresses = time.pick(1, 4, 12);
  const options = { rules: recommendedRules({ account: mode }), trustDevices: true, trustAddresses: true };
  const fleet = createFleet(time, (own) => createLockout({ name: 'login', ...options, ...own }), { skewMs: 200 });
  const HOME = { resource: 'owner', ip: '192.0.2.1', guess: 'right' };
  const { device } = await fleet.serve(signIn('success', HOME));
  const { answers } = setWeather(time, fleet, weather);

  const guesses = [];
  const signIns = [];
  async function repeat(longestPauseMs, act) {
    for (;;) {
      await time.sleep(time.between(0, longestPauseMs));
      if (time.nowMs > 29.9 * DAY_MS) return;
      await act();
    }
  }
  async function guess() {
    const request = {
      resource: 'owner',
      ip: addressNumber(time.between(1, addresses)),
      guess: `guess ${guesses.length}`,
    };
    const index = guesses.push(undefined) - 1;
    guesses[index] = await fleet.serve(signIn('failure', request));
  }
  async function ownerSignsIn() {
    const where = time.pick('home', 'device', 'away');
    const away = { ...HOME, ip: addressNumber(1000 + signIns.length) };
    const request = { home: HOME, device: { ...away, device }, away }[where];
    if (time.chance(0.3)) await fleet.serve(signIn('failure', { ...request, guess: 'a habitual typo' }));
    signIns.push({ where, ...(await fleet.serve(signIn('success', request))) });
  }
  await Promise.all([repeat(DAY_MS / 2, () => inParallel(time.pick(1, 5, 15), guess)), repeat(DAY_MS, ownerSignsIn)]);

  if (!answers) return;
  const most = mode === 'ration' ? 100 + 5 * addresses : 100;
  assert(countAllowed(guesses) <= most, `${countAllowed(guesses)} guesses were checked, and not at most ${most}`);
  assert(
    guesses.some(({ reason, rule }) => reason !== 'busy' && rule === 'account'),
    'the account rule never refused',
  );
  const refused = signIns.filter(({ allowed, reason }) => !allowed && reason !== 'busy');
  const unfair = refused.filter(({ where }) => where !== 'away' || mode === 'ration');
  assert.deepEqual(unfair.length, 0, 'the owner was refused for the failures of others');
}
