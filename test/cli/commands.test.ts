import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { BatchWriteCommand } from '@aws-sdk/lib-dynamodb';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { accountsTable, accountsTableDefinition } from '../../src/app/api/accounts.js';
import { checkAgainst } from '../../src/app/api/credentials.js';
import { mailKey } from '../../src/app/api/mail-quota.js';
import { describeLimiters, loginLockout, loginRules, MAIL_QUOTA } from '../../src/app/api/routes.js';
import { toSettings } from '../../src/app/api/settings.js';
import { createTable } from '../../src/app/local/aws.js';
import { announceLocalRun } from '../../src/app/local/local-run.js';
import { startSecretsManager } from '../../src/app/local/secrets-manager.js';
import { livePolicy } from '../../src/index.js';
import { POLICY_KEY } from '../../src/policy/document.js';
import v1 from '../fixtures/format-v1.json' with { type: 'json' };
import { cli } from '../support/cli.js';
import { useDynamo } from '../support/dynamo.js';
import { cheapenScrypt } from '../support/mocks.js';
import { useFolder } from '../support/processes.js';
import {
  ALICE,
  addressNumber,
  attempt,
  createWorld,
  fail,
  inParallel,
  inTurn,
  SECRET,
  times,
} from '../support/world.js';

const dynamo = useDynamo();
const folder = useFolder();
const local = (args, stdin) => cli([...(args.split?.(' ') ?? args), '--local'], { folder, stdin });
const json = async (args) => JSON.parse((await local(`${args} --json`)).stdout);
const storedPolicy = async () => (await dynamo.store().read(POLICY_KEY)).policy;

let secrets;
beforeAll(async () => {
  secrets = await startSecretsManager({ key: SECRET });
  await createTable(dynamo.client, accountsTableDefinition('accounts'));
});
afterAll(() => secrets.close());
beforeEach(() => announce());

const announce = (settings, secretsEndpoint = secrets.url) =>
  announceLocalRun(folder, {
    dynamoEndpoint: dynamo.proxy.url,
    secretsEndpoint,
    outputs: {
      LimiterTableName: dynamo.tableName,
      LimiterSecretArn: 'key',
      AccountsTableName: 'accounts',
      Limiters: JSON.stringify(describeLimiters(toSettings(settings))),
    },
  });

test('status shows the lock and the key in the logs, and unlock says what it cleared and left', async () => {
  const world = createWorld(dynamo.store);
  await fail(world.lockout({ now: Date.now, rules: loginRules(toSettings()) }), 5);
  const { stdout } = await local(`status ${ALICE.resource}`);
  expect(stdout).toMatch(/pair +resource\+ip +enforce +locked +5\/5 +[345]m \d+s/);
  expect(stdout).toContain(world.eventsOf('locked')[0].key);
  expect((await local(`unlock ${ALICE.resource} --ip ${ALICE.ip}`)).stdout).toMatch(/Cleared:.*pair.*Left.*address/s);
  expect((await json(`status ${ALICE.resource}`)).counters).toMatchObject([{ rule: 'account', failures: 5 }]);
});

test('status does not call a rationing rule locked', async () => {
  await fail(createWorld(dynamo.store).lockout({ now: Date.now, rules: { account: { by: 'resource' } } }), 5);
  expect((await local(`status ${ALICE.resource}`)).stdout).toMatch(/account +resource +ration +tripped/);
});

