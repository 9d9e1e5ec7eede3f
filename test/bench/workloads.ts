import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { inParallel, inTurn, times } from '../support/world.js';
import { ours, peer, peerUntilWindowEnds } from './contenders.js';
import { median } from './engine.js';

const ROUNDS = 7;

/** Each takes the instance for its nth request, and a key that no earlier round used. */
const typos = (at, key) => inTurn(60, (n) => at(n).signIn(`${key}-${Math.floor(n / 3)}`, n % 3 === 2));
const burst = (at, key) => inTurn(200, (n) => at(n).signIn(key, false));
const calls = (at, key) => inTurn(80, (n) => at(n).call(key));
const parallel = (at, key) => inParallel(200, (n) => at(n).signIn(key, false));

const passed = ({ result }) => result.filter(Boolean).length;

export async function compareWorkloads({ endpoint, measure }) {
  const fleetOf = (contender, now) => times(8, () => contender(endpoint, now));
  const runOn = (fleet, work) => measure(() => work((n) => fleet[n % 8], randomUUID()));

  /** Medians of rounds that alternate between the two, after one round to warm up. */
  async function race(work, mustPass, rival = peer) {
    const fleets = [fleetOf(ours), fleetOf(rival)];
    const rounds = (await inTurn(ROUNDS + 1, () => inTurn(2, (side) => runOn(fleets[side], work)))).slice(1);
    for (const run of rounds.flat()) assert.equal(passed(run), mustPass);
    const of = (read) => [0, 1].map((side) => median(rounds.map((round) => read(round[side]))));
    return {
      requests: of((run) => run.requests),
      ms: of((run) => run.ms),
      cpuMs: of((run) => run.cpuMs),
      passed: of(passed),
    };
  }

  // Our clock is moved on, to spare the wait. The peer's count is the same at any pace within its block.
  function slowAttack(contender) {
    let nowMs = Date.now();
    const guessAfterASecond = (at, key, n) => {
      nowMs += 1000;
      return at(n).signIn(key, false);
    };
    return runOn(
      fleetOf(contender, () => nowMs),
      (at, key) => inTurn(300, (n) => guessAfterASecond(at, key, n)),
    );
  }

  // Both follow one moved clock: a call opens the window, 100 come just before it ends, and 100 just after.
  async function mostInAMinute(contender) {
    const realNow = Date.now;
    let nowMs = Math.ceil(realNow() / 60_000) * 60_000;
    Date.now = () => nowMs;
    const fleet = fleetOf(contender, () => nowMs);
    const key = randomUUID();
    const admitted = [];
    for (const [pauseMs, count] of [
      [0, 1],
      [59_000, 100],
      [2000, 100],
      [30_000, 100],
      [27_000, 100],
    ]) {
      nowMs += pauseMs;
      for (const isAdmitted of await inTurn(count, (n) => fleet[n % 8].call(key))) if (isAdmitted) admitted.push(nowMs);
    }
    Date.now = realNow;
    return Math.max(
      ...admitted.map((startMs) => admitted.filter((ms) => ms >= startMs && ms < startMs + 60_000).length),
    );
  }

  const [a, b, c] = [await race(typos, 60), await race(burst, 5), await race(calls, 80)];
  const atOnce = await race(parallel, 5);
  const slow = await inTurn(2, async (side) => (await slowAttack([ours, peer][side])).requests);
  return [
    { label: 'Two typos, then a sign-in, for 20 users: requests', values: a.requests, target: 0.67 },
    { label: 'A burst of 200 guesses at one account: requests', values: b.requests, target: 0.55 },
    { label: '80 API calls under the limit: requests', values: c.requests, target: 0.55 },
    { label: 'Two typos, then a sign-in: ms', values: a.ms, target: 1 },
    { label: 'The burst: ms', values: b.ms, target: 1 },
    { label: 'The API calls: ms', values: c.ms, target: 1 },
    { label: 'CPU for one API call, SDK included: ms', values: c.cpuMs.map((ms) => ms / 80) },
    { label: '200 guesses in parallel: reach the check', values: atOnce.passed },
    { label: '200 guesses in parallel: requests', values: atOnce.requests },
    {
      label: 'The burst, if the peer blocks only until its window ends: requests',
      values: (await race(burst, 5, peerUntilWindowEnds)).requests,
    },
    {
      label: 'A limit of 100 a minute: the most admitted in any 60 s',
      values: await inTurn(2, (side) => mostInAMinute([ours, peer][side])),
    },
    { label: 'A guess a second for five minutes: requests', values: slow },
  ];
}

/** Requests for one call, over 8 instances. The peer has neither feature. */
export async function costsOfMetering({ endpoint, measure }) {
  const fleet = times(8, () => ours(endpoint));
  async function row(label, call) {
    const key = randomUUID();
    const { requests, reads } = await measure(() => inTurn(80, (n) => call(fleet[n % 8], key)));
    return [label, (requests - reads) / 80, reads / 80];
  }
  return [
    await row('A take, settled at its estimate', (one, key) => one.meter(key, 100)),
    await row('A take, settled above its estimate', (one, key) => one.meter(key, 150)),
    await row('A take, settled below its estimate', (one, key) => one.meter(key, 50)),
    await row('A slot, taken and released', (one, key) => one.hold(key)),
  ];
}
