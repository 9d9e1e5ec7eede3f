import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CloudFormationClient, DescribeStacksCommand } from '@aws-sdk/client-cloudformation';
import {
  DescribeTableCommand,
  DescribeTimeToLiveCommand,
  DynamoDBClient,
  GetItemCommand,
} from '@aws-sdk/client-dynamodb';
import { GetSecretValueCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { PutCommand, ScanCommand } from '@aws-sdk/lib-dynamodb';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { createTable } from '../../src/app/local/aws.js';
import { storeChecks } from '../../src/store/checks.js';
import { tableDefinition } from '../../src/store/dynamodb/index.js';
import { cli } from '../support/cli.js';
import { useDynamo } from '../support/dynamo.js';
import { mockService } from '../support/mocks.js';
import { useFolder } from '../support/processes.js';
import { ALICE, createWorld, fail, SECRET } from '../support/world.js';

const dynamo = useDynamo();
const folder = useFolder();
let stacks;
let secrets;
const awsError = (name, message = name) => Object.assign(new Error(message), { name });
const lockAlice = (options) => fail(createWorld(dynamo.store).lockout({ now: Date.now, ...options }), 5);

beforeEach(() => {
  vi.stubEnv('AWS_ENDPOINT_URL_DYNAMODB', dynamo.proxy.url);
  const Outputs = [
    { OutputKey: 'LimiterTableName', OutputValue: dynamo.tableName },
    { OutputKey: 'LimiterSecretArn', OutputValue: 'arn:key' },
  ];
  stacks = mockService(CloudFormationClient);
  stacks.on(DescribeStacksCommand).resolves({ Stacks: [{ Outputs }] });
  secrets = mockService(SecretsManagerClient);
  secrets.on(GetSecretValueCommand, { SecretId: 'arn:key' }).resolves({ SecretString: SECRET });
});
afterEach(() => vi.unstubAllEnvs());

test("finds a deployment through the stack's outputs, in the given profile and region", async () => {
  await lockAlice();
  writeFileSync(join(folder, 'credentials'), '[ops]\naws_access_key_id = OPS\naws_secret_access_key = local\n');
  vi.stubEnv('AWS_SHARED_CREDENTIALS_FILE', join(folder, 'credentials'));
  vi.stubEnv('AWS_ACCESS_KEY_ID', undefined);
  const { stdout } = await cli(`unlock ${ALICE.resource} --stack Shop --profile ops --region eu-west-1 --json`);
  expect(JSON.parse(stdout).cleared).toMatchObject([{ rule: 'pair', state: 'locked' }]);
  expect(stacks.call(0).args[0].input).toEqual({ StackName: 'Shop' });
  for (const { config } of [stacks.call(0).thisValue, secrets.call(0).thisValue]) {
    expect([(await config.credentials()).accessKeyId, await config.region()]).toEqual(['OPS', 'eu-west-1']);
  }
});

test('finds a deployment of the middleware alone by table and secret, with its limiters from a file', async () => {
  await lockAlice({ name: 'link', caseSensitive: true });
  writeFileSync(join(folder, 'limiters.yaml'), 'link: { caseSensitive: true }\nsearch: { limit: 9, window: 1m }\n');
  const target = `--table ${dynamo.tableName} --secret arn:key --limiters limiters.yaml`;
  expect((await cli(`status ${ALICE.resource} ${target}`, { folder })).stdout).toContain('locked');
  expect((await cli(`status ${ALICE.resource.toUpperCase()} ${target}`, { folder })).stdout).toContain('No failures');
  expect((await cli(`policy set search.limit 3 ${target}`, { folder })).stdout).toContain('- search.limit: 9');
  expect(stacks.calls()).toEqual([]);
});

test.each([
  ['CloudFormation', awsError('ValidationError'), /no stack LambdaLimiter in us-east-1; check --stack/],
  ['CloudFormation', awsError('ExpiredToken'), /credentials have expired; renew them/],
  ['CloudFormation', awsError('CredentialsProviderError', 'The SSO session has expired.'), /have expired; renew them/],
  ['CloudFormation', awsError('CredentialsProviderError'), /No AWS credentials were found; sign in/],
  ['CloudFormation', awsError('AccessDenied', 'not\nauthorized'), /use a --profile that is allowed to/],
  ['CloudFormation', awsError('Error', 'getaddrinfo ENOTFOUND'), /cannot be reached .* check your network/],
  ['Secrets Manager', awsError('AccessDeniedException'), /grant secretsmanager:GetSecretValue/],
  ['Secrets Manager', awsError('ExpiredTokenException'), /credentials have expired; renew them/],
])('%s failure %# has a one-line remedy', async (service, error, remedy) => {
  const client = service === 'CloudFormation' ? stacks : secrets;
  client.reset();
  client.rejects(error);
  const { code, stdout, stderr } = await cli('status alice');
  expect([code, stdout, stderr.trimEnd().split('\n').length]).toEqual([1, '', 1]);
  expect(stderr).toMatch(remedy);
});

test('a stack without the outputs, a missing table and no local run each say what to do', async () => {
  stacks.on(DescribeStacksCommand).resolves({ Stacks: [{}] });
  expect((await cli('status alice')).stderr).toMatch(/has no outputs .* pass --table and --secret/);
  expect((await cli('status alice --table absent --secret arn:key')).stderr).toMatch(/check its name and region/);
  expect((await cli('status alice --local', { folder })).stderr).toMatch(/No 'npm start' is running/);
});

test.each([
  [{ TimeToLiveStatus: 'ENABLED', AttributeName: 'expiresAt' }, 0, /ok +ttl/],
  [{ TimeToLiveStatus: 'DISABLED' }, 1, /FAILED +ttl .* aws dynamodb update-time-to-live/],
  [{ TimeToLiveStatus: 'ENABLED', AttributeName: 'ttl' }, 1, /FAILED +ttl/],
])('doctor on a TTL of %j', async (TimeToLiveDescription, code, line) => {
  const tables = mockService(DynamoDBClient);
  tables.on(GetItemCommand).resolves({});
  tables.on(DescribeTableCommand).resolves({ Table: { ...tableDefinition('t'), TableStatus: 'ACTIVE' } });
  tables.on(DescribeTimeToLiveCommand).resolves({ TimeToLiveDescription });
  expect(await cli('doctor')).toMatchObject({ code, stdout: expect.stringMatching(line) });
});

test("works in a table of the user's own, with the secret from the environment, and leaves their items alone", async () => {
  const attributes = { partition: 'Key', sort: 'Range', ttl: 'TTL' };
  const TableName = `own-${dynamo.tableName}`;
  await createTable(
    dynamo.client,
    JSON.parse(JSON.stringify(tableDefinition(TableName)).replaceAll('"pk"', '"Key"').replaceAll('"sk"', '"Range"')),
  );
  const theirs = [
    { Key: 'policy', Range: 'v1', version: 1 },
    { Key: 'user#1', Range: 'pair#1', tokens: new Set(['0.x']), lockedUntil: 9e12 },
  ];
  for (const Item of theirs) await dynamo.documents.send(new PutCommand({ TableName, Item }));
  const items = async () => (await dynamo.documents.send(new ScanCommand({ TableName }))).Items;
  const store = dynamo.store({ tableName: TableName, attributes });
  for (const { run } of storeChecks) await run(store);
  await lockAlice({ store });

  const run = (line) => cli(`${line} --table ${TableName}`, { secret: SECRET });
  expect(JSON.parse((await run('locks --json')).stdout).locks).toHaveLength(1);
  expect((await run('doctor')).stdout).toMatch(/ok +table .* Key, Range.*ok +secret/s);
  expect((await run(`unlock ${ALICE.resource} --attributes Key,Range,TTL`)).stdout).toMatch(/Cleared:.*locked/s);
  expect((await run('policy set login.pair.maxFailures 3')).stderr).toMatch(
    /an item of your own under the policy's key/,
  );
  expect(await items()).toEqual(expect.arrayContaining(theirs));
  expect((await items()).filter((item) => 'expiresAt' in item || 'pk' in item)).toEqual([]);
  expect(secrets.calls()).toEqual([]);
});
