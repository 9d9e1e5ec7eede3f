// An app that already has a table, a secret, a topic and a web ACL.
import { App, Stack } from 'aws-cdk-lib';
import { AttributeType, BillingMode, Table } from 'aws-cdk-lib/aws-dynamodb';
import { Runtime } from 'aws-cdk-lib/aws-lambda';
import { NodejsFunction } from 'aws-cdk-lib/aws-lambda-nodejs';
import { Secret } from 'aws-cdk-lib/aws-secretsmanager';
import { Topic } from 'aws-cdk-lib/aws-sns';
import { CfnWebACL } from 'aws-cdk-lib/aws-wafv2';
import { EdgeRateLimit, LimiterMonitoring, LimiterTable } from 'lambda-limiter/cdk';

const stack = new Stack(new App(), 'Shop');
const ownTable = new Table(stack, 'OwnTable', {
  partitionKey: { name: 'PK', type: AttributeType.STRING },
  sortKey: { name: 'SK', type: AttributeType.STRING },
  timeToLiveAttribute: 'TTL',
  billingMode: BillingMode.PAY_PER_REQUEST,
});
const visibilityConfig = { metricName: 'own', cloudWatchMetricsEnabled: true, sampledRequestsEnabled: false };
const webAcl = new CfnWebACL(stack, 'OwnAcl', {
  scope: 'REGIONAL',
  defaultAction: { allow: {} },
  visibilityConfig,
  rules: [
    {
      name: 'own',
      priority: 5,
      action: { block: {} },
      statement: { geoMatchStatement: { countryCodes: ['AQ'] } },
      visibilityConfig,
    },
  ],
});

const limiterTable = new LimiterTable(stack, 'Limiter', { table: ownTable, secret: new Secret(stack, 'OwnSecret') });
const environment = { ATTRIBUTES: JSON.stringify(limiterTable.attributes) };
limiterTable.connect(
  new NodejsFunction(stack, 'Login', { entry: 'own-handler.ts', runtime: Runtime.NODEJS_24_X, environment }),
);
const edge = new EdgeRateLimit(stack, 'Edge', { webAcl, paths: { '/login': 300 } });
new LimiterMonitoring(stack, 'Monitoring', { table: limiterTable, edge, topic: new Topic(stack, 'OwnTopic') });
