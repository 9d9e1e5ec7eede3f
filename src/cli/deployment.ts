import { CloudFormationClient, DescribeStacksCommand } from '@aws-sdk/client-cloudformation';
import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { storedSecret } from '../adapters/secrets-manager.js';
import { type Accounts, accountsTable } from '../app/api/accounts.js';
import { findLocalRun, LOCAL_ACCOUNT } from '../app/local/local-run.js';
import { DEFAULT_STACK_NAME, type StackOutputs } from '../app/outputs.js';
import type { Store } from '../store/contract.js';
import { isNamed } from '../store/dynamodb/failures.js';
import { dynamoStore } from '../store/dynamodb/index.js';
import { type Catalog, toCatalog } from './catalog.js';
import { readDataFile } from './data-file.js';
import { badInput, CliError } from './failures.js';
import type { Terminal } from './terminal.js';

export interface TargetFlags {
  readonly local?: boolean;
  readonly stack?: string;
  readonly table?: string;
  readonly secret?: string;
  readonly limiters?: string;
  readonly limiter?: string;
  readonly profile?: string;
  readonly region?: string;
}

export interface Deployment {
  readonly isLocal: boolean;
  readonly tableName: string;
  readonly dynamo: DynamoDBClient;
  readonly store: Store;
  readonly catalog: Catalog;
  readonly accounts: Accounts | undefined;
  secret(): Promise<string>;
}

// Without these the SDK waits for ever.
const requestHandler = { connectionTimeout: 5000, requestTimeout: 10_000, throwOnRequestTimeout: true };

export async function findDeployment(flags: TargetFlags, { cwd, typedIn }: Terminal): Promise<Deployment> {
  if (flags.secret && !flags.table) throw badInput("--secret needs --table; give the name of the limiter's table.");
  const local = flags.local ? findLocalRun(cwd) : undefined;
  if (flags.local && !local) throw new CliError("No 'npm start' is running from this folder; start one first.");
  const aws = { requestHandler, ...(local ? LOCAL_ACCOUNT : { profile: flags.profile, region: flags.region }) };
  const outputs =
    local?.outputs ??
    (flags.table === undefined
      ? await readOutputs(new CloudFormationClient(aws), flags.stack ?? DEFAULT_STACK_NAME)
      : { LimiterTableName: flags.table, LimiterSecretArn: flags.secret ?? '' });

  const dynamo = new DynamoDBClient({ ...aws, endpoint: local?.dynamoEndpoint });
  const { LimiterTableName: tableName, LimiterSecretArn: secretId, AccountsTableName, Limiters } = outputs;
  return {
    isLocal: local !== undefined,
    tableName,
    dynamo,
    store: dynamoStore({ tableName, client: dynamo }),
    catalog: flags.limiters
      ? readDataFile(flags.limiters, typedIn, toCatalog)
      : toCatalog(Limiters ? JSON.parse(Limiters) : { [flags.limiter ?? 'login']: {} }),
    accounts: AccountsTableName ? accountsTable(AccountsTableName, dynamo) : undefined,
    async secret() {
      if (!secretId)
        throw badInput("--table needs --secret; give the Secrets Manager ARN or name of the limiter's key.");
      const client = new SecretsManagerClient({ ...aws, endpoint: local?.secretsEndpoint });
      return storedSecret({ secretId, client })().catch((error: Error) => {
        throw isNamed(error.cause, 'AccessDeniedException', 'ResourceNotFoundException')
          ? new CliError(error.message)
          : error;
      });
    },
  };
}

async function readOutputs(client: CloudFormationClient, StackName: string): Promise<StackOutputs> {
  const { Stacks } = await client.send(new DescribeStacksCommand({ StackName })).catch(async (error: unknown) => {
    if (!isNamed(error, 'ValidationError')) throw error;
    const remedy = "check --stack, --region and --profile, deploy it with 'npx cdk deploy', or use --local";
    throw new CliError(`There is no stack ${StackName} in ${await client.config.region()}; ${remedy}.`);
  });
  const outputs = Object.fromEntries(
    (Stacks?.[0]?.Outputs ?? []).map((output) => [output.OutputKey, output.OutputValue]),
  );
  if (!outputs.LimiterTableName || !outputs.LimiterSecretArn) {
    const remedy = 'wait for its deploy to finish, or pass --table and --secret';
    throw new CliError(`Stack ${StackName} has no outputs LimiterTableName and LimiterSecretArn; ${remedy}.`);
  }
  return outputs;
}
