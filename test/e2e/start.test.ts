// The README's commands, as real processes.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer, request as httpRequest } from 'node:http';
import { text } from 'node:stream/consumers';
import { DynamoDBClient, PutItemCommand } from '@aws-sdk/client-dynamodb';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { routeTable } from '../../src/app/api/routes.js';
import { toSettings } from '../../src/app/api/settings.js';
import { findLocalRun } from '../../src/app/local/local-run.js';
import { listen } from '../../src/app/local/loopback.js';
import { received } from '../support/events.js';
import { expectDocumented, openapi } from '../support/openapi.js';
import { outputOf, run } from '../support/processes.js';
import { inParallel, inTurn } from '../support/world.js';

const DEMO = { username: 'demo@example.com', password: 'correct horse battery staple' };
const eventually = (check) => vi.waitFor(check, { timeout: 90_000, interval: 250 });
const cli = (line, input) => outputOf('npm', ['run', '-s', 'cli', '--', ...line.split(' '), '--local'], { input });

function isAlive(pid) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

async function npmStart() {
  // A process group of its own, as a terminal gives it.
  const npm = spawn('npm', ['start', '--', '--port', '0'], { detached: true });
  const started = { npm, output: '', closed: once(npm, 'close') };
  for (const stream of [npm.stdout, npm.stderr]) stream.on('data', (chunk) => (started.output += chunk));
  await eventually(() => expect(started.output).toContain('Ctrl-C'));
  return Object.assign(started, {
    url: /running at (\S+)/.exec(started.output)[1],
    pids: /pids (.+)/.exec(started.output)[1].split(', ').map(Number),
    pressCtrlC: () => isAlive(-npm.pid) && process.kill(-npm.pid, 'SIGINT') && started.closed,
  });
}

let stack;
beforeAll(async () => {
  stack = await npmStart();
});
afterAll(() => stack.pressCtrlC());

/** Every reply is checked against the OpenAPI file. */
async function call(method, path, { body, headers, localAddress } = {}) {
  const options = { method, localAddress, agent: false, headers: { 'Content-Type': 'application/json', ...headers } };
  const [response] = await once(httpRequest(stack.url + path, options).end(JSON.stringify(body)), 'response');
  const reply = received({ statusCode: response.statusCode, headers: response.headers, body: await text(response) });
  expectDocumented(method, path, reply);
  return reply;
}
const login = (body, localAddress) => call('POST', '/login', { body, localAddress });
const guess = (username) => login({ username, password: 'wrong' });

test('the OpenAPI file has the routes of the route table', () => {
  const documented = Object.entries(openapi.paths).map(([path, methods]) => `${Object.keys(methods)} ${path}`);
  expect(documented).toEqual(Object.values(routeTable(toSettings())).map((r) => `${r.method.toLowerCase()} ${r.path}`));
});

test('five wrong passwords over three replicas lock the pair, until the operator unlocks it', async () => {
  const replies = await inTurn(6, () => guess(DEMO.username));
  expect(replies.map(({ status }) => status)).toEqual([401, 401, 401, 401, 401, 429]);
  expect(Number(replies[5].headers.get('Retry-After'))).toBeGreaterThan(280);
  expect((await login(DEMO)).status).toBe(429);
  for (const replica of [1, 2, 3]) await eventually(() => expect(stack.output).toContain(`401  replica ${replica}`));

  // macOS has only 127.0.0.1 until an alias is added.
  if (process.platform === 'linux') expect((await login(DEMO, '127.0.0.2')).status).toBe(200);

  expect(await cli(`unlock ${DEMO.username}`)).toMatch(/Cleared:.*locked/s);
  const signedIn = await eventually(async () => {
    const reply = await login(DEMO);
    expect(reply.status).toBe(200);
    return reply;
  });
  const me = await call('GET', '/me', { headers: { Authorization: `Bearer ${signedIn.body.token}` } });
  expect(me.body).toEqual({ username: DEMO.username });
});

test('the other replies are as documented', async () => {
  await cli('user add gone@example.com', 'secret\n');
  await cli('user disable gone@example.com');
  const replies = [
    await call('GET', '/'),
    await login(null),
    await login({ username: 'gone@example.com', password: 'secret' }),
    await call('GET', '/me'),
    await call('GET', '/internal/whoami'),
    await call('GET', '/internal/whoami', { headers: { 'x-api-key': 'local-billing-key' } }),
  ];
  expect(replies.map(({ status }) => status)).toEqual([200, 400, 403, 401, 403, 200]);
  expect(replies.at(-1).body).toEqual({ service: 'billing' });
});

test('npm run smoke passes here, and fails where nothing locks', async () => {
  expect(await outputOf('npm', ['run', '-s', 'smoke', '--', stack.url])).toMatch(/(401.*\n){5}429, Retry-After: \d+/);
  const open = await listen(createServer((_, response) => response.writeHead(401).end('{"attemptsRemaining":4}')));
  onTestFinished(open.close);
  expect(await run('npm', ['run', '-s', 'smoke', '--', open.url])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('do not share one count'),
  });
});

test('a replica killed in the middle of an attempt loses no count, and comes back', async () => {
  await inTurn(2, () => guess('victim'));
  // A hash that takes minutes to check keeps the attempt in flight.
  const passwordHash = `$scrypt$ln=15,r=8,p=9000$c2FsdA$${'A'.repeat(43)}`;
  const Item = { username: { S: 'victim' }, passwordHash: { S: passwordHash } };
  const { dynamoEndpoint: endpoint, outputs } = findLocalRun(process.cwd());
  await new DynamoDBClient({ endpoint }).send(new PutItemCommand({ TableName: outputs.AccountsTableName, Item }));
  const inFlight = guess('victim');
  await eventually(async () => expect(await cli('status victim')).toMatch(/pair .* 3\/5/));
  for (const pid of stack.pids) process.kill(pid, 'SIGKILL');
  expect((await inFlight).status).toBe(503);
  await eventually(() => expect(stack.output.match(/is back as pid/g)).toHaveLength(3));

  await cli('user remove victim');
  const later = await inTurn(3, () => guess('victim'));
  expect(later.map(({ status }) => status)).toEqual([401, 401, 429]);
  expect(later[2].body.retryAfterSeconds).toBeLessThanOrEqual(300);
});

test('a policy change takes effect on every replica with no restart', async () => {
  await cli('policy set login.pair.maxFailures 2');
  let round = 0;
  await vi.waitFor(
    async () => {
      const replies = await inParallel(3, (index) => guess(`new-${round}-${index}`));
      round += 1;
      expect(replies.map(({ body }) => body.attemptsRemaining)).toEqual([1, 1, 1]);
    },
    { timeout: 60_000, interval: 2000 },
  );
});

test('a busy port is explained', async () => {
  expect(await run('npm', ['start', '--', '--port', new URL(stack.url).port])).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/Port \d+ is already in use; .*npm start -- --port/),
  });
});

test.each([
  ['Ctrl-C', (started) => started.pressCtrlC()],
  ['ending npm alone', (started) => started.npm.kill()],
])('%s leaves no process behind', async (_, stop) => {
  const started = await npmStart();
  onTestFinished(started.pressCtrlC);
  stop(started);
  await started.closed;
  await eventually(() => expect(started.pids.filter(isAlive)).toEqual([]));
  await expect(fetch(started.url)).rejects.toThrow();
});
