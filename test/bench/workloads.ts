import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { addressNumber, inParallel, inTurn, times } from '../support/world.js';
import { ours, peer } from './contenders.js';
import { median } from './engine.js';

const ROUNDS = 3;

/** Each job gets the instance for its nth request, names and addresses that no earlier round used, and a clock. */
const typos =
  (rules) =>
  ({ at, key, ip }) =>
    inTurn(60, (n) => at(n)[rules](`${key}-${Math.floor(n / 3)}`, ip(Math.floor(n / 3)), n % 3 === 2));
const burst =
  (rules) =>
  ({ at, key, ip }) =>
    inTurn(200, (n) => at(n)[rules](key, ip(0), false));

/** A label, the job, and how many of its requests must pass. */
const JOBS = [
  ['80 API calls', ({ at, key }) => inTurn(80, (n) => at(n).call(key)), 80],
  ['80 API calls, three limits', ({ at, key }) => inTurn(80, (n) => at(n).callUnderThree(key)), 80],
  ['1,000 parallel calls in one process', ({ at, key }) => inParallel(1000, () => at(0).busyCall(key)), 1000],
  ['20 users make two typos and sign in', typos('oneRule'), 60],
  ['The typos, three rules', typos('threeRules'), 60],
  ['200 guesses at one account', burst('oneRule'), 5],
  ['The 200 guesses, three rules', burst('threeRules'), 5],
  ['200 guesses in parallel', ({ at, key, ip }) => inParallel(200, (n) => at(n).oneRule(key, ip(0), false)), 5],
  [
    '100 addresses guess once, three rules',
    ({ at, key, ip }) => inTurn(100, (n) => at(n).threeRules(key, ip(n), false)),
    100,
  ],
  // Our clock is moved on, to spare the wait. The peer's count is the same at any pace within its block.
  [
    'A guess a second for five minutes, three rules',
    ({ at, key, ip, pass }) => inTurn(300, (n) => pass(1000) ?? at(n).threeRules(key, ip(0), false)),
    5,
  ],
];

export async function compareJobs({ endpoint, measure }) {
  let [aheadMs, runs] = [0, 0];
  const fleets = [ours, peer].map((contender) => times(8, () => contender(endpoint, () => Date.now() + aheadMs)));

  async function run(fleet, job, mustPass) {
    const first = 100 * runs++;
    const pass = (ms) => {
      aheadMs += ms;
    };
    const given = { at: (n) => fleet[n % 8], key: randomUUID(), ip: (n) => addressNumber(first + n), pass };
    const measured = await measure(() => job(given));
    assert.equal(measured.result.filter(Boolean).length, mustPass);
    return measured;
  }

  /** Medians of rounds that alternate between the two, after one round to warm up. */
  async function race([label, job, mustPass]) {
    const rounds = (await inTurn(ROUNDS + 1, () => inTurn(2, (side) => run(fleets[side], job, mustPass)))).slice(1);
    const of = (figure) => [0, 1].map((side) => median(rounds.map((round) => round[side][figure])));
    return { label, units: of('units'), trips: of('trips'), cpuMs: of('cpuMs') };
  }
  return inTurn(JOBS.length, (index) => race(JOBS[index]));
}

/** Both follow one moved clock: a call opens the window, 100 come just before it ends, and 100 just after. */
export async function mostInAMinute({ endpoint }, contender) {
  const realNow = Date.now;
  let nowMs = Math.ceil(realNow() / 60_000) * 60_000;
  Date.now = () => nowMs;
  const fleet = times(8, () => contender(endpoint, () => nowMs));
  const key = randomUUID();
  const admitted = [];
  for (const pauseMs of [0, 59_000, 2000, 30_000, 27_000]) {
    nowMs += pauseMs;
    const results = await inTurn(pauseMs === 0 ? 1 : 100, (n) => fleet[n % 8].call(key));
    admitted.push(...results.filter(Boolean).map(() => nowMs));
  }
  Date.now = realNow;
  return Math.max(...admitted.map((startMs) => admitted.filter((ms) => ms >= startMs && ms < startMs + 60_000).length));
}

/** The units of one call, over 8 instances. The peer has neither feature. */
export async function costsOfMetering({ endpoint, measure }) {
  const fleet = times(8, () => ours(endpoint));
  async function row(label, call) {
    const key = randomUUID();
    const { writeUnits, readUnits } = await measure(() => inTurn(80, (n) => call(fleet[n % 8], key)));
    return [label, writeUnits / 80, readUnits / 80];
  }
  return [
    await row('A take, settled at its estimate', (one, key) => one.meter(key, 100)),
    await row('A take, settled above its estimate', (one, key) => one.meter(key, 150)),
    await row('A take, settled below its estimate', (one, key) => one.meter(key, 50)),
    await row('A slot, taken and released', (one, key) => one.hold(key)),
  ];
}
