// The README's commands, as real processes.
import { spawn } from 'node:child_process';
import { scryptSync } from 'node:crypto';
import { once } from 'node:events';
import { createServer, request as httpRequest } from 'node:http';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { DynamoDBClient, PutItemCommand } from '@aws-sdk/client-dynamodb';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { routeTable } from '../../src/app/api/routes.js';
import { toSettings } from '../../src/app/api/settings.js';
import { findLocalRun } from '../../src/app/local/local-run.js';
import { listen } from '../../src/app/local/loopback.js';
import { cli as runCli } from '../support/cli.js';
import { received } from '../support/events.js';
import { expectDocumented, openapi } from '../support/openapi.js';
import { outputOf, run, until } from '../support/processes.js';
import { inParallel, inTurn } from '../support/world.js';

const DEMO = { username: 'demo@example.com', password: 'correct horse battery staple' };
const eventually = (check) => until(check, 250);

async function cli(line, input = '') {
  const { code, stdout, stderr } = await runCli(`${line} --local`, {
    folder: process.cwd(),
    stdin: Readable.from([input]),
  });
  expect([code, stderr]).toEqual([0, '']);
  return stdout;
}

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

function putAccount(username, passwordHash) {
  const { dynamoEndpoint: endpoint, outputs } = findLocalRun(process.cwd());
  const Item = { username: { S: username }, passwordHash: { S: passwordHash } };
  return new DynamoDBClient({ endpoint }).send(new PutItemCommand({ TableName: outputs.AccountsTableName, Item }));
}

/** Its hash is quick to check, for tests that make many guesses. */
function addCheapAccount(username, password) {
  const hash = scryptSync(password, 'salt', 32, { N: 1024 }).toString('base64').replace('=', '');
  return putAccount(username, `$scrypt$ln=10,r=8,p=1$c2FsdA$${hash}`);
}

test('the OpenAPI file has the routes of the route table', () => {
  const documented = Object.entries(openapi.paths).map(([path, methods]) => `${Object.keys(methods)} ${path}`);
  expect(documented).toEqual(
    Object.values(routeTable(toSettings({ mailFrom: 'a@example.com' }))).map(
      (r) => `${r.method.toLowerCase()} ${r.path}`,
    ),
  );
});

test('five wrong passwords over three replicas lock the pair, until the operator unlocks it', async () => {
  const replies = await inTurn(6, () => guess(DEMO.username));
  expect(replies.map(({ status }) => status)).toEqual([401, 401, 401, 401, 401, 429]);
  expect(Number(replies[5].headers.get('Retry-After'))).toBeGreaterThan(280);
  expect((await login(DEMO)).status).toBe(429);
  for (const replica of [1, 2, 3]) await eventually(() => expect(stack.output).toContain(`401  replica ${replica}`));

  // macOS has only 127.0.0.1 until an alias is added.
  if (process.platform === 'linux') expect((await login(DEMO, '127.0.0.2')).status).toBe(200);

  expect(await outputOf('npm', ['run', '-s', 'cli', '--', 'unlock', DEMO.username, '--local'])).toMatch(
    /Cleared:.*locked/s,
  );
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
    await login('x'.repeat(10_500_000)),
    await call('POST', '/unlock', { body: { token: 'forged' } }),
    await call('GET', '/internal/whoami'),
    await call('GET', '/internal/whoami', { headers: { 'x-api-key': 'local-billing-key' } }),
  ];
  expect(replies.map(({ status }) => status)).toEqual([200, 400, 403, 401, 413, 400, 403, 200]);
  expect(replies[3].headers.get('WWW-Authenticate')).toBe(replies[3].headers.get('x-amzn-Remapped-WWW-Authenticate'));
  expect(replies.at(-1).body).toEqual({ service: 'billing' });
});

// macOS has only 127.0.0.1 until aliases are added.
const onLinux = test.runIf(process.platform === 'linux');

