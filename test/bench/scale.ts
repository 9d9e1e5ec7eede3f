import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { applyChange, createLockout, createRateLimiter, livePolicy, memoryStore } from 'lambda-limiter';
import { parseRoute, Router } from '../../src/http/routes.js';
import { attempt, inTurn, SECRET, times } from '../support/world.js';
import { median } from './engine.js';

function heapMiB() {
  globalThis.gc();
  return process.memoryUsage().heapUsed / 2 ** 20;
}

/** The store answers at once and keeps nothing, so all the time and memory are the limiter's own. */
async function guessAt(keys) {
  const store = { write: async (_, change) => ({ applied: true, item: applyChange({}, change) }) };
  const before = heapMiB();
  const lockout = createLockout({ name: 'login', store, secret: SECRET, onEvent() {} });
  const guess = (index) => attempt(lockout, 'failure', { resource: `user${index}`, ip: '203.0.113.7' });
  const startedAt = performance.now();
  for (let index = 0; index < keys; index++) await guess(index);
  const microseconds = ((performance.now() - startedAt) * 1000) / keys;
  const heap = heapMiB() - before;
  // Keeps the limiter alive until its heap has been weighed.
  await guess(0);
  return { microseconds, heap };
}

const addressOf = (n) => `10.${n >> 16}.${(n >> 8) & 255}.${n & 255}`;

async function decideWith(rangeCount) {
  const store = memoryStore();
  const deny = times(rangeCount, (n) => `${addressOf(n << 8)}/${24 + (n % 9)}`);
  await store.write(
    { partition: 'policy', sort: 'v1' },
    { kind: 'publish', policy: JSON.stringify({ deny }), version: 1 },
  );
  const limiter = createRateLimiter({
    name: 'api',
    store,
    secret: SECRET,
    limit: 1e9,
    window: '1m',
    policy: livePolicy(),
    onEvent() {},
  });
  const take = () => limiter.take({ ip: '203.0.113.7' });
  await take();
  const startedAt = performance.now();
  await inTurn(5000, take);
  return (performance.now() - startedAt) / 5;
}

function matchAmong(routeCount, pathBytes) {
  const router = new Router();
  for (let n = 0; n < routeCount; n++) router.add(parseRoute(`GET /area${n}/{id}/{rest+}`));
  const path = '/area7/'.padEnd(pathBytes, 'a/');
  const startedAt = performance.now();
  for (let n = 0; n < 50; n++) router.match('GET', [path]);
  return (performance.now() - startedAt) / 50;
}

/** The built CLI, on a made-up history with a few busy names and addresses and a long tail. */
function replay(rows) {
  const folder = mkdtempSync(join(tmpdir(), 'lambda-limiter-bench-'));
  const skewed = (n, size) => Math.floor((((n * 2_654_435_761) % 2 ** 32) / 2 ** 32) ** 3 * size);
  const line = (n) =>
    `${new Date(1.7e12 + n * 1000).toISOString()},user${skewed(n, 1e5)},${addressOf(skewed(n * 7 + 1, 5e4))},${n % 5 < 3 ? 'failure' : 'success'}`;
  writeFileSync(join(folder, 'history.csv'), `time,username,ip,outcome\n${times(rows, line).join('\n')}`);
  const peak = 'data:text/javascript,process.on("exit",()=>console.log(process.resourceUsage().maxRSS))';
  const args = [
    '--import',
    peak,
    'dist/bin/cli.js',
    'replay',
    join(folder, 'history.csv'),
    '--policy',
    'docs/examples/tighter-policy.yaml',
  ];
  const startedAt = performance.now();
  const kilobytes = execFileSync(process.execPath, args, { encoding: 'utf8' }).trim().split('\n').at(-1);
  const seconds = (performance.now() - startedAt) / 1000;
  rmSync(folder, { recursive: true });
  return { seconds, megabytes: Math.round(kilobytes / 1000) };
}

export async function compareScales() {
  await guessAt(5000);
  const runs = [await guessAt(300_000), await guessAt(30_000)];
  const withRanges = await inTurn(5, async () => [await decideWith(10_000), await decideWith(10)]);
  const matches = times(5, () => [matchAmong(1000, 8000), matchAmong(10, 8000), matchAmong(1000, 800)]);
  const matchTimes = (...sides) => sides.map((side) => median(matches.map((run) => run[side])));
  const replays = [replay(2e5), replay(2e4)];
  return [
    { label: '300,000 keys against 30,000: µs for a decision', values: runs.map(({ microseconds }) => microseconds) },
    { label: 'The same: MiB of heap kept', values: runs.map(({ heap }) => heap) },
    {
      label: '10,000 denied ranges against 10: µs for a decision',
      values: [0, 1].map((side) => median(withRanges.map((run) => run[side]))),
    },
    { label: '1,000 routes against 10: ms to match a path of 8 kB', values: matchTimes(0, 1) },
    { label: 'A path of 8 kB against 800 bytes: ms to match among 1,000 routes', values: matchTimes(0, 2) },
    {
      label: 'A replay of 200,000 rows against 20,000, under two policies: s',
      values: replays.map(({ seconds }) => seconds),
    },
    { label: 'The same: MB at the peak', values: replays.map(({ megabytes }) => megabytes) },
  ];
}