test('status says in plain words why a person is refused, and knows a familiar address', async () => {
  await local('policy set login.account.maxFailures 2');
  const lockout = createWorld(dynamo.store).lockout({
    ...loginLockout(toSettings()),
    now: Date.now,
    policy: livePolicy(),
  });
  const AWAY = { ...ALICE, ip: '192.0.2.9' };
  await attempt(lockout, 'success');
  await fail(lockout, 2, { ...ALICE, ip: '192.0.2.1' });
  await fail(lockout, 5, AWAY);
  const why = async ({ resource, ip }) => (await json(`status ${resource} --ip ${ip}`)).explanation.join('\n');
  expect(await why(AWAY)).toMatch(/Refused for (30d 0h|29d 23h) at this address: the account is under attack/);
  expect(await why(ALICE)).toMatch(/^No rule .* refuses them.\nThey have signed in from this address lately/);
  await local('policy set login.account.mode enforce');
  expect(await why(AWAY)).toMatch(/at any new address: the account has had 2 wrong passwords/);
  expect(await why(AWAY)).not.toMatch(/under attack/);
  expect((await local('policy set login.pair.mode ration')).stderr).toMatch(/only a rule by 'resource'/);
});

describe('on call', () => {
  /** A lockout on the real clock, as the CLI is, with Alice locked at one address and failing at another. */
  async function attacked() {
    const world = Object.assign(createWorld(dynamo.store), { nowMs: Date.now() });
    const lockout = world.lockout({ rules: loginRules(toSettings()), policy: livePolicy() });
    await fail(lockout, 5);
    await fail(lockout, 1, { ...ALICE, ip: '192.0.2.9' });
    const [{ key, client }] = world.eventsOf('failed');
    const reasonAt = async (ip, seconds = 5) => {
      world.pass(seconds);
      return attempt(lockout, 'ignored', { resource: 'bob', ip });
    };
    return { world, key, client, reasonAt };
  }

  test('the hashes of a failed line find the lock, and lift that one pair', async () => {
    const { key, client } = await attacked();
    expect((await json('locks')).locks).toMatchObject([
      { key, client, rule: 'pair', retryAfterSeconds: expect.any(Number) },
    ]);
    expect((await local('locks')).stdout).toMatch(/KEY +CLIENT +RULE.*pair +locked +[345]m \d+s\n1 locked/s);
    expect((await json(`status --client ${client.slice(3)}`)).counters).toMatchObject([
      { rule: 'address', failures: 5 },
    ]);
    expect((await json(`unlock --key ${key} --client ${client}`)).cleared).toMatchObject([
      { rule: 'pair', failures: 5 },
    ]);
    expect((await json(`status --key ${key}`)).counters).toMatchObject([
      { rule: 'account' },
      { rule: 'pair', failures: 1 },
    ]);
    expect(await json('locks')).toMatchObject({ locks: [], complete: true });
  });

  test('locks pages through a large table, with progress, and can stop early', async () => {
    const lock = { tokens: new Set(['0.x']), lockedUntil: Date.now() + 600_000, padding: 'x'.repeat(100_000) };
    const puts = times(25, (index) => ({
      PutRequest: { Item: { pk: `v1#${`${index}`.padStart(22, 'k')}`, sk: 'pair#x', ...lock } },
    }));
    await dynamo.documents.send(new BatchWriteCommand({ RequestItems: { [dynamo.tableName]: puts } }));
    const scans = () => dynamo.proxy.calls.splice(0).filter(({ action }) => action === 'Scan').length;
    const all = await cli('locks --local --json', { folder, isTTY: true });
    expect([JSON.parse(all.stdout).locks.length, scans(), all.stderr]).toEqual([
      25,
      3,
      expect.stringContaining('counters read'),
    ]);
    expect([await json('locks --limit 2'), scans()]).toMatchObject([{ locks: [{}, {}], complete: false }, 1]);
  });

  test('a ban has the true wait, ends by itself, is then dropped, and stores no plain address', async () => {
    const { client, reasonAt } = await attacked();
    expect((await local('ban 198.51.100.77/24 --for 1h')).stdout).toMatch(/^\+ ban 198.51.100.0\/24: until /);
    await local(`ban --client ${client} --for 1m`);
    expect((await reasonAt('198.51.100.5')).retryAfterSeconds).toBeGreaterThan(3590);
    expect(await reasonAt(ALICE.ip)).toMatchObject({ reason: 'denied', rule: 'ban' });
    expect((await local('status --ip 198.51.100.5')).stdout).toMatch(/banned for \d+ s more/);
    expect((await reasonAt(ALICE.ip, 600)).allowed).toBe(true);
    expect(JSON.stringify(await dynamo.items())).not.toContain('198.51');

    vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 61_000 });
    onTestFinished(() => vi.useRealTimers());
    writeFileSync(join(folder, 'same.json'), (await local('policy get --json')).stdout);
    await local('policy apply same.json');
    expect([await storedPolicy(), (await json('policy get')).bans]).toMatchObject([
      expect.not.stringContaining(client),
      [{ target: '198.51.100.0/24' }],
    ]);
    await local('unban 198.51.100.0/24');
    expect((await reasonAt('198.51.100.5')).allowed).toBe(true);
  });

  test("a key's quota is shown and reset", async () => {
    await createWorld(dynamo.store).limiter({ name: 'me', limit: 120, now: Date.now }).take('alice', { cost: 20 });
    expect((await local('quota show alice --limiter me')).stdout).toMatch(/Remaining +100 of 120/);
    await local('quota reset alice --limiter me');
    expect(await json('quota show alice --limiter me --limit 500')).toMatchObject({ remaining: 500 });
  });

  test('shows, caps and frees slots, and sees a period that ends after the calendar month', async () => {
    const limiters = { work: { limit: 3, maxHold: '30s' }, tokens: { limit: 100, window: 'calendar-month' } };
    writeFileSync(join(folder, 'own.json'), JSON.stringify(limiters));
    const own = (args) => local(`${args} --limiters own.json`);
    const world = createWorld(dynamo.store);
    const live = () => ({ now: Date.now, policy: livePolicy() });
    await inTurn(2, () => world.inFlight(live()).take('k'));
    expect((await own('quota show k --limiter work')).stdout).toMatch(/Free slots +1 of 3/);
    expect((await own('policy set work.limit 2')).stdout).toMatch(/own limit, from a plan .* wins over work.limit/);
    expect((await world.inFlight(live()).take('k')).reason).toBe('busy');
    expect((await own('quota reset k --limiter work')).stdout).toContain('Cleared 2 slots');

    const tokens = world.limiter({ name: 'tokens', ...limiters.tokens, ...live() });
    await tokens.take('k', { cost: 30, resetsAt: Date.now() + 40 * 86_400_000 });
    expect((await own('quota show k --limiter tokens')).stdout).toMatch(/Remaining +70 of 100/);
  });

  test("every command of the runbook runs, with an attack's own hashes", async () => {
    const { key, client } = await attacked();
    await local('user add entered@example.com', Readable.from(['password']));
    const runbook = readFileSync('docs/operating.md', 'utf8').split('## Alarms')[1];
    const commands = [...runbook.matchAll(/^npm run cli -- (.+?)(?: +# .*)?$/gm)].map(([, line]) => line);
    expect(commands.length).toBeGreaterThan(10);
    for (const line of commands) {
      const { code, stderr } = await local(
        line.replace('<name>', 'entered@example.com').replace('<key>', key).replace('<client>', client),
      );
      expect([line, code, stderr]).toEqual([line, 0, '']);
    }
  });
});

describe('policy', () => {
  test('set and unset print the old and the new value', async () => {
    expect((await local('policy set login.pair.maxFailures 3')).stdout).toMatch(
      /^- login.pair.maxFailures: 5\n\+ login.pair.maxFailures: 3\nSaved as version 1/,
    );
    expect((await json('policy unset login.pair.maxFailures')).changes).toEqual([
      { path: 'login.pair.maxFailures', removed: [3], added: [5] },
    ]);
    expect(await json('policy get')).toEqual({ version: 2 });
  });

  test('takes lists, service limits, new rules and ranges', async () => {
    await local('policy set login.pair.lockFor 5m,15m,60min');
    await local('policy set service-billing.limit 100');
    await local('policy set login.strict {"by":"ip","maxFailures":20}');
    await local('policy set deny 192.0.2.0/24');
    await local('policy set deny 2001:DB8::/32 198.51.100.7 --add');
    await local('policy unset deny 198.51.100.7');
    expect(await json('policy get')).toEqual({
      version: 6,
      deny: ['192.0.2.0/24', '2001:db8::/32'],
      login: { pair: { lockFor: ['5m', '15m', '1h'] }, strict: { by: 'ip', maxFailures: 20 } },
      'service-billing': { limit: 100 },
    });
  });

  test.each([
    ['set logn.pair.maxFailures 3', /logn is not known; use one of login, login-requests, me/],
    ['set login.pear.maxFailures 3', /login.pear is not a rule; use one of pair, address, account/],
    ['set login.pair.max 3', /login.pair.max is not known; use one of by, maxFailures/],
    ['set login.pair.window 300', /window is 300; give a duration/],
    ['set me.lease 500', /me.lease is 500; give at most the limit, which is 120/],
    ['set me.limit 0', /me.limit is 0/],
    ['set deny 10.0.0/8', /give an address or a CIDR range/],
    ['unset login.pear', /login.pear is not known; use one of login.pair/],
  ])('%s is refused, and nothing is written', async (args, message) => {
    expect(await local(`policy ${args}`)).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
    expect(await storedPolicy()).toBeUndefined();
  });

  test('a challenge with no CAPTCHA to solve is a warning, and fails doctor', async () => {
    expect((await local('policy set login.account.mode challenge')).stdout).toMatch(/Warning: .* no CAPTCHA to solve/);
    expect((await local('doctor')).code).toBe(1);
  });

  test('operators who write at once never overwrite each other', async () => {
    const names = ['me', 'login-requests', 'service-reports', 'service-default'];
    const results = await inParallel(4, (index) => local(`policy set ${names[index]}.limit 7`));
    expect(results.map(({ code }) => code)).toEqual([0, 0, 0, 0]);
    expect(Object.keys(JSON.parse(await storedPolicy())).sort()).toEqual(names.sort());
    expect((await json('policy history')).versions.map(({ version }) => version)).toEqual([4, 3, 2, 1]);
  });

  test('replacing a list prints each range that went and came', async () => {
    await local('policy set deny 192.0.2.1 192.0.2.2');
    expect((await local('policy set deny 192.0.2.2 192.0.2.3')).stdout).toMatch(
      /^- deny: 192.0.2.1\n\+ deny: 192.0.2.3\nSaved/,
    );
  });

  test('takes calendar windows and a limit below the coded lease', async () => {
    expect((await json('policy set me.window calendar-month')).warnings).toEqual([]);
    expect((await local('policy set service-billing.limit 5')).code).toBe(0);
  });

  test.each(['policy set me.window 1M', 'policy set login.pair.lockFor 1h,3M', 'ban 192.0.2.1 --for 1M'])(
    'refuses the capital M in %s',
    async (line) =>
      expect(await local(line)).toMatchObject({ code: 2, stderr: expect.stringMatching(/minutes or months/) }),
  );

  test('can still be edited if it was stored with a capital M', async () => {
    await dynamo.store().write(POLICY_KEY, { kind: 'publish', policy: '{"me":{"window":"1M"}}', version: 1 });
    await local('policy set me.limit 5');
    expect(await storedPolicy()).toBe('{"me":{"limit":5,"window":"1m"}}');
  });

  test('reads a deny list from a text file, and names a bad line', async () => {
    const set = (text, flags = '') =>
      writeFileSync(join(folder, 'deny.txt'), text) ?? local(`policy set deny --file deny.txt${flags}`);
    await set('\ufeff# a list\r\n192.0.2.0/24 # a scanner\r\n\r\n  2001:DB8::/32\r\n');
    await set('198.51.100.7', ' --add');
    expect((await set('192.0.2.1\nnonsense')).stderr).toMatch(/^deny.txt:2: 'nonsense' is not an address/);
    expect((await set('# nothing')).stderr).toMatch(/has no range/);
    expect(JSON.parse(await storedPolicy()).deny).toEqual(['192.0.2.0/24', '2001:db8::/32', '198.51.100.7']);
  });

  test('finds a range to unset however it is spelled, and names one that still covers it', async () => {
    await local('policy set deny 010.020.030.007 10.20.30.0/24');
    expect((await local('policy unset deny 10.20.30.7/32')).stdout).toMatch(
      /Still in force.*10.20.30.0\/24 on the deny/,
    );
    expect((await json('policy get')).deny).toEqual(['10.20.30.0/24']);
  });

  test("the first release's policy begins the history, which keeps twenty versions to roll back to", async () => {
    const first = v1.tables.limiter[0].policy.S.replace('"api"', '"me"');
    await dynamo.store().write(POLICY_KEY, { kind: 'publish', policy: first, version: 1 });
    await local('policy set me.limit 7');
    expect((await json('policy history')).versions).toMatchObject([
      { version: 2, savedAt: expect.stringMatching(/Z$/), changes: [{ path: 'me.limit', removed: [50], added: [7] }] },
      { version: 1, savedAt: null },
    ]);
    expect((await local('policy rollback')).stdout).toMatch(/^- me.limit: 7\n\+ me.limit: 50\nSaved as version 3/);
    expect(await storedPolicy()).toBe(first);
    await inTurn(19, (index) => local(`policy set me.limit ${100 + index}`));
    expect(await dynamo.items()).toHaveLength(22);
    expect(await local('policy rollback 2')).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/not kept; give one of 22/),
    });
    expect((await json('policy rollback 4')).changes).toMatchObject([{ added: [100] }]);
  });

  test('10,000 ranges fit, and a policy past the limit is refused before the write', async () => {
    const ranges = (count) => ({ deny: times(count, (n) => `10.${n >> 16}.${(n >> 8) & 255}.${n & 255}/32`) });
    await expect(
      dynamo.store().write(POLICY_KEY, { kind: 'publish', policy: JSON.stringify(ranges(100_000)), version: 1 }),
    ).rejects.toThrow(/over the limit of 350000/);
    expect(await apply(JSON.stringify(ranges(25_000)))).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/over the limit of 350000/),
    });
    expect(dynamo.proxy.calls.filter(({ action }) => action === 'UpdateItem')).toEqual([]);
    expect((await apply(JSON.stringify(ranges(10_000)))).stdout).toContain('and 9800 more');
    const lockout = createWorld(dynamo.store).lockout({ policy: livePolicy() });
    expect((await lockout.begin({ ...ALICE, ip: '10.0.39.15' })).reason).toBe('denied');
  });

  test('a file from policy get applies, unless the policy has changed since', async () => {
    await local('policy set me.limit 7');
    const { stdout } = await local('policy get');
    writeFileSync(join(folder, 'saved.yaml'), stdout.replace('limit: 7', 'limit: 8'));
    expect((await local('policy apply saved.yaml')).code).toBe(0);
    await local('policy set me.limit 9');
    expect(await local('policy apply saved.yaml')).toMatchObject({
      code: 3,
      stderr: expect.stringMatching(/version 1/),
    });
  });

  const CLEAN = '{\n  "login": {\n    "pair": { "maxFailures": 3, "lockFor": "5m" }\n  }\n}\n';
  const apply = (content) => {
    writeFileSync(join(folder, 'policy.json'), content);
    return local('policy apply policy.json');
  };

  test.each([
    ['a BOM and CRLF', `\ufeff${CLEAN.replaceAll('\n', '\r\n')}`],
    ['UTF-16', Buffer.from(`\ufeff${CLEAN}`, 'utf16le')],
    ['tabs', CLEAN.replaceAll('  ', '\t')],
    ['5 min', CLEAN.replace('5m', '5 min')],
    ['5MIN and a quoted number', CLEAN.replace('5m', '5MIN').replace('3', '"3"')],
    ['a comment and a trailing comma', CLEAN.replace('" }', '", } // tighter')],
    ['YAML', 'login:\n  pair:\n    maxFailures: 3\n    lockFor: 300s\n'],
  ])('a file with %s reads as the clean one', async (_, content) => {
    await apply(content);
    expect(await storedPolicy()).toBe('{"login":{"pair":{"lockFor":"5m","maxFailures":3}}}');
  });

  test.each([
    [CLEAN.replace('5m', '5M'), /^policy.json:3: login.pair.lockFor is '5M'; a capital M/],
    [CLEAN.replace('5m', '5 months'), /^policy.json:3: login.pair.lockFor is '5 months'/],
    [CLEAN.replace('"pair"', '“pair”'), /^policy.json:3: this line has curly quotes/],
    [CLEAN.replace('lockFor', 'maxFailures'), /^policy.json:3: Map keys must be unique/],
    [CLEAN.replace('login', 'logon'), /^policy.json:2: logon is not known/],
    [CLEAN.replace('3', '1.000'), /^policy.json:3: 1.000 would be read as 1; write it without the dot/],
    ['', /policy.json is empty/],
  ])('bad file %# names its line and cause', async (content, message) => {
    expect(await apply(content)).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
  });

  test('doctor finds a stored policy that is invalid, and apply replaces it', async () => {
    await dynamo.store().write(POLICY_KEY, { kind: 'publish', policy: '{', version: 1 });
    expect(await local('doctor')).toMatchObject({ code: 1, stdout: expect.stringMatching(/FAILED +policy/) });
    await apply(CLEAN);
    expect(await json('doctor')).toMatchObject({ ok: true });
  });
});

