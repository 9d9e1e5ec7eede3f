import { RemovalPolicy } from 'aws-cdk-lib';
import { AttributeType, BillingMode, Table } from 'aws-cdk-lib/aws-dynamodb';
import { Grant, type IGrantable } from 'aws-cdk-lib/aws-iam';
import type { Function as LambdaFunction } from 'aws-cdk-lib/aws-lambda';
import { Secret } from 'aws-cdk-lib/aws-secretsmanager';
import { Construct } from 'constructs';
import { COUNTER_PREFIX } from '../src/identity/keys.js';
import { withDefaultNames } from '../src/store/dynamodb/format.js';

const { partition: PARTITION_KEY, sort: SORT_KEY, ttl: TTL_ATTRIBUTE } = withDefaultNames();

export interface LimiterTableProps {
  /**
   * For the table and its secret. Counters are short-lived, but the live policy goes with them.
   * @default RemovalPolicy.DESTROY
   */
  readonly removalPolicy?: RemovalPolicy;
}

/** The table and the HMAC secret that any number of limiters can share. */
export class LimiterTable extends Construct {
  readonly table: Table;
  readonly secret: Secret;

  constructor(scope: Construct, id: string, { removalPolicy = RemovalPolicy.DESTROY }: LimiterTableProps = {}) {
    super(scope, id);
    this.table = new Table(this, 'Table', {
      partitionKey: { name: PARTITION_KEY, type: AttributeType.STRING },
      sortKey: { name: SORT_KEY, type: AttributeType.STRING },
      billingMode: BillingMode.PAY_PER_REQUEST,
      timeToLiveAttribute: TTL_ATTRIBUTE,
      removalPolicy,
    });
    this.secret = new Secret(this, 'Secret', {
      description: 'lambda-limiter HMAC key. Changing it resets every counter and trusted device.',
      generateSecretString: { passwordLength: 64, excludePunctuation: true },
      removalPolicy,
    });
  }

  /** Grants a function what a limiter needs, and sets LIMITER_TABLE_NAME and LIMITER_SECRET_ARN. */
  connect(fn: LambdaFunction): void {
    this.grantLimit(fn);
    fn.addEnvironment('LIMITER_TABLE_NAME', this.table.tableName);
    fn.addEnvironment('LIMITER_SECRET_ARN', this.secret.secretArn);
  }

  /** Allows counting, and reading the live policy but not writing it. */
  grantLimit(grantee: IGrantable): Grant {
    const readSecret = { grantee, actions: ['secretsmanager:GetSecretValue'], resourceArns: [this.secret.secretArn] };
    return Grant.addToPrincipal(readSecret)
      .combine(this.#grant(grantee, ['GetItem']))
      .combine(this.#grant(grantee, ['UpdateItem'], 'counters only'));
  }

  /** Also allows `inspect` and `unlock`, as for a password-reset function. */
  grantUnlock(grantee: IGrantable): Grant {
    return this.grantLimit(grantee).combine(this.#grant(grantee, ['Query', 'DeleteItem'], 'counters only'));
  }

  #grant(grantee: IGrantable, actions: readonly string[], scope?: 'counters only'): Grant {
    return Grant.addToPrincipal({
      grantee,
      actions: actions.map((action) => `dynamodb:${action}`),
      resourceArns: [this.table.tableArn],
      conditions: scope && { 'ForAllValues:StringLike': { 'dynamodb:LeadingKeys': [`${COUNTER_PREFIX}*`] } },
    });
  }
}
