import { readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { cli } from '../support/cli.js';
import { useFolder } from '../support/processes.js';
import { attempt, createWorld, START_MS } from '../support/world.js';

const folder = useFolder();
const CLEAN = readFileSync('docs/examples/sign-ins.csv', 'utf8');
const [HEADER, ...LINES] = CLEAN.trim().split('\n');
const ROWS = LINES.map((line) =>
  Object.fromEntries(line.split(',').map((value, at) => [HEADER.split(',')[at], value])),
);

function replay(content, flags = '', options = {}) {
  writeFileSync(join(folder, 'history'), content);
  return cli(`replay history ${flags}`.trim(), { folder, ...options });
}
const totalsOf = async (content, flags = '') => JSON.parse((await replay(content, `--json ${flags}`)).stdout);
const withTimes = (spell) => CLEAN.replace(/^\d{4}-[^,]+/gm, (time) => spell(new Date(time), time));

test("the docs' example compares the two policies, with a timeline and the caveat", async () => {
  const { stdout } = await cli('replay docs/examples/sign-ins.csv --policy docs/examples/tighter-policy.yaml', {
    folder: '.',
  });
  expect(stdout).toMatch(/Guesses stopped +19 of 47 \(40.4%\) +31 of 47/);
  expect(stdout).toMatch(
    /Real sign-ins refused +0 of 15 \(0.0%\) +1 of 15.*Refused, candidate +\|.*█.*staff3.*cannot show/s,
  );
});

const RULES = {
  pair: { by: 'resource+ip', maxFailures: 2, lockFor: ['1m', '5m'] },
  address: { by: 'ip', maxFailures: 4 },
  account: { by: 'resource', maxFailures: 5, mode: 'enforce' },
};

/** Feeds rows to a real lockout. Returns its totals, and its log. */
async function feed(rows, options) {
  const world = createWorld();
  const lockout = world.lockout({ rules: RULES, ...options });
  const totals = { failures: 0, failuresRefused: 0, successes: 0, successesRefused: 0 };
  let device;
  for (const { time, username, ip, outcome } of rows) {
    world.nowMs = time;
    const result = await attempt(lockout, outcome, { resource: username, ip, device });
    const kind = outcome === 'success' ? 'successes' : 'failures';
    device = result.device ?? device;
    totals[kind] += 1;
    totals[`${kind}Refused`] += Number(!result.allowed);
  }
  return { totals, log: world.events };
}

const histories = fc
  .array(
    fc.record({
      time: fc.nat(90_000),
      username: fc.constantFrom('admin', 'ADMIN', 'admın', 'bob', 'once'),
      ip: fc.constantFrom('192.0.2.1', '192.0.2.1:80', '192.0.2.2', '2001:db8::1', '2001:db8::2'),
      outcome: fc.constantFrom('failure', 'failure', 'failure', 'success'),
    }),
    { minLength: 30, maxLength: 80 },
  )
  .map((rows) =>
    rows.map((row, at) => ({ ...row, time: rows.slice(0, at + 1).reduce((sum, { time }) => sum + time, START_MS) })),
  );
const asLines = (values) => values.map((value) => JSON.stringify(value)).join('\n');

test('agrees with feeding the same rows to createLockout', async () => {
  writeFileSync(join(folder, 'limiters'), JSON.stringify({ login: { rules: RULES } }));
  const property = fc.asyncProperty(histories, async (rows) => {
    expect((await totalsOf(asLines(rows), '--limiters limiters')).current).toMatchObject((await feed(rows)).totals);
  });
  await fc.assert(property, { seed: 20, numRuns: 40 });
});

describe("reads the product's own log", () => {
  const [rows] = fc.sample(histories, { seed: 21, numRuns: 1 });
  const quoted = (text) => `"${text.replaceAll('"', '""')}"`;

  test.each([
    [
      'as printed, among other lines',
      (log) => `START\n${asLines([{ _aws: {}, limiter: 'login' }, ...log])}\n401  replica 1`,
    ],
    [
      "as Logs Insights' JSON",
      (log) =>
        JSON.stringify(
          log.toReversed().map((line) => ({ '@message': line })),
          null,
          2,
        ),
    ],
    [
      "as Logs Insights' CSV, with Lambda's prefix",
      (log) =>
        [
          '@timestamp,@message',
          '2023-11-14 22:13:20.000,END RequestId: 1',
          ...log.map((line) => `2023-11-14 22:13:20.000,${quoted(`time\tid\tINFO\t${JSON.stringify(line)}\n`)}`),
        ].join('\n'),
    ],
  ])('%s, in which the same rules refuse nothing more', async (_, write) => {
    writeFileSync(join(folder, 'limiters'), JSON.stringify({ login: { rules: RULES } }));
    writeFileSync(join(folder, 'tighter'), 'login: { pair: { maxFailures: 1 } }');
    const { totals, log } = await feed(
      rows.map((row) => ({ ...row, username: row.username.replace('ı', 'i') })),
      { trustDevices: true },
    );
    const { skipped, current, candidate } = await totalsOf(write(log), '--limiters limiters --policy tighter');
    const [failures, successes] = [
      totals.failures - totals.failuresRefused,
      totals.successes - totals.successesRefused,
    ];
    expect({ skipped, ...current }).toMatchObject({
      skipped: 0,
      failures,
      successes,
      failuresRefused: 0,
      successesRefused: 0,
    });
    expect(candidate.failuresRefused).toBeGreaterThan(0);
  });
});

test.each([
  ['semicolons and capitals', CLEAN.replaceAll(',', ';').toUpperCase()],
  [
    'tabs, as UTF-16 with CRLF',
    Buffer.from(`\ufeff${CLEAN.replaceAll(',', '\t').replaceAll('\n', '\r\n')}`, 'utf16le'),
  ],
  ['a mark, a title and empty rows', `\ufeffSign-ins, January\n\n${CLEAN.replaceAll('\n', '\n,,,\n\n')}`],
  [
    'other and more columns',
    [
      'Note,Outcome,IP address,User name,Timestamp',
      ...LINES.map((line) => `"a,\nb",${line.split(',').reverse()}`),
    ].join('\n'),
  ],
  ['the newest first', [HEADER, ...LINES.toReversed()].join('\n')],
  ['epoch seconds', withTimes((date) => date / 1000)],
  ['epoch milliseconds', withTimes((date) => +date)],
  ['no zone', withTimes((_, time) => time.replace('T', ' ').replace('Z', ''))],
  ['an offset', withTimes((date) => new Date(date - 5.5 * 3_600_000).toISOString().replace('Z', '-05:30'))],
  ['month names', withTimes((date) => `"${date.toUTCString()}"`)],
  ['dots', withTimes((_, time) => `07.01.2030 ${time.slice(11, 19)}`)],
  ['JSON lines', asLines(ROWS)],
  ['JSON lines that hold a list', asLines(ROWS.map((row) => ({ ...row, roles: [{ name: 'staff' }] })))],
  ['totals beside its list', JSON.stringify({ start: 0, limit: 100, length: 62, total: 62, logs: ROWS })],
  [
    'a second header in another order',
    [HEADER, ...LINES.slice(0, 9), ...[HEADER, ...LINES.slice(9)].map((line) => line.split(',').reverse())].join('\n'),
  ],
  ['compact ISO times', withTimes((_, time) => time.replace(/[-:]/g, ''))],
  ['times of digits alone', withTimes((_, time) => time.replace(/\D/g, ''))],
])('a file with %s gives the result of the clean one', async (_, content) => {
  expect(await totalsOf(content)).toEqual(await totalsOf(CLEAN));
});

describe("a vendor's export", () => {
  const flagsIn = (vendor) =>
    new RegExp(`^\\| ${vendor}.*\`(--columns[^\`]+)\``, 'm').exec(readFileSync('docs/replay.md', 'utf8'))[1];
  const isRight = ({ outcome }) => outcome === 'success';

  test.each([
    [
      'Auth0',
      asLines,
      (row) => ({ date: row.time, type: isRight(row) ? 's' : 'fp', ip: row.ip, user_name: row.username }),
    ],
    [
      'Okta',
      (rows) => JSON.stringify(rows),
      (row) => ({
        published: row.time,
        actor: { alternateId: row.username },
        client: { ipAddress: row.ip },
        outcome: { result: row.outcome.toUpperCase() },
      }),
    ],
    [
      'Entra',
      (value) => JSON.stringify({ '@odata.context': 'signIns', value }, null, 2),
      (row) => ({
        createdDateTime: row.time,
        userPrincipalName: row.username,
        ipAddress: row.ip,
        status: { errorCode: isRight(row) ? 0 : 50126 },
      }),
    ],
    [
      'CloudTrail',
      (Records) => JSON.stringify({ Records }),
      (row) => ({
        eventTime: row.time,
        userIdentity: isRight(row) ? { arn: row.username } : { userName: row.username, arn: 'other' },
        sourceIPAddress: row.ip,
        responseElements: { ConsoleLogin: isRight(row) ? 'Success' : 'Failure' },
      }),
    ],
  ])(
    "from %s is read with the docs' flags, and without them its fields are listed",
    async (vendor, write, toRecord) => {
      const records = ROWS.map(toRecord);
      const { skipped, current } = await totalsOf(write([...records, { other: 1 }]), flagsIn(vendor));
      expect([skipped, current]).toEqual([1, (await totalsOf(CLEAN)).current]);
      const { code, stderr } = await replay(write(records));
      expect([code, stderr]).toEqual([
        2,
        expect.stringMatching(`fields are ${Object.keys(records[0])[0]}, .*--columns`),
      ]);
    },
  );

  test.each([
    ['beside names that are alike', (row) => ({ '@at': 0, at: row.time, whoip: 'x', who: row })],
    ['beside a list', (row) => ({ at: row.time, who: row, tags: [] })],
    ['in a string of JSON', (row) => ({ at: row.time, who: JSON.stringify(row) })],
  ])('is found by its paths %s', async (_, toRecord) => {
    const flags = '--columns time=at,username=who.username --columns ip=who.ip,outcome=who.outcome';
    expect(await totalsOf(asLines(ROWS.map(toRecord)), flags)).toEqual(await totalsOf(CLEAN));
  });

  test('in a table is found by the names of its columns', async () => {
    const file = ['Export', 'when;who.name;from;ok', ...LINES.map((line) => line.replaceAll(',', ';'))].join('\n');
    expect(await totalsOf(file, '--columns time=When,username=who.name,ip=from,outcome=ok')).toEqual(
      await totalsOf(CLEAN),
    );
    expect((await replay(file)).stderr).toContain('Its fields are when, who.name, from, ok.');
    expect((await replay(file, '--columns who=x')).stderr).toMatch(/--columns has 'who=x'/);
  });
});

test('one day past the twelfth decides how all the dates are read', async () => {
  const fileWith = (day) => `${HEADER}\n03/04/2024 1:00 PM,a,192.0.2.1,failure\n${day} 0:00,a,192.0.2.1,failure\n`;
  expect((await replay(fileWith('13/04/2024'))).stdout).toContain('2024-04-03 13:00');
  expect((await replay(fileWith('04/13/2024'))).stdout).toContain('2024-03-04 13:00');
  expect(await replay(fileWith('05/04/2024'))).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/'03\/04\/2024 1:00 PM' on line 2 is ambiguous.*ISO 8601/),
  });
});

