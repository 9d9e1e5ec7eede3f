import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { App, Aws, Duration, Fn, SecretValue, Stack } from 'aws-cdk-lib';
import { MockIntegration, ResponseType, RestApi } from 'aws-cdk-lib/aws-apigateway';
import { HttpApi } from 'aws-cdk-lib/aws-apigatewayv2';
import { Table, TableV2 } from 'aws-cdk-lib/aws-dynamodb';
import { AccountRootPrincipal, AnyPrincipal, PolicyStatement, Role } from 'aws-cdk-lib/aws-iam';
import { CfnWebACL } from 'aws-cdk-lib/aws-wafv2';
import { describe, expect, onTestFinished, test } from 'vitest';
import { addLoginStack } from '../../lib/app/app.js';
import { EdgeRateLimit, LimiterMonitoring, LimiterTable, RateLimitAuthorizer } from '../../lib/index.js';
import { authorizerEvent } from '../support/events.js';
import { until, useFolder } from '../support/processes.js';
import { deployLocally, grantsOf, resourcesOf } from '../support/template.js';
import { inTurn, times } from '../support/world.js';

const folder = useFolder();
let apps = 0;

function newApp(context) {
  const validated = { '@aws-cdk/core:validateAgainstDefaultRules': true, ...context };
  return new App({ outdir: join(folder, `${apps++}`), context: validated });
}

function newStack() {
  const app = newApp();
  const stack = new Stack(app, 'Theirs');
  const api = new RestApi(stack, 'Api', { cloudWatchRole: false });
  api.root.addMethod('GET', new MockIntegration());
  return { app, stack, api, table: new LimiterTable(stack, 'Limiter'), synth: () => app.synth().stacks[0].template };
}

const BEHIND_CLOUDFRONT = {
  address: 'cloudfront',
  proxySecretArn: 'arn:aws:secretsmanager:us-east-1:111111111111:secret:proxy-AbC123',
};

const warningsOf = (app) => app.synth().stacks[0].messages.map(({ entry }) => entry.data);
const servicesOf = (count, limit) =>
  Object.fromEntries(times(count, (index) => [`service-number-${index}`, { limit, window: '1s' }]));

