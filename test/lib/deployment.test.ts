// What `cdk synth` writes, read and then run.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { accountsTable } from '../../src/app/api/accounts.js';
import { routeTable } from '../../src/app/api/routes.js';
import { toSettings } from '../../src/app/api/settings.js';
import { tableDefinition } from '../../src/store/dynamodb/index.js';
import { received, restEvent } from '../support/events.js';
import { expectDocumented } from '../support/openapi.js';
import { outputOf, tool, until, useFolder } from '../support/processes.js';
import { deployLocally, grantsOf, resourcesOf } from '../support/template.js';
import { inTurn } from '../support/world.js';

const assembly = useFolder();
let template;
const all = (type) => resourcesOf(template, type);
const functionNamed = (name) => all('Lambda::Function').find(({ id }) => id.toLowerCase().startsWith(name));

// cdk.json turns on the CDK's validator, and the app adds cdk-nag. A finding of either fails this command.
beforeAll(async () => {
  await outputOf(tool('cdk'), ['synth', '--quiet', '--no-notices', '--output', assembly]);
  template = JSON.parse(readFileSync(join(assembly, 'LambdaLimiter.template.json'), 'utf8'));
});

describe('the template', () => {
  test('keeps the logical ids of what holds state', () => {
    expect([...all('DynamoDB::Table'), ...all('SecretsManager::Secret')].map(({ id }) => id)).toEqual([
      'LimiterTable04AFA56C',
      'AccountsBE8A900E',
      'LimiterSecretCCC45D2D',
    ]);
  });

  test("keeps the secret's generation block, since a change would make a new secret", () => {
    expect(all('SecretsManager::Secret')[0].GenerateSecretString).toEqual({
      ExcludePunctuation: true,
      PasswordLength: 64,
    });
  });

  test('has an on-demand limiter table with TTL, and retains the accounts with point-in-time recovery', () => {
    const [limiter, accounts] = all('DynamoDB::Table');
    const { TableName: _, ...definition } = tableDefinition('any');
    expect(limiter).toMatchObject({
      ...definition,
      TimeToLiveSpecification: { AttributeName: 'expiresAt', Enabled: true },
    });
    expect(accounts.PointInTimeRecoverySpecification).toEqual({ PointInTimeRecoveryEnabled: true });
    expect(template.Resources[accounts.id].DeletionPolicy).toBe('Retain');
  });

  test('runs Node 24 on ARM64 with log retention, and needs nothing that a new account lacks', () => {
    expect(all('Lambda::Function')).toHaveLength(4);
    for (const fn of all('Lambda::Function')) {
      expect(fn).toMatchObject({ Runtime: 'nodejs24.x', Architectures: ['arm64'] });
      expect(fn).not.toHaveProperty('ReservedConcurrentExecutions');
      expect(all('Logs::LogGroup').find(({ id }) => id === fn.LoggingConfig.LogGroup).RetentionInDays).toBe(30);
    }
    expect(all('ApiGateway::RestApi')).toMatchObject([{ EndpointConfiguration: { Types: ['REGIONAL'] } }]);
    expect(all('ApiGateway::Account')).toEqual([]);
    expect(JSON.stringify(template)).not.toContain('demo@example.com');
  });

  test('puts WAF on the stage, by the connecting address, and tighter on any spelling of /login', () => {
    const [acl] = all('WAFv2::WebACL');
    const [stage] = all('ApiGateway::Stage');
    expect(all('WAFv2::WebACLAssociation')).toMatchObject([
      { WebACLArn: acl.id, ResourceArn: expect.stringContaining(`/stages/${stage.id}`) },
    ]);
    const match = {
      SearchString: '/login',
      PositionalConstraint: 'CONTAINS',
      TextTransformations: [{ Type: 'URL_DECODE' }, { Type: 'NORMALIZE_PATH' }, { Type: 'LOWERCASE' }],
    };
    expect(acl.Rules.map(({ Statement }) => Statement.RateBasedStatement)).toMatchObject([
      { Limit: 300, AggregateKeyType: 'IP', ScopeDownStatement: { ByteMatchStatement: match } },
      { Limit: 2000, AggregateKeyType: 'IP', EvaluationWindowSec: 60 },
    ]);
  });

  test('throttles the stage and each route as the route table says', () => {
    const throttles = all('ApiGateway::Stage')[0].MethodSettings.map(
      (setting) =>
        `${setting.HttpMethod} ${setting.ResourcePath.replace(/^\/~1|~1/g, '/')} ${setting.ThrottlingRateLimit}`,
    );
    const routes = Object.values(routeTable(toSettings()));
    expect(throttles).toEqual(['* /* 200', ...routes.map((r) => `${r.method} ${r.path} ${r.throttle.rateLimit}`)]);
  });

  test('gives each service a key and a usage plan, for the one internal route', () => {
    expect(all('ApiGateway::UsagePlanKey').map(({ KeyId }) => KeyId)).toEqual(
      all('ApiGateway::ApiKey').map(({ id }) => id),
    );
    expect(all('ApiGateway::UsagePlan').map(({ Throttle }) => Throttle.RateLimit)).toEqual([40, 5]);
    expect(all('ApiGateway::Method').filter(({ ApiKeyRequired }) => ApiKeyRequired)).toMatchObject([
      { Integration: { Uri: expect.stringContaining(functionNamed('whoami').id) } },
    ]);
  });

  test('has no source of a 429 without Retry-After, CORS and the wait in its body', () => {
    const gateway = all('ApiGateway::GatewayResponse').filter(({ StatusCode }) => StatusCode === '429');
    expect(gateway.map(({ ResponseType }) => ResponseType).sort()).toEqual(['QUOTA_EXCEEDED', 'THROTTLED']);
    const [acl] = all('WAFv2::WebACL');
    const replies = [
      ...gateway.map(({ ResponseParameters, ResponseTemplates }) => ({
        statusCode: 429,
        headers: Object.entries(ResponseParameters).map(([name, value]) => [name.split('.')[2], value.slice(1, -1)]),
        body: ResponseTemplates['application/json'],
      })),
      ...acl.Rules.map(({ Action }) => Action.Block.CustomResponse).map((response) => ({
        statusCode: response.ResponseCode,
        headers: [
          ['Content-Type', 'application/json'],
          ...response.ResponseHeaders.map(({ Name, Value }) => [Name, Value]),
        ],
        body: acl.CustomResponseBodies[response.CustomResponseBodyKey].Content,
      })),
    ].map(received);
    expect(JSON.stringify(template).match(/"(StatusCode|ResponseCode)":"?429/g)).toHaveLength(replies.length);
    for (const reply of replies) {
      expectDocumented('POST', '/login', reply);
      expect(reply.body.retryAfterSeconds).toBe(Number(reply.headers.get('Retry-After')));
      expect(reply.headers.get('Access-Control-Expose-Headers')).toBe('Retry-After');
    }
  });

  test('has no mail route, and no response that AWS would ignore', () => {
    expect(JSON.stringify(template)).not.toMatch(/ses:|unlock-link|REQUEST_TOO_LARGE/);
  });

  test("has the SAM example's table and grants", () => {
    const sam = parse(readFileSync('docs/examples/template.yaml', 'utf8'));
    const { id, ...table } = all('DynamoDB::Table')[0];
    expect(sam.Resources.LimiterTable.Properties).toEqual(table);
    const summary = (grants) => grants.map(({ action, Action = action, Condition }) => [Action, Condition]).sort();
    const granted = grantsOf(template, functionNamed('whoami')).filter(({ action }) => !action.startsWith('logs:'));
    const statements = sam.Resources.Login.Properties.Policies[0].Statement;
    expect(summary(statements.slice(0, -1))).toEqual(summary(granted));
    expect(statements.at(-1)).toEqual({ ...statements.at(-2), Action: ['dynamodb:Query', 'dynamodb:DeleteItem'] });
    expect(functionNamed('me').Environment.Variables).toMatchObject(
      Object.fromEntries(
        Object.keys(sam.Resources.Login.Properties.Environment.Variables).map((name) => [name, expect.any(String)]),
      ),
    );
  });

  test('has the outputs that the CLI reads', () => {
    expect(Object.keys(template.Outputs)).toEqual(
      expect.arrayContaining(['Url', 'LimiterTableName', 'LimiterSecretArn', 'AccountsTableName', 'Limiters']),
    );
  });
});

describe("the bundles, with the template's environment", () => {
  let deployment;
  beforeAll(async () => {
    deployment = await deployLocally(template, assembly);
    await accountsTable('AccountsBE8A900E', deployment.client).add('alice@example.org', 'right-password');
  });
  afterAll(() => deployment.stop());

  function expectExactGrants(fn, sent) {
    const grants = grantsOf(template, fn).filter(({ action }) => !action.startsWith('logs:'));
    const names = (list) => new Set(list.map(({ action, resource }) => `${action} ${resource}`));
    expect(names(sent)).toEqual(names(grants));
    expect(all('IAM::Role').find(({ id }) => id === fn.Role)).not.toHaveProperty('ManagedPolicyArns');
    // The policy's key is outside this prefix, so no function can write it.
    for (const { Condition } of grants.filter(({ action }) => action === 'dynamodb:UpdateItem')) {
      expect(Condition).toEqual({ 'ForAllValues:StringLike': { 'dynamodb:LeadingKeys': ['v1#*'] } });
    }
    for (const { action, leadingKey } of sent)
      expect(action === 'dynamodb:UpdateItem' && !/^v1#/.test(leadingKey)).toBe(false);
  }

  test('go through the whole lockout, within exactly what the role allows, and log no secret', async () => {
    const instances = await inTurn(2, () => deployment.start(functionNamed('login')));
    const me = await deployment.start(functionNamed('me'));
    const signIn = async (index, password, ip) =>
      received(await instances[index % 2].invoke(restEvent({ ip, body: { username: 'alice@example.org', password } })));

    const replies = await inTurn(6, (index) => signIn(index, index < 5 ? 'wrong-password' : 'right-password'));
    expect(replies.map(({ status }) => status)).toEqual([401, 401, 401, 401, 401, 429]);
    const { token } = (await signIn(0, 'right-password', '198.51.100.1')).body;
    const event = restEvent({ method: 'GET', path: '/me', headers: { Authorization: `Bearer ${token}` } });
    expect(received(await me.invoke(event)).body).toEqual({ username: 'alice@example.org' });

    expectExactGrants(functionNamed('login'), instances[0].sent());
    expectExactGrants(functionNamed('me'), me.sent());
    const log = () => instances.flatMap(({ output }) => output).join('\n');
    await until(() => expect(log()).toMatch(/"message":"locked".*"function_request_id":"request-1"/));
    expect(log()).not.toMatch(/alice|-password|203\.0\.113|198\.51\.100/);
    expect(log()).not.toContain(token);
  });

  test.each(['login', 'me', 'whoami'])('%s answers a flood with a documented 429', async (name) => {
    const { method, path } = routeTable(toSettings())[name];
    const reports = all('ApiGateway::ApiKey').find(({ Description }) => Description.includes('reports'));
    const instance = await deployment.start(functionNamed(name));
    const event = restEvent({ method, path, ip: '192.0.2.1', identity: { apiKeyId: reports.id } });
    const replies = await inTurn(name === 'whoami' ? 70 : 130, async () => received(await instance.invoke(event)));
    const refused = replies.find(({ status }) => status === 429);
    expectDocumented(method, path, refused);
    const limiter = { login: 'login-requests', me: 'me', whoami: 'service-reports' }[name];
    expect(refused.headers.get('RateLimit')).toContain(`"${limiter}";a=0`);
    if (name === 'whoami') expectExactGrants(functionNamed(name), instance.sent());
  });

  test('serve the page with no AWS call and no grant', async () => {
    const page = await deployment.start(functionNamed('page'));
    expect((await page.invoke(restEvent({ method: 'GET', path: '/' }))).body).toContain('<title>Sign in</title>');
    expectExactGrants(functionNamed('page'), page.sent());
  });
});
