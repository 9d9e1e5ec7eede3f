import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { accountsTable, accountsTableDefinition } from '../../src/app/api/accounts.js';
import { checkAgainst } from '../../src/app/api/credentials.js';
import { describeLimiters, loginRules } from '../../src/app/api/routes.js';
import { toSettings } from '../../src/app/api/settings.js';
import { createTable, startSecretsManager } from '../../src/app/local/aws.js';
import { announceLocalRun } from '../../src/app/local/local-run.js';
import { POLICY_KEY } from '../../src/policy/document.js';
import { cli } from '../support/cli.js';
import { useDynamo } from '../support/dynamo.js';
import { useFolder } from '../support/processes.js';
import { ALICE, createWorld, fail, inParallel, SECRET } from '../support/world.js';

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
beforeEach(() =>
  announceLocalRun(folder, {
    dynamoEndpoint: dynamo.proxy.url,
    secretsEndpoint: secrets.url,
    outputs: {
      LimiterTableName: dynamo.tableName,
      LimiterSecretArn: 'key',
      AccountsTableName: 'accounts',
      Limiters: JSON.stringify(describeLimiters(toSettings())),
    },
  }),
);

test('status shows the lock and the key in the logs, and unlock says what it cleared and left', async () => {
  const world = createWorld(dynamo.store);
  await fail(world.lockout({ now: Date.now, rules: loginRules(toSettings()) }), 5);
  const { stdout } = await local(`status ${ALICE.resource}`);
  expect(stdout).toMatch(/pair +resource\+ip +enforce +locked +5\/5 +[345]m \d+s/);
  expect(stdout).toContain(world.eventsOf('locked')[0].key);
  expect((await local(`unlock ${ALICE.resource} --ip ${ALICE.ip}`)).stdout).toMatch(/Cleared:.*pair.*Left.*address/s);
  expect((await json(`status ${ALICE.resource}`)).counters).toMatchObject([{ rule: 'account', failures: 5 }]);
});

test('status does not call a shadow rule locked', async () => {
  await fail(createWorld(dynamo.store).lockout({ now: Date.now, rules: { account: { by: 'resource' } } }), 5);
  expect((await local(`status ${ALICE.resource}`)).stdout).toMatch(/account +resource +shadow +tripped/);
});

describe('policy', () => {
  test('set and unset print the old and the new value', async () => {
    expect((await local('policy set login.pair.maxFailures 3')).stdout).toMatch(
      /^- login.pair.maxFailures: 5\n\+ login.pair.maxFailures: 3\nSaved as version 1/,
    );
    expect((await json('policy unset login.pair.maxFailures')).changes).toEqual([
      { path: 'login.pair.maxFailures', from: 3, to: 5 },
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
    const saved = names.filter((_, index) => results[index].code === 0);
    expect(Object.keys(JSON.parse(await storedPolicy())).sort()).toEqual(saved.sort());
    expect(results.filter(({ code }) => code !== 0 && code !== 3)).toEqual([]);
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
    ['5M and a quoted number', CLEAN.replace('5m', '5M').replace('3', '"3"')],
    ['a comment and a trailing comma', CLEAN.replace('" }', '", } // tighter')],
    ['YAML', 'login:\n  pair:\n    maxFailures: 3\n    lockFor: 300s\n'],
  ])('a file with %s reads as the clean one', async (_, content) => {
    await apply(content);
    expect(await storedPolicy()).toBe('{"login":{"pair":{"lockFor":"5m","maxFailures":3}}}');
  });

  test.each([
    [CLEAN.replace('5m', '5 months'), /^policy.json:3: login.pair.lockFor is '5 months'/],
    [CLEAN.replace('"pair"', '“pair”'), /^policy.json:3: this line has curly quotes/],
    [CLEAN.replace('lockFor', 'maxFailures'), /^policy.json:3: Map keys must be unique/],
    [CLEAN.replace('login', 'logon'), /^policy.json:2: logon is not known/],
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

  test('add, disable, enable, replace and remove', async () => {
    await local('user add Bob@Example.org', Readable.from([' pass word \r\n']));
    expect(await check('bob@example.org', ' pass word ')).toBe('valid');
    expect((await local('user add bob@example.org', Readable.from(['other']))).stderr).toMatch(/pass --replace/);
    await local('user disable bob@example.org');
    expect(await check('bob@example.org', ' pass word ')).toBe('disabled');
    expect(await check('bob@example.org', 'other')).toBe('invalid');
    await local('user enable bob@example.org');
    expect(await check('bob@example.org', ' pass word ')).toBe('valid');
    await local('user add bob@example.org --replace', Readable.from(['other']));
    expect(await check('bob@example.org', 'other')).toBe('valid');
    await local('user remove bob@example.org');
    expect(await local('user disable bob@example.org')).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/no account/),
    });
  });

  test('the prompt asks twice and shows nothing', async () => {
    expect((await local('user add carol', typed('one\r', 'two\r'))).code).toBe(2);
    expect(await local('user add carol', typed('hunter2\r', 'hunter2\r'))).toEqual({
      code: 0,
      stdout: 'Account carol added.\n',
      stderr: 'Password: \nAgain: \n',
    });
    expect(await check('carol', 'hunter2')).toBe('valid');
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
  ['unlok bob', /Did you mean unlock/],
  ['status bob --limiter me', /'me' is not a lockout; give --limiter one of: login/],
])('%s is a usage error', async (args, message) => {
  expect(await local(args)).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
});
