import { Duration, Stack } from 'aws-cdk-lib';
import type { RestApiBase } from 'aws-cdk-lib/aws-apigateway';
import {
  Alarm,
  AlarmStatusWidget,
  Dashboard,
  GraphWidget,
  type IMetric,
  MathExpression,
  Metric,
  TreatMissingData,
} from 'aws-cdk-lib/aws-cloudwatch';
import { SnsAction } from 'aws-cdk-lib/aws-cloudwatch-actions';
import { PolicyStatement, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import { Topic } from 'aws-cdk-lib/aws-sns';
import { EmailSubscription } from 'aws-cdk-lib/aws-sns-subscriptions';
import { Construct } from 'constructs';
import * as v from 'valibot';
import { METRIC_NAMESPACE, METRICS, type MetricName } from '../src/adapters/metrics.js';
import { check, fields, must, text, wholeNumber, withMethod } from '../src/base/validate.js';
import type { EdgeRateLimit } from './edge-rate-limit.js';
import type { LimiterTable } from './limiter-table.js';

export interface LimiterMonitoringProps {
  readonly table: LimiterTable;
  /**
   * The `service` given to `powertoolsEvents`.
   * @default the stack's name
   */
  readonly service?: string;
  /** @default no 5xx alarm */
  readonly api?: RestApiBase;
  /** @default no WAF alarm */
  readonly edge?: EdgeRateLimit;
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
  api: v.optional(withMethod('metricServerError', 'give a RestApi')),
  edge: v.optional(withMethod('metricBlockedRequests', 'give an EdgeRateLimit')),
  alarmEmail: v.optional(text('give an email address')),
  lockoutSurge: v.optional(wholeNumber(1, 1e9)),
});

/** A dashboard, and alarms that go to an SNS topic, over the metrics of `powertoolsEvents`. */
export class LimiterMonitoring extends Construct {
  readonly topic: Topic;
  readonly dashboard: Dashboard;
  readonly alarms: readonly Alarm[];
  readonly #service: string;

  constructor(scope: Construct, id: string, props: LimiterMonitoringProps) {
    super(scope, id);
    check(propsSchema, props, 'INVALID_OPTIONS');
    this.#service = props.service ?? Stack.of(this).stackName;
    this.topic = this.#createTopic(props.alarmEmail);

    const { table } = props.table;
    const throttles = new MathExpression({
      label: 'Table throttles',
      expression: 'FILL(reads, 0) + FILL(writes, 0)',
      usingMetrics: {
        reads: table.metric('ReadThrottleEvents', { statistic: 'Sum' }),
        writes: table.metric('WriteThrottleEvents', { statistic: 'Sum' }),
      },
      period,
    });
    const wafBlocks = props.edge?.metricBlockedRequests({ period });
    const serverErrors = props.api?.metricServerError({ period });
    const [lost, lockouts, underAttack] = (['ProtectionLost', 'Lockouts', 'AccountsUnderAttack'] as const).map((name) =>
      this.#total(name),
    );

    this.alarms = [
      this.#alarm('ProtectionLost', lost, 1, 'A limiter lacks its store, policy, CAPTCHA provider or client address.'),
      this.#alarm('LockoutSurge', lockouts, props.lockoutSurge ?? 50, 'Many clients are being locked out.'),
      this.#alarm('AccountUnderAttack', underAttack, 1, "Failures from many addresses used up one account's budget."),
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
        [
          graph('Would have refused (shadow mode)', this.#each('WouldRefuse')),
          graph('Attacks', underAttack, wafBlocks),
        ],
        [
          graph('Store latency, p99 (ms)', this.#each('StoreLatency', 'p99')),
          graph('Trouble', this.#each('Degraded'), throttles, serverErrors),
        ],
      ],
    });
  }

  #createTopic(email: string | undefined): Topic {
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
    if (email) topic.addSubscription(new EmailSubscription(email));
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
