import { RemovalPolicy } from 'aws-cdk-lib';
import { AttributeType, BillingMode, type ITable, Table } from 'aws-cdk-lib/aws-dynamodb';
import { Grant, type IGrantable } from 'aws-cdk-lib/aws-iam';
import type { Function as LambdaFunction } from 'aws-cdk-lib/aws-lambda';
import { type ISecret, Secret } from 'aws-cdk-lib/aws-secretsmanager';
import { Construct } from 'constructs';
import * as v from 'valibot';
import { METRICS_VARIABLE } from '../src/base/metrics.js';
import { check, withMethod } from '../src/base/validate.js';
import { COUNTER_PREFIX } from '../src/identity/keys.js';
import { POLICY_KEY } from '../src/policy/document.js';
import { attributesSchema, type TableAttributes, withDefaultNames } from '../src/store/dynamodb/format.js';
import { faultsOf, namesIn } from './own-table.js';
import { arnPatternOf, type Interval, intervalSchema, SecretRotation } from './secret-rotation.js';
import { warnOfUnknown } from './unknown-props.js';

export interface LimiterTableProps {
  /**
   * A table of your own, with a string partition key, a string sort key, and TTL turned on.
   * @default a new on-demand table
   */
  readonly table?: ITable;
  /**
   * The names of the table's keys and TTL attribute. Give `dynamoStore` the same.
   * @default those of a `Table` that this app defines, or else `pk`, `sk` and `expiresAt`
   */
  readonly attributes?: Partial<TableAttributes>;
  /**
   * A secret of your own: plain text of at least 32 characters.
   * @default a new generated secret
   */
  readonly secret?: ISecret;
  /**
   * How often Secrets Manager rotates the secret, such as `Duration.days(90)`. The first time is one interval after the
   * deploy. Every function that reads the secret must run release 0.3 or later by then.
   * @default never
   */
  readonly rotateEvery?: Interval;
  /**
   * For a new table and secret. Paid quotas and the live policy go with them.
   * @default RemovalPolicy.DESTROY
   */
  readonly removalPolicy?: RemovalPolicy;
}

const propsSchema = v.object({
  table: v.optional(withMethod('grantReadWriteData', 'give a DynamoDB table, such as Table.fromTableName(...)')),
  secret: v.optional(withMethod('grantRead', 'give a Secrets Manager secret, and never its value')),
  attributes: v.optional(attributesSchema),
  rotateEvery: v.optional(intervalSchema),
  removalPolicy: v.optional(v.unknown()),
});

/**
 * The table and the HMAC secret that any number of limiters can share.
 *
 * @example
 * new LimiterTable(stack, 'Limiter').connect(loginFunction);
 */
export class LimiterTable extends Construct {
  readonly table: ITable;
  readonly secret: ISecret;
  readonly attributes: TableAttributes;
  readonly #isShared: boolean;
  readonly #connected: LambdaFunction[] = [];
  #metricsService: string | undefined;

  constructor(scope: Construct, id: string, props: LimiterTableProps = {}) {
    super(scope, id);
    check(propsSchema, props, 'INVALID_OPTIONS');
    warnOfUnknown(this, 'a prop of LimiterTable', Object.keys(props), Object.keys(propsSchema.entries));
    const { removalPolicy = RemovalPolicy.DESTROY } = props;
    this.attributes = withDefaultNames({ ...namesIn(props.table), ...props.attributes });
    this.#isShared = props.table !== undefined;
    this.table =
      props.table ??
      new Table(this, 'Table', {
        partitionKey: { name: this.attributes.partition, type: AttributeType.STRING },
        sortKey: { name: this.attributes.sort, type: AttributeType.STRING },
        billingMode: BillingMode.PAY_PER_REQUEST,
        timeToLiveAttribute: this.attributes.ttl,
        removalPolicy,
      });
    this.secret =
      props.secret ??
      new Secret(this, 'Secret', {
        description: 'lambda-limiter HMAC key. Changing it resets every counter and trusted device.',
        generateSecretString: { passwordLength: 64, excludePunctuation: true },
        removalPolicy,
      });
    if (props.rotateEvery) new SecretRotation(this, 'Rotation', this.secret, props.rotateEvery);
    this.node.addValidation({ validate: () => faultsOf(props.table, this.attributes) });
  }

  /** Grants a function what a limiter needs, and sets LIMITER_TABLE_NAME and LIMITER_SECRET_ARN. */
  connect(fn: LambdaFunction): void {
    this.grantLimit(fn);
    fn.addEnvironment('LIMITER_TABLE_NAME', this.table.tableName);
    // For a secret that was imported by its name, the ARN is incomplete, and Secrets Manager may not find it.
    fn.addEnvironment('LIMITER_SECRET_ARN', this.secret.secretFullArn ?? this.secret.secretName);
    this.#connected.push(fn);
    if (this.#metricsService) fn.addEnvironment(METRICS_VARIABLE, this.#metricsService);
  }

  /** Makes every connected function send metrics under this `service`. LimiterMonitoring calls it. */
  sendMetrics(service: string): void {
    this.#metricsService = service;
    for (const fn of this.#connected) fn.addEnvironment(METRICS_VARIABLE, service);
  }

  /** Allows counting, `peek`, `adjust` and `trust`, and reading the live policy but not writing it. */
  grantLimit(grantee: IGrantable): Grant {
    const resourceArns = [arnPatternOf(this.secret)];
    this.secret.encryptionKey?.grantDecrypt(grantee);
    this.table.encryptionKey?.grantDecrypt(grantee);
    return Grant.addToPrincipal({ grantee, actions: ['secretsmanager:GetSecretValue'], resourceArns })
      .combine(
        this.#grant(grantee, ['GetItem'], this.#isShared ? [`${COUNTER_PREFIX}*`, POLICY_KEY.partition] : undefined),
      )
      .combine(this.#grant(grantee, ['UpdateItem'], [`${COUNTER_PREFIX}*`]));
  }

  /** Also allows `inspect`, `unlock` and a rate limiter's `reset`, as for a password-reset function. */
  grantUnlock(grantee: IGrantable): Grant {
    return this.grantLimit(grantee).combine(this.#grant(grantee, ['Query', 'DeleteItem'], [`${COUNTER_PREFIX}*`]));
  }

  #grant(grantee: IGrantable, actions: readonly string[], partitions: string[] | undefined): Grant {
    return Grant.addToPrincipal({
      grantee,
      actions: actions.map((action) => `dynamodb:${action}`),
      resourceArns: [this.table.tableArn],
      conditions: partitions && { 'ForAllValues:StringLike': { 'dynamodb:LeadingKeys': partitions } },
    });
  }
}
