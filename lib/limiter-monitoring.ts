import { Duration, Stack } from 'aws-cdk-lib';
import type { RestApiBase } from 'aws-cdk-lib/aws-apigateway';
import type { IHttpApi } from 'aws-cdk-lib/aws-apigatewayv2';
import {
  Alarm,
  AlarmStatusWidget,
  Dashboard,
  GraphWidget,
  type IMetric,
  LogQueryWidget,
  MathExpression,
  Metric,
  TreatMissingData,
} from 'aws-cdk-lib/aws-cloudwatch';
import { SnsAction } from 'aws-cdk-lib/aws-cloudwatch-actions';
import { PolicyStatement, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import type { ILogGroup } from 'aws-cdk-lib/aws-logs';
import { type ITopic, Topic } from 'aws-cdk-lib/aws-sns';
import { EmailSubscription } from 'aws-cdk-lib/aws-sns-subscriptions';
import { Construct } from 'constructs';
import * as v from 'valibot';
import { METRIC_NAMESPACE, METRICS, type MetricName } from '../src/base/metrics.js';
import { check, fields, must, text, wholeNumber, withMethod } from '../src/base/validate.js';
import type { EdgeRateLimit } from './edge-rate-limit.js';
import type { LimiterTable } from './limiter-table.js';

export interface LimiterMonitoringProps {
  readonly table: LimiterTable;
  /**
   * The metrics' `service` dimension. A function that uses `powertoolsEvents` has to give it the same.
   * @default the stack's name
   */
  readonly service?: string;
  /** @default no 5xx alarm */
  readonly api?: RestApiBase | IHttpApi;
  /** @default no WAF alarm */
  readonly edge?: EdgeRateLimit;
  /**
   * A topic of your own. Its policy has to let CloudWatch publish.
   * @default a new topic
   */
  readonly topic?: ITopic;
  /**
   * Where your lockouts log, for the tables of the top clients and accounts.
   * @default no such tables
   */
  readonly logGroups?: readonly ILogGroup[];
  /** @default the topic has no subscriber */
  readonly alarmEmail?: string;
  /**
   * Locks begun in five minutes that count as a surge.
   * @default 50
   */
  readonly lockoutSurge?: number;
}

const period = Duration.minutes(5);

const propsSchema = fields({
  table: withMethod('connect', 'give a LimiterTable'),
  service: v.optional(must((name) => /^[^"'\\]+$/.test(String(name)), 'give a name without quotes or backslashes')),
  api: v.optional(withMethod('metricServerError', 'give a RestApi or an HttpApi')),
  edge: v.optional(withMethod('metricBlockedRequests', 'give an EdgeRateLimit')),
  topic: v.optional(withMethod('addSubscription', 'give an SNS topic')),
  logGroups: v.optional(must(Array.isArray, 'give a list of log groups')),
  alarmEmail: v.optional(text('give an email address')),
  lockoutSurge: v.optional(wholeNumber(1, 1e9)),
});

/**
 * A dashboard, and alarms that go to an SNS topic, over the metrics of the functions that are connected to the table.
 *
 * @example
 * new LimiterMonitoring(stack, 'Monitoring', { table, logGroups: [login.logGroup], alarmEmail: 'ops@example.com' });
 */
export class LimiterMonitoring extends Construct {
  readonly topic: ITopic;
  readonly dashboard: Dashboard;
  readonly alarms: readonly Alarm[];
  readonly #service: string;

  constructor(scope: Construct, id: string, props: LimiterMonitoringProps) {
    super(scope, id);
    check(propsSchema, props, 'INVALID_OPTIONS');
    this.#service = props.service ?? Stack.of(this).stackName;
    props.table.sendMetrics(this.#service);
    this.topic = props.topic ?? this.#createTopic();
    if (props.alarmEmail) this.topic.addSubscription(new EmailSubscription(props.alarmEmail));

    const { table } = props.table;
    const throttles = new MathExpression({
      label: 'Table throttles',
      // Plain arithmetic takes a missing value as 0. FILL could hold the alarm in OK while metrics are late.
      expression: 'reads + writes',
      usingMetrics: {
        reads: table.metric('ReadThrottleEvents', { statistic: 'Sum' }),
        writes: table.metric('WriteThrottleEvents', { statistic: 'Sum' }),
      },
      period,
    });
    const wafBlocks = props.edge?.metricBlockedRequests({ period });
    const serverErrors = props.api?.metricServerError({ period, statistic: 'Sum' });
    const lost = this.#total('ProtectionLost');
    const lockouts = this.#total('Lockouts');
    const underAttack = this.#total('AccountsUnderAttack');
    const stuffing = this.#total('SiteUnderAttack');

    this.alarms = [
      this.#alarm(
        'ProtectionLost',
        lost,
        1,
        'A limiter lacks its store, secret, policy, CAPTCHA provider or client address, or a mail failed.',
      ),
      this.#alarm('LockoutSurge', lockouts, props.lockoutSurge ?? 50, 'Many clients are being locked out.'),
      this.#alarm(
        'AccountUnderAttack',
        underAttack,
        1,
        "Wrong passwords used up one account's budget, so its rule has tripped.",
      ),
      this.#alarm('SiteUnderAttack', stuffing, 1, 'Strangers are failing on many accounts, as in credential stuffing.'),
      this.#alarm('WafBlocks', wafBlocks, 100, 'WAF is blocking a flood.'),
      this.#alarm('ServerErrors', serverErrors, 5, 'The API is answering with 5xx.'),
      this.#alarm('TableThrottles', throttles, 10, "DynamoDB is throttling the limiter's table."),
    ].flat();

    const graph = (title: string, ...metrics: (IMetric | undefined)[]): GraphWidget =>
      new GraphWidget({ title, width: 12, left: metrics.filter((metric) => metric !== undefined) });
    this.dashboard = new Dashboard(this, 'Dashboard', {
      widgets: [
        [new AlarmStatusWidget({ title: 'Alarms', alarms: [...this.alarms], width: 24, height: 2 })],
        [
          graph('Locks, beside sign-ins after failures', this.#each('LocksBegun'), this.#each('SignInsAfterFailures')),
          graph('Allowed and refused', this.#each('Allowed'), this.#each('Refused')),
        ],
        [graph('Failed attempts', this.#each('Failures')), graph('Attacks', underAttack, stuffing, wafBlocks)],
        [graph('Would have refused (shadow mode)', this.#each('WouldRefuse'))],
        [
          graph('Store latency, p99 (ms)', this.#each('StoreLatency', 'p99')),
          graph('Trouble', this.#each('Degraded'), throttles, serverErrors),
        ],
      ],
    });
    if (props.logGroups?.length) this.dashboard.addWidgets(...rankings(props.logGroups));
  }

  #createTopic(): ITopic {
    const topic = new Topic(this, 'Topic', { enforceSSL: true });
    // enforceSSL replaces the topic's default policy, which is what lets CloudWatch publish.
    topic.addToResourcePolicy(
      new PolicyStatement({
        principals: [new ServicePrincipal('cloudwatch.amazonaws.com')],
        actions: ['sns:Publish'],
        resources: [topic.topicArn],
        conditions: { StringEquals: { 'aws:SourceAccount': Stack.of(this).account } },
      }),
    );
    return topic;
  }

  #total(metricName: MetricName): Metric {
    const dimensionsMap = { service: this.#service };
    return new Metric({ namespace: METRIC_NAMESPACE, metricName, dimensionsMap, statistic: 'Sum', period });
  }

  /** One line for each limiter or rule. A search also finds the rules that a policy adds after the deploy. */
  #each(name: MetricName, statistic: string = 'Sum'): MathExpression {
    const schema = [METRIC_NAMESPACE, 'service', ...METRICS[name]].join(',');
    const expression = `SEARCH('{${schema}} MetricName="${name}" service="${this.#service}"', '${statistic}', 300)`;
    const label = [name, ...METRICS[name].map((dimension) => `\${PROP('Dim.${dimension}')}`)].join(' ');
    return new MathExpression({ expression, label, period });
  }

  #alarm(id: string, metric: IMetric | undefined, threshold: number, description: string): Alarm[] {
    if (!metric) return [];
    const alarm = new Alarm(this, id, {
      metric,
      threshold,
      evaluationPeriods: 1,
      treatMissingData: TreatMissingData.NOT_BREACHING,
      alarmDescription: `${description} See ${id} in lambda-limiter's docs/operating.md.`,
    });
    alarm.addAlarmAction(new SnsAction(this.topic));
    return [alarm];
  }
}

/** From the logs, because a metric for each client or account would be unbounded. */
function rankings(logGroups: readonly ILogGroup[]): LogQueryWidget[] {
  const ranking = (title: string, by: string, others: string, sort: string): LogQueryWidget =>
    new LogQueryWidget({
      title,
      width: 12,
      logGroupNames: logGroups.map(({ logGroupName }) => logGroupName),
      queryLines: [
        'filter type = "failed"',
        `stats count(*) as failures, ${others} by ${by}`,
        `sort ${sort} desc`,
        'limit 20',
      ],
    });
  const [accounts, clients] = ['count_distinct(key) as accounts', 'count_distinct(client) as clients'];
  return [
    ranking('Clients with the most failures', 'client', accounts, 'failures'),
    ranking('Clients that failed on the most accounts', 'client', accounts, 'accounts'),
    ranking('Accounts with the most failures', 'key', clients, 'failures'),
    ranking('Accounts that the most clients failed on', 'key', clients, 'clients'),
  ];
}
