// The smoke test, against a login API that is broken in one way at a time.
import { createServer } from 'node:http';
import { DescribeTimeToLiveCommand, DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { mockClient } from 'aws-sdk-client-mock';
import { expect, onTestFinished, test } from 'vitest';
import { listen, readBody } from '../../src/app/local/loopback.js';
import { toCatalog } from '../../src/cli/common/catalog.js';
import { flagsForUrl } from '../../src/cli/common/deployment.js';
import { SmokeTest } from '../../src/cli/health/smoke.js';
import { memoryStore } from '../../src/index.js';
import { useDynamo } from '../support/dynamo.js';
import { ALICE, attempt, createWorld, SECRET, times } from '../support/world.js';

const dynamo = useDynamo();
const deleted = () => dynamo.store({ tableName: 'deleted' });

/** `newStore` is each instance's store, and `store` the operator's. */
async function smoke({ instances = 3, newStore = dynamo.store, store = dynamo.store(), ttl = 'ENABLED', find, pair }) {
  const rules = { pair: { by: 'resource+ip', ...pair } };
  const lockouts = times(instances, () => createWorld(newStore).lockout({ now: Date.now, rules }));
  let turn = 0;
  const api = await listen(
    createServer(async (request, response) => {
      const { username: resource, password: guess } = JSON.parse(await readBody(request));
      const result = await attempt(lockouts[turn++ % instances], 'failure', { resource, guess, ip: ALICE.ip });
      response.writeHead(result.allowed ? 401 : 429, { 'Retry-After': result.retryAfterSeconds ?? 0 });
      response.end(JSON.stringify(result));
    }),
  );
  onTestFinished(api.close);
  // The local engine has no TTL.
  const client = new DynamoDBClient({});
  const TimeToLiveDescription = { TimeToLiveStatus: ttl, AttributeName: 'expiresAt' };
  mockClient(client).on(DescribeTimeToLiveCommand).resolves({ TimeToLiveDescription });
  const deployment = {
    tableName: 'limiter',
    attributes: { ttl: 'expiresAt' },
    dynamo: client,
    store,
    catalog: toCatalog({ login: { rules } }),
    secret: async () => SECRET,
  };
  const findings = [];
  for await (const finding of new SmokeTest(api.url, find ?? (async () => deployment)).run()) findings.push(finding);
  return findings;
}

const [OK, BAD, UNKNOWN] = ['passed', 'FAILED', 'not checked'];
const noCredentials = () => Promise.reject(Object.assign(new Error('none'), { name: 'CredentialsProviderError' }));

test('a sound deployment passes, and its table is left empty', async () => {
  expect((await smoke({})).map(({ result }) => result)).toEqual([OK, OK, OK, OK]);
  expect(await dynamo.items()).toEqual([]);
});

test.each([{ distinct: true }, { maxFailures: 2, distinct: true }])(
  'so does one with the pair rule %j',
  async (pair) => {
    expect((await smoke({ pair })).map(({ result }) => result)).toEqual([OK, OK, OK, OK]);
  },
);

test.each([
  ['a limit too high to check', () => ({ pair: { maxFailures: 30 } }), [UNKNOWN, OK, UNKNOWN, OK], /up to 25/],
  [
    'instances that each count alone',
    () => ({ newStore: memoryStore }),
    [BAD, BAD, expect.any(String), OK],
    /one count/,
  ],
  [
    'one warm instance and no table',
    () => ({ instances: 1, newStore: deleted, store: deleted() }),
    [OK, BAD, BAD, OK],
    /does not exist/,
  ],
  [
    'one instance that counts in memory',
    () => ({ instances: 1, newStore: deleted }),
    [OK, BAD, BAD, OK],
    /has 0 of the 5.*memory/,
  ],
  [
    'an unlock that never arrives',
    () => ({ store: { ...dynamo.store(), remove: async () => {} } }),
    [OK, OK, BAD, OK],
    /still locked/,
  ],
  ['no TTL', () => ({ ttl: 'DISABLED' }), [OK, OK, OK, BAD], /update-time-to-live/],
  ['no credentials', () => ({ find: noCredentials }), [OK, UNKNOWN, UNKNOWN, UNKNOWN], /No AWS credentials/],
])('%s is found out', async (_, broken, results, message) => {
  const findings = await smoke(broken());
  expect(findings.map(({ result }) => result)).toEqual(results);
  expect(findings.find(({ result }) => result !== OK).detail).toMatch(message);
});

test.each([
  ['http://localhost:3001', { local: true, port: '3001' }],
  ['https://id.execute-api.eu-west-1.amazonaws.com/prod/', { region: 'eu-west-1' }],
])('%s says where its deployment is', (url, flags) => {
  expect(flagsForUrl(url, {})).toEqual(flags);
});
