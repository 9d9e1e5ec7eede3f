import { DescribeTableCommand, DescribeTimeToLiveCommand } from '@aws-sdk/client-dynamodb';
import { explain, isNamed } from '../../store/dynamodb/failures.js';
import type { Deployment } from '../common/deployment.js';
import { CliError, EXIT, toCliError } from '../common/failures.js';
import { type Answer, table } from '../common/terminal.js';
import { checkPolicy } from '../policy/commands.js';
import { describeSecret } from '../secret/commands.js';

/** Each says what it found, or throws the remedy. */
const CHECKS: Readonly<Record<string, (deployment: Deployment) => Promise<string>>> = {
  async table({ dynamo, tableName, attributes: { partition, sort } }) {
    const { Table } = await dynamo.send(new DescribeTableCommand({ TableName: tableName }));
    const keys = Table?.KeySchema?.map((key) => key.AttributeName).join(', ');
    const isText = (name: string): boolean =>
      Table?.AttributeDefinitions?.some((one) => one.AttributeName === name && one.AttributeType === 'S') ?? false;
    if (keys === `${partition}, ${sort}` && isText(partition) && isText(sort)) {
      return `${tableName} is ${Table?.TableStatus}, with the keys ${keys}`;
    }
    throw new CliError(`${tableName} has the keys ${keys}; use a table with the string keys ${partition} and ${sort}.`);
  },
  ttl: checkTtl,
  secret: describeSecret,
  async policy(deployment) {
    const version = await checkPolicy(deployment);
    return version === 0 ? 'none stored' : `version ${version} is valid`;
  },
};

export async function checkTtl({ dynamo, tableName, isLocal, attributes: { ttl: name } }: Deployment): Promise<string> {
  if (isLocal) return 'the local table has none, as it lasts only as long as the run';
  const { TimeToLiveDescription: ttl } = await dynamo.send(new DescribeTimeToLiveCommand({ TableName: tableName }));
  const isOn = ttl?.TimeToLiveStatus?.startsWith('ENABL');
  if (isOn && ttl?.AttributeName === name) return `on, by ${name}`;
  if (isOn) {
    const remedy = "give that name to dynamoStore's attributes, and here to --attributes";
    throw new CliError(`Items expire by ${ttl?.AttributeName} and not by ${name}; ${remedy}.`);
  }
  const command = `aws dynamodb update-time-to-live --table-name ${tableName} --time-to-live-specification`;
  throw new CliError(`Old counters are never deleted; run: ${command} Enabled=true,AttributeName=${name}`);
}

export async function doctor(deployment: Deployment): Promise<Answer> {
  const checks = await Promise.all(
    Object.entries(CHECKS).map(async ([name, run]) => {
      try {
        return { name, ok: true, detail: await run(deployment) };
      } catch (error) {
        const cause = isNamed(error, 'ResourceNotFoundException') ? explain(error, deployment.tableName) : error;
        return { name, ok: false, detail: toCliError(cause).message };
      }
    }),
  );
  const ok = checks.every((check) => check.ok);
  const lines = table(checks.map((check) => [check.ok ? 'ok' : 'FAILED', check.name, check.detail]));
  return { json: { ok, checks }, lines, exitCode: ok ? EXIT.ok : EXIT.failed };
}