onLinux('a botnet gets 100 guesses, and the owner gets in on a new device by the mailed link', async () => {
  const username = 'owner@example.com';
  await addCheapAccount(username, 'right');
  const botnet = (count) =>
    inParallel(24, (bot) =>
      inTurn(count, (n) => login({ username, password: `guess ${bot} ${n}` }, `127.0.1.${bot + 1}`)),
    );
  const checked = (await botnet(5)).flat().filter(({ status }) => status === 401);
  // This run's secret is random, so about one run in 900 takes a new guess for a repeat.
  expect(checked.length).toBeOneOf([100, 101]);

  const asOwner = (path, body, headers) => call('POST', path, { body, headers, localAddress: '127.0.2.1' });
  expect((await asOwner('/login', { username, password: 'right' })).status).toBe(429);
  expect((await asOwner('/unlock-link', { username })).status).toBe(202);
  await eventually(() => expect(stack.output).toContain(`${stack.url}/#unlock=`));
  const opened = await asOwner('/unlock', { token: /Mail to owner@example.com.*#unlock=(\S+)/s.exec(stack.output)[1] });
  const [cookie] = opened.headers.get('Set-Cookie').split(';');
  expect((await asOwner('/login', { username, password: 'right' }, { cookie })).status).toBe(200);
  expect(new Set((await botnet(1)).flat().map(({ status }) => status))).toEqual(new Set([429]));
});

onLinux(
  'from one failed line, an operator lists the lock, lifts it, and bans the client until the ban ends',
  async () => {
    await addCheapAccount('target', 'right');
    const attack = () => login({ username: 'target', password: 'wrong' }, '127.0.3.1');
    const start = stack.output.length;
    await inTurn(5, attack);
    const [, key, client] = await eventually(
      () => /INFO login failed key=(\S+) client=(\S+)/.exec(stack.output.slice(start)) ?? expect.fail(),
    );
    expect(await cli('locks')).toContain(key);
    await cli(`unlock --key ${key}`);
    await cli(`ban --client ${client} --for 1m`);
    const probe = () => login({ username: 'target', password: 'right' }, '127.0.3.1');
    await eventually(async () => expect((await probe()).body.reason).toBe('denied'));
    // Banning again moves the end, which spares the test the minute.
    await cli(`ban --client ${client} --for 1s`);
    await eventually(async () => expect((await probe()).status).toBe(200));
  },
);

test("npm run smoke finds this run's table by itself, and calls nothing passed that it could not check", async () => {
  const lines = await outputOf('npm', ['run', '-s', 'smoke', '--', stack.url]);
  expect(lines).toMatch(/^passed +limit.*\npassed +table.*\npassed +unlock.*\nnot needed +ttl.*\nThe lockout works/);
  const open = await listen(createServer((_, response) => response.writeHead(401).end('{"attemptsRemaining":4}')));
  onTestFinished(open.close);
  expect(await run('npm', ['run', '-s', 'smoke', '--', open.url])).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/^FAILED +limit.*do not share one count.*\nnot checked +table/),
  });
});

test('a replica killed in the middle of an attempt loses no count, and comes back', async () => {
  await inTurn(2, () => guess('victim'));
  // A hash that takes minutes to check keeps the attempt in flight.
  await putAccount('victim', `$scrypt$ln=15,r=8,p=9000$c2FsdA$${'A'.repeat(43)}`);
  const inFlight = guess('victim');
  await eventually(async () => expect(await cli('status victim')).toMatch(/pair .* 3\/5/));
  for (const pid of stack.pids) process.kill(pid, 'SIGKILL');
  expect((await inFlight).status).toBe(503);
  await eventually(() => expect(stack.output.match(/is back as pid/g)).toHaveLength(3));

  await putAccount('victim', `$scrypt$ln=4,r=8,p=1$c2FsdA$${'A'.repeat(43)}`);
  const later = await inTurn(3, () => guess('victim'));
  expect(later.map(({ status }) => status)).toEqual([401, 401, 429]);
  expect(later[2].body.retryAfterSeconds).toBeLessThanOrEqual(300);
});

test('a rotation keeps a session and a lock, and a revocation only the lock', async () => {
  const headers = { Authorization: `Bearer ${(await login(DEMO)).body.token}` };
  await inTurn(5, () => guess('locked-through-rotation'));
  const statuses = async () =>
    [await call('GET', '/me', { headers }), await guess('locked-through-rotation')].map(({ status }) => status);
  // New replicas fetch the secret at once, where warm ones would take five minutes.
  async function restartReplicas() {
    const restarted = () => stack.output.match(/(?<=is back as pid )\d+/g) ?? [];
    const { length } = restarted();
    for (const pid of length ? restarted().slice(-3) : stack.pids) process.kill(Number(pid), 'SIGKILL');
    await eventually(() => expect(restarted()).toHaveLength(length + 3));
  }
  await cli('secret rotate');
  expect(await statuses()).toEqual([200, 429]);
  await restartReplicas();
  expect(await statuses()).toEqual([200, 429]);
  await cli('secret rotate --revoke');
  await restartReplicas();
  expect(await statuses()).toEqual([401, 429]);
});

test('a policy change takes effect on every replica with no restart', async () => {
  await cli('policy set login.pair.maxFailures 2');
  let round = 0;
  await until(async () => {
    const replies = await inParallel(3, (index) => guess(`new-${round}-${index}`));
    round += 1;
    expect(replies.map(({ body }) => body.attemptsRemaining)).toEqual([1, 1, 1]);
  }, 2000);
});

test('a busy port is explained', async () => {
  expect(await run('npm', ['start', '--', '--port', new URL(stack.url).port])).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/Port \d+ is already in use; .*npm start -- --port/),
  });
});

test.each([
  ['Ctrl-C', () => stack, (started) => started.pressCtrlC()],
  ['ending npm alone', npmStart, (started) => started.npm.kill()],
])('%s leaves no process behind', async (_, start, stop) => {
  const started = await start();
  started.pids.push(...(started.output.match(/(?<=is back as pid )\d+/g) ?? []).map(Number));
  onTestFinished(started.pressCtrlC);
  stop(started);
  await started.closed;
  await eventually(() => expect(started.pids.filter(isAlive)).toEqual([]));
  await expect(fetch(started.url)).rejects.toThrow();
});