describe('RateLimitAuthorizer', () => {
  function guard({ stack, api, table }, name, quota) {
    const authorizer = new RateLimitAuthorizer(stack, name, { api, table, name, ...quota });
    api.root.addResource(name).addMethod('GET', new MockIntegration(), { authorizer });
  }

  test('is never cached, and its one 429 has the longest wait in the header and the exact one in the body', () => {
    const theirs = newStack();
    guard(theirs, 'search', { limit: 60, window: '1m' });
    guard(theirs, 'export', { limit: 2, window: '1h' });
    const template = theirs.synth();
    expect(resourcesOf(template, 'ApiGateway::Authorizer')).toMatchObject(
      Array(2).fill({ Type: 'REQUEST', AuthorizerResultTtlInSeconds: 0 }),
    );
    expect(resourcesOf(template, 'ApiGateway::GatewayResponse')).toMatchObject([
      {
        ResponseType: 'ACCESS_DENIED',
        StatusCode: '429',
        ResponseParameters: { 'gatewayresponse.header.Retry-After': "'3601'" },
        ResponseTemplates: { 'application/json': expect.stringContaining('$context.authorizer.') },
      },
    ]);
  });

  test('ships a bundle that counts by the configured address', async () => {
    const theirs = newStack();
    guard(theirs, 'search', { limit: 2, window: '1d', address: { trustedHops: 1 } });
    const template = theirs.synth();
    const deployment = await deployLocally(template, theirs.app.outdir);
    onTestFinished(deployment.stop);
    const authorizer = await deployment.start(resourcesOf(template, 'Lambda::Function')[0]);
    const results = await inTurn(4, async (index) => {
      const headers = { 'X-Forwarded-For': index < 3 ? '192.0.2.1' : '192.0.2.2' };
      return authorizer.invoke(authorizerEvent({ headers }));
    });
    expect(results.map(({ policyDocument }) => policyDocument.Statement[0].Effect)).toEqual([
      'Allow',
      'Allow',
      'Deny',
      'Allow',
    ]);

    const [{ ResponseTemplates }] = resourcesOf(template, 'ApiGateway::GatewayResponse');
    const bodyFor = (context) =>
      JSON.parse(
        ResponseTemplates['application/json'].replace(
          /\$context\.authorizer\.(\w+)/g,
          (_, name) => context[name] ?? '',
        ),
      );
    expect(bodyFor(results[2].context).retryAfterSeconds).toBe(results[2].context.retryAfterSeconds);
    expect(bodyFor({})).toMatchObject({ status: 429, retryAfterSeconds: 0 });
  });

  test('publishes under the name that the alarms watch', async () => {
    const theirs = newStack();
    guard(theirs, 'search', { limit: 2, window: '1d' });
    new LimiterMonitoring(new Stack(theirs.app, 'Watch'), 'Monitoring', { table: theirs.table });
    const { template } = theirs.app.synth().getStackByName('Theirs');
    const deployment = await deployLocally(template, theirs.app.outdir);
    onTestFinished(deployment.stop);
    const authorizer = await deployment.start(resourcesOf(template, 'Lambda::Function')[0]);
    await authorizer.invoke(authorizerEvent());
    await until(() => expect(authorizer.output.join()).toMatch(/"service":"Watch","limiter":"search","Allowed":1/));
  });

  test('refuses an API with an ACCESS_DENIED response of its own', () => {
    const theirs = newStack();
    guard(theirs, 'search', { limit: 2, window: '1d' });
    theirs.api.addGatewayResponse('Own', { type: ResponseType.ACCESS_DENIED });
    expect(theirs.synth).toThrow(/Own.* is the API's ACCESS_DENIED response/);
  });

  test('takes a calendar window', () => {
    const theirs = newStack();
    guard(theirs, 'search', { limit: 60, window: 'calendar-day' });
    expect(JSON.stringify(theirs.synth())).toContain(`Retry-After":"'86400'"`);
  });

  test('refuses a bad limit at synth', () => {
    expect(() => guard(newStack(), 'search', { limit: 60, window: 60 })).toThrow(/window is 60; give a duration/);
  });
});

test.each([
  [{ limit: 9 }, /limit is 9; give a whole number from 10/],
  [{ window: '3m' }, /WAF counts only over/],
  [
    { paths: Object.fromEntries(times(10, (index) => [`/p${index}`, 10])) },
    /would have 11 rate rules, and WAF takes 10/,
  ],
  [{ paths: { ['/'.padEnd(201, 'x')]: 10 } }, /at most 200 characters/],
  [{ stage: undefined }, /stage is missing/],
  [{ paths: { login: 10 } }, /give a literal path/],
])('EdgeRateLimit refuses case %#', (props, message) => {
  const { stack, api } = newStack();
  expect(() => new EdgeRateLimit(stack, 'Edge', { stage: api.deploymentStage, ...props })).toThrow(message);
});

test('grantUnlock adds queries and deletions, on counters only', () => {
  const { stack, table, synth } = newStack();
  table.grantUnlock(new Role(stack, 'Reset', { assumedBy: new AccountRootPrincipal() }));
  const template = synth();
  const grants = grantsOf(template, { Role: resourcesOf(template, 'IAM::Role')[0].id });
  expect(grants.filter(({ Condition }) => Condition).map(({ action }) => action)).toEqual(
    ['UpdateItem', 'Query', 'DeleteItem'].map((action) => `dynamodb:${action}`),
  );
});

test('an unknown prop of LimiterTable is a warning that names it', () => {
  const { app, stack } = newStack();
  new LimiterTable(stack, 'Other', { removalPolicies: 'retain' });
  expect(warningsOf(app)).toEqual([expect.stringMatching(/^removalPolicies is not a prop of LimiterTable/)]);
});

describe('settings from context', () => {
  test('reach the handlers, WAF, CORS, the role and the alarm topic, and still pass the validators', () => {
    const secretArn = 'arn:aws:secretsmanager:us-east-1:123456789012:secret:captcha-abcdef';
    const app = newApp({
      maxFailures: '3',
      lockFor: '5m,1h',
      maxFailure: 1,
      wafLimit: 5000,
      corsOrigin: 'https://app.example.com',
      alarmEmail: 'ops@example.com',
      captcha: { provider: 'turnstile', siteKey: 'key', secretArn },
    });
    addLoginStack(app);
    const { template, messages } = app.synth().stacks[0];
    expect(messages.map(({ entry }) => entry.data)).toEqual([expect.stringMatching(/^maxFailure is not a setting/)]);
    const login = resourcesOf(template, 'Lambda::Function').find(({ id }) => id.startsWith('Login'));
    const settings = JSON.parse(login.Environment.Variables.API_SETTINGS);
    expect(settings).toMatchObject({ maxFailures: 3, lockFor: ['5m', '1h'], accountRule: 'challenge' });
    expect(grantsOf(template, login).map(({ resource }) => resource)).toContain(secretArn);
    expect(JSON.stringify(resourcesOf(template, 'WAFv2::WebACL'))).toMatch(/"Limit":5000/);
    expect(resourcesOf(template, 'ApiGateway::Method').map(({ HttpMethod }) => HttpMethod)).toContain('OPTIONS');
    expect(resourcesOf(template, 'SNS::Subscription')).toMatchObject([{ Endpoint: 'ops@example.com' }]);
  });

  test('with mail, one function may send it; a proxy and a throttle past the quota are warned of', () => {
    const app = newApp({
      pageUrl: 'https://login.example.com/',
      mailFrom: 'login@example.com',
      ...BEHIND_CLOUDFRONT,
      services: servicesOf(30, 9000),
    });
    addLoginStack(app);
    expect(warningsOf(app)).toEqual(
      expect.arrayContaining([expect.stringMatching(/WAF counts your proxy/), expect.stringMatching(/capped at 2500/)]),
    );
    const { template } = app.synth().stacks[0];
    expect(Math.max(...JSON.stringify(template).match(/(?<=RateLimit":)\d+/g))).toBe(2500);
    const functions = resourcesOf(template, 'Lambda::Function');
    const those = (has) => functions.filter(has).map(({ id }) => id.slice(0, -8));
    const bundleOf = ({ Code }) =>
      readFileSync(join(app.outdir, `asset.${Code.S3Key.replace('.zip', '')}`, 'index.mjs'), 'utf8');
    expect(those((fn) => grantsOf(template, fn).some(({ action }) => action.startsWith('ses:')))).toEqual([
      'UnlockLink',
    ]);
    expect(those((fn) => bundleOf(fn).includes('outbound-emails'))).toEqual(['UnlockLink']);
    expect(those((fn) => JSON.stringify(fn.Environment).includes('service-number'))).toEqual(['Whoami']);
    expect(JSON.parse(functions[0].Environment.Variables.API_SETTINGS)).toMatchObject({
      accountRule: 'enforce',
      address: 'cloudfront',
    });
  });

  test.each([
    [
      { services: servicesOf(45, 1) },
      /environment of Whoami would be about \d+ bytes, and Lambda takes 4 kB; give fewer/,
    ],
    [{ window: '300' }, /window is 300; give a duration/],
    [{ accountRule: 'challenge' }, /no CAPTCHA to solve/],
    [{ corsOrigin: '*' }, /give one origin/],
    [{ address: 'cloudfront' }, /going round your proxy; .* set proxySecretArn/],
    [{ address: { trustedHops: 1 } }, /set proxySecretArn/],
    [{ ...BEHIND_CLOUDFRONT, mailFrom: 'a@example.com' }, /where mailed links lead; set pageUrl/],
    [
      {
        ...BEHIND_CLOUDFRONT,
        captcha: { provider: 'turnstile', siteKey: 'k', secretArn: BEHIND_CLOUDFRONT.proxySecretArn },
      },
      /set captcha.hostname/,
    ],
    [{ domainName: 'login.example.com' }, /certificateArn is missing/],
  ])('refuse case %#', (context, message) => {
    expect(() => addLoginStack(newApp(context))).toThrow(message);
  });
});

test('the stack follows its own domain, a cap on memory and a proxy', () => {
  const app = newApp({
    ...BEHIND_CLOUDFRONT,
    wafLimit: 1_000_000,
    mailFrom: 'login@example.com',
    memorySize: 512,
    domainName: 'login.example.com',
    certificateArn: 'arn:aws:acm:us-east-1:111111111111:certificate/1',
  });
  addLoginStack(app);
  const { template } = app.synth().stacks[0];
  const functions = resourcesOf(template, 'Lambda::Function');
  expect(new Set(functions.map(({ MemorySize }) => MemorySize))).toEqual(new Set([256, 512]));
  expect(functions.flatMap(({ Environment }) => Environment.Variables.PAGE_URL ?? [])).toEqual([
    'https://login.example.com/',
  ]);
  expect(resourcesOf(template, 'ApiGateway::BasePathMapping')).toHaveLength(1);
  expect(template.Outputs).toMatchObject({ Url: { Value: 'https://login.example.com/' }, DomainTarget: {} });
  expect(JSON.stringify(template)).toContain(':configuration-set/*');
  const [closed, login] = resourcesOf(template, 'WAFv2::WebACL')[0].Rules;
  expect([closed.Action, closed.Statement.NotStatement.Statement.ByteMatchStatement.SearchString]).toEqual([
    { Block: {} },
    expect.stringContaining(`{{resolve:secretsmanager:${BEHIND_CLOUDFRONT.proxySecretArn}`),
  ]);
  expect(login.Statement.RateBasedStatement.Limit).toBe(500_000);
});

const OTHER_ACTION = 'execute-api:InvalidateCache';
const OFFICE = { 'aws:SourceIp': '192.0.2.0/24' };

test.each([
  ['allows only some addresses', [{ conditions: { IpAddress: OFFICE } }], true],
  ['allows some a wildcard action', [{ conditions: { IpAddress: OFFICE }, actions: ['execute-api:Inv*'] }], true],
  [
    'has opposites that leave a gap',
    [
      { conditions: { 'ForAnyValue:IpAddress': OFFICE } },
      { effect: 'Deny', conditions: { 'ForAnyValue:NotIpAddress': OFFICE } },
    ],
    true,
  ],
  [
    'has opposites with two keys',
    [
      { conditions: { StringEquals: { a: 'x', b: 'y' } } },
      { effect: 'Deny', conditions: { StringNotEquals: { a: 'x', b: 'y' } } },
    ],
    true,
  ],
  ['allows only an account', [{ principals: [new AccountRootPrincipal()] }], true],
  ['allows only one path', [{ resources: ['execute-api:/prod/GET/public'] }], true],
  ['allows all only another action', [{ conditions: { IpAddress: OFFICE } }, { actions: [OTHER_ACTION] }], true],
  [
    'denies the others only another action',
    [
      { conditions: { IpAddress: OFFICE } },
      { effect: 'Deny', conditions: { NotIpAddress: OFFICE }, actions: [OTHER_ACTION] },
    ],
    true,
  ],
  [
    'allows all, by an ARN with tokens',
    [{ resources: [`arn:aws:execute-api:${Aws.REGION}:${Aws.ACCOUNT_ID}:*/*`] }],
    false,
  ],
  ['allows all, and denies the others', [{}, { effect: 'Deny', conditions: { NotIpAddress: OFFICE } }], false],
  [
    'allows some, and denies the others',
    [{ conditions: { IpAddress: OFFICE } }, { effect: 'Deny', conditions: { NotIpAddress: OFFICE } }],
    false,
  ],
])('an authorizer on an API whose policy %s', (_, statements, isRefused) => {
  const { stack, api, table, synth } = newStack();
  const authorizer = new RateLimitAuthorizer(stack, 'Limit', { api, table, name: 'search', limit: 1, window: '1m' });
  api.root.addMethod('POST', new MockIntegration(), { authorizer });
  const common = { actions: ['execute-api:Invoke'], principals: [new AnyPrincipal()], resources: ['execute-api:/*'] };
  for (const own of statements) api.addToResourcePolicy(new PolicyStatement({ ...common, ...own }));
  if (isRefused) expect(synth).toThrow(/would let in the rest.*explicit Deny/);
  else expect(resourcesOf(synth(), 'ApiGateway::Authorizer')).toHaveLength(1);
});

const OFFICE_ONLY = {
  Statement: [
    { Effect: 'Allow', Principal: '*', Action: 'execute-api:Invoke', Resource: '*', Condition: { IpAddress: OFFICE } },
  ],
};

test.each([
  ['an override', 'Policy', OFFICE_ONLY, /would let in the rest/],
  ['an OpenAPI body', 'Body', { 'x-amazon-apigateway-policy': OFFICE_ONLY }, /would let in the rest/],
  ['a condition', 'Policy', Fn.conditionIf('IsPrivate', OFFICE_ONLY, Aws.NO_VALUE), /cannot be read at synth/],
])('an authorizer is refused on an API that is closed through %s', (_, property, value, message) => {
  const { stack, api, table, synth } = newStack();
  const authorizer = new RateLimitAuthorizer(stack, 'Limit', { api, table, name: 'search', limit: 1, window: '1m' });
  api.root.addMethod('POST', new MockIntegration(), { authorizer });
  api.node.defaultChild.addPropertyOverride(property, value);
  expect(synth).toThrow(message);
});

test('an HTTP API gets its alarm, and the constructs that cannot take one name the alternative', () => {
  const { stack, table, synth } = newStack();
  const api = new HttpApi(stack, 'Http');
  new LimiterMonitoring(stack, 'Monitoring', { table, api });
  expect(() => new EdgeRateLimit(stack, 'Edge', { stage: api.defaultStage })).toThrow(/HTTP API, so put CloudFront/);
  const props = { api, table, name: 'search', limit: 1, window: '1m' };
  expect(() => new RateLimitAuthorizer(stack, 'Limit', props)).toThrow(/HTTP API .* use rateLimitGuard/);
  expect(resourcesOf(synth(), 'CloudWatch::Alarm')).toContainEqual(expect.objectContaining({ MetricName: '5xx' }));
});

describe('a web ACL of the app', () => {
  const visibilityConfig = { metricName: 'own', cloudWatchMetricsEnabled: true, sampledRequestsEnabled: false };
  const allow = (priority) => ({
    name: `Allow${priority}`,
    priority,
    action: { allow: {} },
    statement: { geoMatchStatement: { countryCodes: ['NZ'] } },
    visibilityConfig,
  });
  const ownAcl = (stack, props) =>
    new CfnWebACL(stack, 'Own', { scope: 'REGIONAL', defaultAction: { allow: {} }, visibilityConfig, ...props });

  test.each([0, 4])("checks the proxy's secret before a rule that allows, of priority %i", (priority) => {
    const { stack, synth } = newStack();
    const webAcl = ownAcl(stack, { rules: [allow(priority), allow(priority + 1)] });
    new EdgeRateLimit(stack, 'Edge', { webAcl, proxySecret: SecretValue.secretsManager('proxy') });
    const [{ Rules }] = resourcesOf(synth(), 'WAFv2::WebACL');
    const order = Rules.toSorted((a, b) => a.Priority - b.Priority).map(({ Name }) => Name.replace(/-.*/, ''));
    expect(order).toEqual(['OnlyThroughProxy', `Allow${priority}`, `Allow${priority + 1}`, 'AllPaths']);
    expect(new Set(Rules.map(({ Priority }) => Priority)).size).toBe(4);
  });

  test('for CloudFront has an alarm with no region, and takes no stage', () => {
    const { stack, api, table, synth } = newStack();
    const webAcl = ownAcl(stack, { scope: 'CLOUDFRONT' });
    new LimiterMonitoring(stack, 'Monitoring', { table, edge: new EdgeRateLimit(stack, 'Edge', { webAcl }) });
    const alarm = resourcesOf(synth(), 'CloudWatch::Alarm').find(({ MetricName }) => MetricName === 'BlockedRequests');
    expect(alarm.Dimensions.map(({ Name }) => Name)).toEqual(['Rule', 'WebACL']);
    expect(() => new EdgeRateLimit(stack, 'Other', { webAcl, stage: api.deploymentStage })).toThrow(/CLOUDFRONT/);
  });
});

describe.each([Table, TableV2])('a table of the app (%#)', (OwnTable) => {
  const good = {
    partitionKey: { name: 'PK', type: 'S' },
    sortKey: { name: 'SK', type: 'S' },
    timeToLiveAttribute: 'T',
  };
  function synthWith(props, attributes) {
    const { stack, synth } = newStack();
    new LimiterTable(stack, 'Shared', { table: new OwnTable(stack, 'Own', { ...good, ...props }), attributes });
    return synth();
  }

  test('is accepted with string keys and TTL', () => expect(() => synthWith({})).not.toThrow());

  test.each([
    [{ sortKey: { name: 'SK', type: 'N' } }, undefined, /sort key SK is not a string/],
    [{ partitionKey: { name: 'PK', type: 'B' } }, undefined, /partition key PK is not a string/],
    [{ timeToLiveAttribute: undefined }, undefined, /no TTL on expiresAt/],
    [{}, { ttl: 'other' }, /no TTL on other/],
    [{}, { sort: 'sk' }, /attributes.sort is sk/],
  ])('is refused in case %#', (props, attributes, message) =>
    expect(() => synthWith(props, attributes)).toThrow(message),
  );
});

describe('rotation', () => {
  const schedulesIn = (template) => resourcesOf(template, 'SecretsManager::RotationSchedule');

  test.each([
    [Duration.days(90), 'rate(90 days)'],
    ['4h', 'rate(4 hours)'],
  ])('has a schedule, and a function with only what it uses (%#)', async (rotateEvery, ScheduleExpression) => {
    const { app, stack, synth } = newStack();
    new LimiterTable(stack, 'Rotated', { rotateEvery });
    const template = synth();
    const [fn] = resourcesOf(template, 'Lambda::Function');
    const [schedule] = schedulesIn(template);
    expect(schedulesIn(template)).toMatchObject([
      { RotationRules: { ScheduleExpression }, RotateImmediatelyOnUpdate: false },
    ]);
    const grants = grantsOf(template, fn).filter(({ action }) => !action.startsWith('logs:'));
    expect(grants.map(({ action, resource }) => `${action} ${resource}`).sort()).toEqual(
      ['GetSecretValue', 'PutSecretValue', 'UpdateSecretVersionStage'].map(
        (one) => `secretsmanager:${one} ${schedule.SecretId}`,
      ),
    );
    const deployment = await deployLocally(template, app.outdir);
    onTestFinished(deployment.stop);
    const rotation = await deployment.start(fn);
    await rotation.invoke({
      Step: 'testSecret',
      SecretId: schedule.SecretId,
      ClientRequestToken: '0'.repeat(32),
      requestContext: {},
    });
    expect([rotation.sent().length, rotation.output]).toEqual([2, []]);
  });

  test.each([Duration.hours(3), '1001d', 90])('refuses a bad interval (%#)', (rotateEvery) => {
    expect(() => new LimiterTable(newStack().stack, 'Rotated', { rotateEvery })).toThrow(
      /rotateEvery is .* from 4 hours/,
    );
  });

  test('is a setting of the stack, which keeps its secret', () => {
    const app = newApp({ rotateSecretEvery: '90d' });
    addLoginStack(app);
    expect(schedulesIn(app.synth().stacks[0].template)).toMatchObject([
      { SecretId: expect.stringMatching(/^LimiterSecret/) },
    ]);
  });
});