test('the half of the day may come before the clock', async () => {
  expect((await replay(`${HEADER}\n2024-03-04 오후 1:00:00,a,192.0.2.1,failure`)).stdout).toContain('2024-03-04 13:00');
});

test.each(['133540272000000000', '638451504000000000', '240304120000', '04032024120000'])(
  'the time %s is not taken for an epoch',
  async (time) => {
    const { code, stderr } = await replay(`${HEADER}\n${time},a,192.0.2.1,failure`);
    expect([code, stderr]).toEqual([2, expect.stringContaining(`the time is '${time}'`)]);
  },
);

test('rows that cannot be used are counted, named by line, and in no other total', async () => {
  const bad = [
    '2030-02-30T00:00:00Z,a,192.0.2.1,failure',
    '0,,192.0.2.1,failure',
    '0,a,nowhere,failure',
    '0,a,192.0.2.1,maybe',
  ];
  const { skipped, firstSkipped, current } = await totalsOf([HEADER, '', ...bad, ...LINES].join('\n'));
  expect([skipped, current]).toEqual([4, (await totalsOf(CLEAN)).current]);
  expect(firstSkipped.map(({ line, reason }) => `${line} ${reason}`).join()).toMatch(
    /^3 the time.*4 it has no username.*5 the ip.*6 the outcome/,
  );
});

