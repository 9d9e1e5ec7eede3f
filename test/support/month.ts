// A simulated month of sign-ins and attacks, on the real lockout with a store in memory.
import { recommendedRules } from '../../src/index.js';
import { seededRandom } from '../simulation/time.js';
import { addressNumber, attempt, createWorld, START_MS, times } from './world.js';

export const DAYS = 30;
const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];

const trusting = (modes) => ({ rules: recommendedRules(modes), trustDevices: true, trustAddresses: true });

/** Enforcing the account and site rules is for a deployment that can mail its users a way in. */
export const RULE_SETS = {
  'No trust options': { rules: recommendedRules() },
  Recommended: trusting(),
  Enforced: trusting({ account: 'enforce', site: 'enforce' }),
  Challenge: trusting({ account: 'challenge', site: 'challenge' }),
};

function lockoutsOf(options) {
  const world = createWorld();
  const instances = times(4, () => world.lockout({ ...options, onEvent() {} }));
  let turn = 0;
  return { world, any: () => instances[turn++ % instances.length] };
}

/** Each address guesses once in `gapMs`, and waits as told when it is refused. */
export const ATTACKS = {
  'One address, one account': { addresses: 1, gapMs: 76_000, accountOf: () => 'victim' },
  '100 addresses, one account': { addresses: 100, gapMs: 62 * MINUTE, accountOf: () => 'victim' },
  'One address, any accounts': { addresses: 1, gapMs: 10_000, accountOf: (count) => `user${count}` },
};

/** Returns how many guesses had been checked by the end of each day. */
export async function guessesByDay(options, { addresses, gapMs, accountOf }) {
  const { world, any } = lockoutsOf(options);
  const dueMs = times(addresses, (index) => Math.floor((index * gapMs) / addresses));
  const byDay = times(DAYS, () => 0);
  for (let count = 0; ; count++) {
    const atMs = Math.min(...dueMs);
    if (atMs >= DAYS * DAY) break;
    const index = dueMs.indexOf(atMs);
    world.nowMs = START_MS + atMs;
    const request = { resource: accountOf(count), ip: addressNumber(index), guess: `guess ${count}` };
    const { allowed, retryAfterSeconds = 0 } = await attempt(any(), 'failure', request);
    if (allowed) byDay[Math.floor(atMs / DAY)] += 1;
    dueMs[index] = atMs + Math.max(gapMs, retryAfterSeconds * 1000);
  }
  let total = 0;
  return byDay.map((count) => (total += count));
}

const typosOf = (random) => (random() < 1 / 8 ? 1 + Math.floor(-Math.log(1 - random()) * 1.2) : 0);

/**
 * A third of the users share one address. Each signs in on six days in ten, one time in twenty from a new address
 * and one time in five with no cookie. One sign-in in eight begins with typos. One user in fifty has a phone that
 * tries an old password six times every two hours for ten days, at home or on a changing mobile address.
 */
function plansOf(userCount) {
  const random = seededRandom(1);
  const plans = [];
  for (let user = 0; user < userCount; user++) {
    const resource = `user${user}`;
    const home = user % 3 === 0 ? '192.0.2.1' : addressNumber(user);
    const elsewhere = () => `100.64.${Math.floor(random() * 256)}.${Math.floor(random() * 256)}`;
    for (let day = 0; day < DAYS; day++) {
      if (random() > 0.6) continue;
      const typos = typosOf(random);
      const atMs = day * DAY + 8 * HOUR + Math.floor(random() * 10 * HOUR);
      plans.push({ atMs, resource, ip: random() < 0.05 ? elsewhere() : home, typos, hasCookie: random() < 0.8 });
    }
    if (random() > 0.02) continue;
    const fromMs = Math.floor(random() * 20 * DAY);
    for (let atMs = fromMs; atMs < fromMs + 10 * DAY; atMs += 2 * HOUR) {
      plans.push({ atMs, resource, ip: random() < 0.5 ? home : elsewhere(), isOldPhone: true });
    }
  }
  return plans;
}

/** A mobile carrier's one address has 500 people a day, who are new each day and keep no cookie. */
function carrierPlans() {
  const random = seededRandom(2);
  return times(DAYS * 500, (person) => ({
    atMs: Math.floor((person * DAY) / 500),
    resource: `person${person}`,
    ip: '192.0.2.2',
    typos: typosOf(random),
  }));
}

/** Each guess is at another account, from another address. */
function wavePlans(size, day) {
  return times(size, (index) => ({
    atMs: day * DAY + Math.floor((index * DAY) / size),
    resource: `user${index}`,
    ip: `10.${index >> 16}.${(index >> 8) & 255}.${index & 255}`,
    isStuffing: true,
  }));
}

/** Returns how many right passwords were sent, which rules refused them, and how many stolen ones were checked. */
async function play(options, plans) {
  const { world, any } = lockoutsOf(options);
  const [cookies, familiarPairs] = [new Map(), new Set()];
  const counts = { sent: 0, refusedBy: {}, knownRefusedBySite: 0, stolenChecked: 0 };
  for (const { atMs, resource, ip, typos, hasCookie, isOldPhone, isStuffing } of plans.sort(
    (a, b) => a.atMs - b.atMs,
  )) {
    world.nowMs = START_MS + atMs;
    const request = { resource, ip, device: hasCookie ? cookies.get(resource) : undefined };
    if (isStuffing) {
      if ((await attempt(any(), 'failure', { ...request, guess: 'stolen' })).allowed) counts.stolenChecked += 1;
      continue;
    }
    for (let count = 0; count < (isOldPhone ? 6 : typos); count++) {
      await attempt(any(), 'failure', { ...request, guess: isOldPhone ? 'old' : `typo ${atMs} ${count}` });
    }
    if (isOldPhone) continue;
    const { allowed, device, rule } = await attempt(any(), 'success', { ...request, guess: 'right' });
    if (device) cookies.set(resource, device);
    counts.sent += 1;
    if (allowed) familiarPairs.add(`${resource} ${ip}`);
    else counts.refusedBy[rule] = (counts.refusedBy[rule] ?? 0) + 1;
    if (rule === 'site' && (request.device || familiarPairs.has(`${resource} ${ip}`))) counts.knownRefusedBySite += 1;
  }
  return counts;
}

export const honestSignIns = (options, userCount) => play(options, plansOf(userCount));

export const carrierSignIns = (options) => play(options, carrierPlans());

/** Ten days of honest sign-ins, with a wave on the last. */
export const waveAmong = (options, userCount, size) =>
  play(options, [...plansOf(userCount).filter(({ atMs }) => atMs < 10 * DAY), ...wavePlans(size, 9)]);