describe('user', () => {
  const check = (...credentials) => checkAgainst(accountsTable('accounts', dynamo.client))(...credentials);
  const typed = (...lines) => Object.assign(Readable.from(lines), { isTTY: true });

  beforeEach(() => {
    cheapenScrypt();
  });

  test('add, disable, enable, replace and remove', async () => {
    await local('user add Bob@Example.org', Readable.from([' pass word \r\n']));
    expect(await check('bob@example.org', ' pass word ')).toHaveProperty('stamp');
    expect((await local('user add bob@example.org', Readable.from(['other']))).stderr).toMatch(/pass --replace/);
    await local('user disable bob@example.org');
    expect(await check('bob@example.org', ' pass word ')).toBe('disabled');
    expect(await check('bob@example.org', 'other')).toBe('invalid');
    await local('user enable bob@example.org');
    expect(await check('bob@example.org', ' pass word ')).toHaveProperty('stamp');
    await local('user add bob@example.org --replace', Readable.from(['other']));
    expect(await check('bob@example.org', 'other')).toHaveProperty('stamp');
    await local('user remove bob@example.org');
    expect(await local('user disable bob@example.org')).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/no account/),
    });
  });

  test('a new password unlocks the account, revokes its devices and keeps its address', async () => {
    const lockout = createWorld(dynamo.store).lockout({ now: Date.now, trustDevices: true });
    const erin = { resource: 'erin', ip: addressNumber(1) };
    await local('user add erin --email erin@example.org', Readable.from(['old']));
    const device = await lockout.trust(erin);
    await fail(lockout, 5, erin);
    await local('user add erin --replace', Readable.from(['new']));
    expect((await json('status erin')).counters).toEqual([]);
    await attempt(createWorld(dynamo.store).lockout({ now: Date.now, trustDevices: true }), 'failure', {
      ...erin,
      device,
    });
    expect((await json('status erin')).counters).toMatchObject([{ rule: 'pair', failures: 1 }]);
    expect(await accountsTable('accounts', dynamo.client).find('erin')).toMatchObject({ email: 'erin@example.org' });
  });

  test('with mail on, it warns of an account that has no address, and status shows mails that are used up', async () => {
    announce({ mailFrom: 'a@example.org' });
    const add = async (args) => (await local(`user add ${args}`, Readable.from(['x']))).stdout;
    expect(await add('frank')).toMatch(/no email address.*--replace --email/);
    expect([await add('frank --replace --email f@example.org'), await add('g@example.org')].join()).not.toMatch(
      /Warning/,
    );

    await createWorld(dynamo.store)
      .limiter({ ...MAIL_QUOTA, now: Date.now })
      .take('g@example.org', { cost: 3 });
    expect((await local('status G@example.org')).stdout).toMatch(/3 unlock mails are used up, for (1h 0m|59m)/);
    await local('unlock g@example.org --revoke-devices');
    expect((await local('status g@example.org')).stdout).not.toMatch(/used up/);
  });

  test('quota finds the mails that were sent since a revocation', async () => {
    announce({ mailFrom: 'a@example.org' });
    await local('unlock ida --revoke-devices');
    const world = createWorld(dynamo.store);
    const device = await world.lockout({ now: Date.now, trustDevices: true }).trust({ resource: 'ida' });
    await world.limiter({ ...MAIL_QUOTA, now: Date.now }).take(mailKey('ida', device, Date.now()), { cost: 2 });
    expect((await json('quota reset Ida --limiter unlock-mails')).cleared).toBe(2);
  });

  test("a removed account's devices are not trusted by a later one of that name", async () => {
    const lockout = createWorld(dynamo.store).lockout({ now: Date.now, trustDevices: true });
    await local('user add hal', Readable.from(['x']));
    const device = await lockout.trust({ resource: 'hal' });
    await local('user remove hal');
    expect(await lockout.isTrusted({ resource: 'hal', device })).toBe(false);
  });

  test('the prompt asks twice and shows nothing', async () => {
    expect((await local('user add carol', typed('one\r', 'two\r'))).code).toBe(2);
    expect(await local('user add carol', typed('hunter2\r', 'hunter2\r'))).toEqual({
      code: 0,
      stdout: 'Account carol added.\n',
      stderr: 'Password: \nAgain: \n',
    });
    expect(await check('carol', 'hunter2')).toHaveProperty('stamp');
  });

  test('an empty password is refused', async () => {
    expect((await local('user add dave')).code).toBe(2);
  });
});