test.each([
  ['when,who\n1,2', /no header with the columns time, username, ip and outcome/],
  [`${HEADER}\n45355.52,a,192.0.2.1,failure`, /history:2: the time '45355.52' is a spreadsheet's day number/],
  [HEADER, /no sign-in that can be used/],
  [`${HEADER}\n0,"a,192.0.2.1,failure\n${LINES.join('\n')}`, /history:2: a quote is not closed/],
])('file %# is refused with its cause', async (content, message) => {
  expect(await replay(content)).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
});

test('a file past the size limit is refused before it is read', async () => {
  writeFileSync(join(folder, 'huge'), '');
  truncateSync(join(folder, 'huge'), 501e6);
  expect((await cli('replay huge', { folder })).stderr).toMatch(/501 MB, over the limit of 500 MB/);
});

test('names stay text in the terminal, and only a terminal gets a progress bar', async () => {
  const row = (outcome) => `0,\u001b[2Jeve,192.0.2.1,${outcome}\n`;
  const file = `${HEADER}\n${row('failure').repeat(10_000)}${row('success')}`;
  const [piped, onTerminal] = [await replay(file), await replay(file, '', { isTTY: true })];
  expect([piped.stdout.includes('\u001b'), piped.stdout.includes('[2jeve'), piped.stderr]).toEqual([false, true, '']);
  expect(onTerminal.stderr).toMatch(/\[#+\] 100% current/);
});

test('a log replays with its familiar addresses, its repeated guesses and its rations', async () => {
  const rules = {
    pair: { by: 'resource+ip' },
    account: { by: 'resource', maxFailures: 3, mode: 'shadow', distinct: true },
  };
  const world = createWorld();
  const lockout = world.lockout({ rules });
  async function send(outcome, ip, ...guesses) {
    for (const guess of guesses) {
      world.pass(1);
      await attempt(lockout, outcome, { resource: 'alice', ip, guess });
    }
  }
  await send('success', '192.0.2.1', 'right');
  await send('failure', '192.0.2.2', 'old', 'old', 'old', 'old');
  await send('failure', '192.0.2.3', 'a', 'b', 'c', 'd');
  await send('success', '192.0.2.1', 'right');
  await send('success', '192.0.2.4', 'right');
  const log = world.events.map((event) => JSON.stringify(event)).join('\n');
  const refusedUnder = async (mode) => {
    const login = { trustAddresses: true, rules: { ...rules, account: { ...rules.account, mode } } };
    writeFileSync(join(folder, 'month.json'), JSON.stringify({ login }));
    const { failuresRefused, successesRefused } = (await totalsOf(log, '--limiters month.json')).current;
    return [failuresRefused, successesRefused];
  };
  expect([await refusedUnder('enforce'), await refusedUnder('ration')]).toEqual([
    [2, 1],
    [0, 0],
  ]);
});

test.each([
  ["jq '.[]'", ROWS.map((row) => JSON.stringify(row, null, 2)).join('\n')],
  [
    'jq on two pages',
    [ROWS.slice(0, 9), ROWS.slice(9)].map((Records) => JSON.stringify({ Records }, null, 2)).join('\n'),
  ],
  ['jq -c on two lists', [ROWS.slice(0, 9), ROWS.slice(9)].map((list) => JSON.stringify(list)).join('\n')],
])('reads what %s prints', async (_, content) => expect(await totalsOf(content)).toEqual(await totalsOf(CLEAN)));

test('reads a .gz, and applies the size limit to what it unpacks to', async () => {
  const run = (content, line) => writeFileSync(join(folder, 'a.json.gz'), content) ?? cli(line, { folder });
  const { stdout } = await run(gzipSync(JSON.stringify(ROWS)), 'replay a.json.gz --json');
  expect(JSON.parse(stdout)).toEqual(await totalsOf(CLEAN));
  expect((await run(gzipSync(' '.repeat(3e6)), 'replay x --limiters a.json.gz')).stderr).toMatch(
    /unpacks to over the limit of 2 MB/,
  );
  expect((await run(gzipSync(CLEAN).subarray(0, 99), 'replay a.json.gz')).stderr).toMatch(/cannot be read/);
  expect((await replay(gzipSync(CLEAN))).stderr).toMatch(/^[ -~]+\n$/);
});

test('a row with no outcome is counted as skipped, and named by its place in a list', async () => {
  const Records = [
    ...ROWS.slice(0, 2),
    { time: ROWS[0].time, type: 'other' },
    { time: ROWS[0].time, message: 'hello' },
  ];
  const content = JSON.stringify({ Records });
  expect((await totalsOf(content)).firstSkipped).toEqual(
    [3, 4].map((entry) => ({ entry, reason: 'it has no outcome' })),
  );
  expect((await replay(content)).stdout).toContain('Rows skipped: 2\n  entry 3: it has no outcome');
});

test('says how often a site rule would have tripped', async () => {
  writeFileSync(join(folder, 'site.yaml'), 'login: { site: { by: site, maxFailures: 10, lockFor: 1d } }');
  const { current, candidate } = await totalsOf(CLEAN, '--policy site.yaml');
  expect([current.siteTrips, candidate.siteTrips, candidate.failuresRefused]).toEqual([0, 1, current.failuresRefused]);
});
