import { readFileSync } from 'node:fs';
import { Logger } from '@aws-lambda-powertools/logger';
import { App, Stack } from 'aws-cdk-lib';
import { MockIntegration, RestApi } from 'aws-cdk-lib/aws-apigateway';
import { LogGroup } from 'aws-cdk-lib/aws-logs';
import { beforeAll, expect, test, vi } from 'vitest';
import { EdgeRateLimit, LimiterMonitoring, LimiterTable } from '../../lib/index.js';
import { powertoolsEvents } from '../../src/adapters/powertools.js';
import { useFolder } from '../support/processes.js';
import { resourcesOf } from '../support/template.js';
import { attempt, createWorld, fail } from '../support/world.js';

const outdir = useFolder();
const SERVICE = 'Shop';
let template;
let emitted;

const identity = (namespace, name, dimensions, service) => `${namespace} ${name} ${dimensions.toSorted()} ${service}`;

/** Each metric that real limiters print, through a day that has everything in it. */
async function emitMetrics() {
  const write = vi.spyOn(process.stdout, 'write').mockImplementation(() => true);
  const onEvent = powertoolsEvents({ logger: new Logger({ logLevel: 'SILENT' }), service: SERVICE });
  const rules = {
    pair: { by: 'resource+ip' },
    candidate: { by: 'resource', maxFailures: 3 },
    site: { by: 'site', maxFailures: 5 },
  };
  const lockout = createWorld().lockout({ rules, onEvent });
  await fail(lockout, 1);
  await attempt(lockout, 'success');
  await fail(lockout, 6);
  await createWorld(() => ({ write: () => Promise.reject(new Error('down')) }))
    .limiter({ onEvent })
    .take('k');
  const lines = write.mock.calls.map(([line]) => JSON.parse(line));
  write.mockRestore();
  return lines.flatMap((line) => {
    const [{ Namespace, Dimensions, Metrics }] = line._aws.CloudWatchMetrics;
    return Metrics.map(({ Name }) => ({ Name, line, id: identity(Namespace, Name, Dimensions[0], line.service) }));
  });
}

beforeAll(async () => {
  emitted = await emitMetrics();
  const app = new App({ outdir });
  const stack = new Stack(app, SERVICE);
  const api = new RestApi(stack, 'Api');
  api.root.addMethod('GET', new MockIntegration());
  const edge = new EdgeRateLimit(stack, 'Edge', { stage: api.deploymentStage });
  new LimiterMonitoring(stack, 'Monitoring', {
    table: new LimiterTable(stack, 'Limiter'),
    api,
    edge,
    logGroups: [new LogGroup(stack, 'Logs')],
  });
  template = app.synth().stacks[0].template;
});

test('the alarms and widgets name exactly the metrics that the code emits, with the same dimensions', () => {
  const inAlarms = resourcesOf(template, 'CloudWatch::Alarm')
    .filter(({ Namespace }) => Namespace && !Namespace.startsWith('AWS/'))
    .map(({ Namespace, MetricName, Dimensions }) =>
      identity(
        Namespace,
        MetricName,
        Dimensions.map(({ Name }) => Name),
        Dimensions[0].Value,
      ),
    );
  const inWidgets = JSON.parse(resourcesOf(template, 'CloudWatch::Dashboard')[0].DashboardBody)
    .widgets.flatMap(({ properties }) => properties.metrics ?? [])
    .flatMap(([first, name, dimension, value]) => {
      if (typeof first === 'string') return first.startsWith('AWS/') ? [] : identity(first, name, [dimension], value);
      const [, schema, searched, service] = /\{(.+)\} MetricName="(.+)" service="(.+)"/.exec(first.expression) ?? [];
      return schema ? identity(schema.split(',')[0], searched, schema.split(',').slice(1), service) : [];
    });
  expect(new Set([...inAlarms, ...inWidgets])).toEqual(new Set(emitted.map(({ id }) => id)));
});

test("a shadow rule's would-have-refused count is a metric of that rule", () => {
  const lines = emitted.filter(({ Name }) => Name === 'WouldRefuse').map(({ line }) => line);
  expect(lines).toMatchObject(Array(3).fill({ limiter: 'login', rule: 'candidate', WouldRefuse: 1 }));
});

test('the dashboard ranks clients and accounts by fields that a failed line has', async () => {
  const world = createWorld();
  await fail(world.lockout(), 1);
  const { widgets } = JSON.parse(resourcesOf(template, 'CloudWatch::Dashboard')[0].DashboardBody);
  const rankings = widgets.flatMap(({ properties: { query } }) => {
    const [, type, distinct, by, sort] =
      /type = "(\w+)".*count_distinct\((\w+)\).* by (\w+).*sort (\w+)/s.exec(query) ?? [];
    return type && distinct in world.eventsOf(type)[0] && by in world.eventsOf(type)[0] ? `${by} by ${sort}` : [];
  });
  expect(rankings).toEqual(['client by failures', 'client by accounts', 'key by failures', 'key by clients']);
  expect(JSON.stringify(template)).not.toContain('FILL');
});

test('no metric carries a key or a client', () => {
  expect(JSON.stringify(emitted)).not.toContain('v1#');
});

test('each of the seven alarms goes to the topic, and has its section in the runbook', () => {
  const alarms = resourcesOf(template, 'CloudWatch::Alarm');
  const runbook = readFileSync('docs/operating.md', 'utf8');
  expect(alarms).toHaveLength(7);
  for (const { AlarmActions, AlarmDescription } of alarms) {
    expect(AlarmActions).toEqual(resourcesOf(template, 'SNS::Topic').map(({ id }) => id));
    expect(runbook).toContain(`### ${/See (\w+) in/.exec(AlarmDescription)[1]}\n`);
  }
});