test.each(['status', 'unlock', 'doctor', 'policy set', 'policy apply', 'user add'])(
  '%s --help has examples',
  async (name) => {
    expect(await cli(`${name} --help`)).toMatchObject({
      code: 0,
      stdout: expect.stringContaining(`lambda-limiter ${name}`),
    });
  },
);

test.each([
  ['unlock', /Give an account, --ip/],
  [`status v1#${'x'.repeat(22)}`, /is a hash from the logs; give it as --key/],
  ['status --key abc', /give a hash from the logs/],
  ['ban 10.0.0/8', /not an address or a range/],
  ['ban 10.0.0.1 --for 60', /--for is '60'; give a duration/],
  ['unban 10.0.0.1', /There is no ban on 10.0.0.1/],
  ['user add x --email a,b@example.org', /give one address/],
  ['quota show k', /Choose a rate limiter/],
  ['unlok bob', /Did you mean unlock/],
  ['status bob --limiter me', /'me' is not a lockout; give --limiter one of: login/],
])('%s is a usage error, and is JSON under --json', async (args, message) => {
  expect(JSON.parse((await local(`${args} --json`)).stderr).error).toEqual({
    code: expect.any(String),
    message: expect.stringMatching(message),
  });
  expect(await local(args)).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
});

test.each([
  [['203.0.113.7', '203.0.113.0/24'], '203.0.113.7', 0, '203.0.113.0/24'],
  [['203.0.113.7'], '203.0.113.0/24', 2, '203.0.113.7/32'],
])('with bans on %j, unban %s names the one that remains', async (banned, target, code, left) => {
  await inTurn(banned.length, (index) => local(`ban ${banned[index]}`));
  const answer = await local(`unban ${target}`);
  expect([answer.code, answer.stdout + answer.stderr]).toEqual([code, expect.stringContaining(`the ban on ${left}`)]);
});

test('unban names the bans that it cannot compare with a hash', async () => {
  const { client } = await json('status --ip 203.0.113.7');
  for (const target of ['203.0.113.0/24', `--client ${client}`]) await local(`ban ${target}`);
  expect((await local(`unban --client ${client}`)).stdout).toContain('may apply too: the ban on 203.0.113.0/24.');
});

test.each([
  ['ban 203.0.113.0/24 --for 2h', /^Refused for (2h 0m|1h 59m) at this address: it is banned/],
  ['policy set deny 203.0.113.0/24', /^Refused at this address: it is on the deny list/],
])('after %s, status gives that as the reason', async (command, reason) => {
  await local(command);
  expect((await json('status alice --ip 203.0.113.7')).explanation).toEqual([expect.stringMatching(reason)]);
});

test("locks does not take another lockout's failures for a lock", async () => {
  const world = createWorld(dynamo.store);
  const now = () => Date.now() - 60_000;
  await fail(world.lockout({ name: 'other', rules: { pair: { by: 'resource+ip', maxFailures: 100 } }, now }), 6);
  expect((await json('locks')).locks).toEqual([]);
});

test.each([
  [`a: &a [1]\nb: &b [${'*a,'.repeat(50)}]\nc: [${'*b,'.repeat(50)}]`, /aliases that cannot be expanded/],
  ['login: &a { pair: *a }', /aliases that cannot be expanded/],
  [`login:\n${times(101, (index) => `  r${index}: { by: ip }`).join('\n')}`, /101 rules, over the limit of 100/],
])('policy file %# is refused with its cause', async (content, message) => {
  writeFileSync(join(folder, 'large.yaml'), content);
  expect(await local('policy apply large.yaml')).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
});

test('--version prints the version', async () => {
  expect(await cli('--version')).toMatchObject({ code: 0, stdout: `${manifest.version}\n` });
});

test('secret rotate keeps a ban and a lock, prints no secret, and doctor says when it was', async () => {
  const own = await startSecretsManager({ key: SECRET });
  onTestFinished(own.close);
  announce({}, own.url);
  await fail(createWorld(dynamo.store).lockout({ now: Date.now, rules: loginRules(toSettings()) }), 5);
  await local('ban 192.0.2.0/24');
  expect((await local('doctor')).stdout).toContain('never rotated');
  const outputs = [await local('secret rotate'), await local('secret rotate --revoke --json'), await local('doctor')];
  expect(outputs[2].stdout).toContain(`last rotated at ${JSON.parse(outputs[1].stdout).rotatedAt}`);
  expect(JSON.stringify(outputs)).not.toMatch(new RegExp(`llkey|${SECRET}`));
  expect((await local('policy get')).stdout).toContain('192.0.2.0/24');
  expect((await local(`status ${ALICE.resource}`)).stdout).toMatch(/pair .* locked/);
});

test('quota show gives what is used, and claims nothing of a plan that it was not told', async () => {
  await createWorld(dynamo.store).limiter({ name: 'me', now: Date.now }).take('ann', { cost: 500, limit: 1000 });
  const show = async (flags = '') => (await local(`quota show ann --limiter me${flags}`)).stdout;
  expect(await show()).toMatch(/Used +500\nLimit +120, unless your code gives this key its own limit/);
  expect(await show(' --limit 1000')).toMatch(/Used +500\nRemaining +500 of 1000\n/);
  expect(await show(' --limit Infinity')).toMatch(/Used +500\nLimit +none\n/);
  expect(await json('quota show ann --limiter me')).toMatchObject({ used: 500, isOwnLimit: false });
});
