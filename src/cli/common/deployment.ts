import { CloudFormationClient, DescribeStacksCommand } from '@aws-sdk/client-cloudformation';
import { DescribeTableCommand, DescribeTimeToLiveCommand, DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { type StoredSecretOptions, storedSecret } from '../../adapters/secrets-manager.js';
import { type Accounts, accountsTable } from '../../app/api/accounts.js';
import { findLocalRun, LOCAL_ACCOUNT } from '../../app/local/local-run.js';
import { DEFAULT_STACK_NAME, type StackOutputs } from '../../app/outputs.js';
import { reviveMinutes } from '../../base/duration.js';
import type { Keyring } from '../../identity/keyring.js';
import { parseSecret } from '../../identity/secret-text.js';
import type { Store } from '../../store/contract.js';
import { isNamed } from '../../store/dynamodb/failures.js';
import { type TableAttributes, withDefaultNames } from '../../store/dynamodb/format.js';
import { dynamoStore } from '../../store/dynamodb/index.js';
import { type Catalog, toCatalog } from './catalog.js';
import { readDataFile } from './data-file.js';
import { badInput, CliError, EXIT } from './failures.js';
import type { Terminal } from './terminal.js';

export interface TargetFlags {
  readonly local?: boolean;
  /** With `local`: which of several runs. */
  readonly port?: string;
  readonly stack?: string;
  readonly table?: string;
  readonly secret?: string;
  readonly attributes?: string;
  readonly limiters?: string;
  readonly limiter?: string;
  readonly profile?: string;
  readonly region?: string;
}

export interface Deployment {
  readonly isLocal: boolean;
  readonly tableName: string;
  readonly attributes: TableAttributes;
  readonly dynamo: DynamoDBClient;
  readonly store: Store;
  readonly catalog: Catalog;
  /** Nothing described the limiters, so the catalog is only the library's default. */
  readonly isCatalogAssumed: boolean;
  readonly accounts: Accounts | undefined;
  /** Absent if the secret was given in LIMITER_SECRET. */
  readonly secretsManager: Required<StoredSecretOptions> | undefined;
  secret(): Promise<string>;
  keyring(): Promise<Keyring>;
}

// Without these the SDK waits for ever.
const requestHandler = { connectionTimeout: 5000, requestTimeout: 10_000, throwOnRequestTimeout: true };

export async function findDeployment(flags: TargetFlags, terminal: Terminal): Promise<Deployment> {
  if (flags.secret && !flags.table) throw badInput("--secret needs --table; give the name of the limiter's table.");
  const local = flags.local ? findLocalRun(terminal.cwd, flags.port) : undefined;
  if (flags.local && !local) {
    const where = flags.port ? ` on port ${flags.port}` : '';
    throw new CliError(`No 'npm start' is running from this folder${where}; start one first.`);
  }
  const aws = { requestHandler, ...(local ? LOCAL_ACCOUNT : { profile: flags.profile, region: flags.region }) };
  const outputs =
    local?.outputs ??
    (flags.table === undefined
      ? await readOutputs(new CloudFormationClient(aws), flags.stack ?? DEFAULT_STACK_NAME)
      : { LimiterTableName: flags.table, LimiterSecretArn: flags.secret ?? '' });

  const dynamo = new DynamoDBClient({ ...aws, endpoint: local?.dynamoEndpoint });
  const { LimiterTableName: tableName, LimiterSecretArn: secretId, AccountsTableName, Limiters } = outputs;
  const attributes = withDefaultNames(local ? {} : await attributesOf(dynamo, tableName, flags.attributes));
  const store = dynamoStore({ tableName, client: dynamo, attributes, timeoutMs: 10_000 });
  const secretsManager = secretId
    ? { secretId, client: new SecretsManagerClient({ ...aws, endpoint: local?.secretsEndpoint }) }
    : undefined;
  const secret = secretReader(secretsManager, terminal.secret);
  return {
    attributes,
    isLocal: local !== undefined,
    tableName,
    dynamo,
    store,
    catalog: catalogOf(flags, terminal, Limiters),
    isCatalogAssumed: !flags.limiters && !Limiters,
    accounts: AccountsTableName ? accountsTable(AccountsTableName, dynamo) : undefined,
    secretsManager,
    secret,
    keyring: async () => parseSecret(await secret()),
  };
}

function secretReader(stored: Deployment['secretsManager'], typed: string | undefined): () => Promise<string> {
  const fetchSecret = stored && storedSecret(stored);
  return async () => {
    const text = fetchSecret ? await fetchSecret().catch(explainSecretError) : typed;
    if (text) return text;
    throw badInput(
      "--table needs the limiter's key; give its Secrets Manager ARN or name as --secret, or set LIMITER_SECRET.",
    );
  };
}

function explainSecretError(error: Error): never {
  if (isNamed(error.cause, 'AccessDeniedException')) throw new CliError(error.message, EXIT.failed, 'NO_ACCESS');
  throw isNamed(error.cause, 'ResourceNotFoundException') ? new CliError(error.message) : error;
}

/** A URL says whether its deployment is local, and API Gateway's own says its region. */
export function flagsForUrl(url: string, flags: TargetFlags): TargetFlags {
  const { hostname, port } = new URL(url);
  if (!flags.stack && /^(localhost|127\.[\d.]+|\[::1\])$/.test(hostname)) return { local: true, port };
  return { ...flags, region: flags.region ?? /\.execute-api\.([\w-]+)\./.exec(hostname)?.[1] };
}

/** `deployed` is the stack's own description of its limiters. */
export function catalogOf(
  { limiters, limiter = 'login' }: TargetFlags,
  { typedIn }: Terminal,
  deployed?: string,
): Catalog {
  if (limiters) return readDataFile(limiters, typedIn, toCatalog);
  return toCatalog(deployed ? JSON.parse(deployed, reviveMinutes) : { [limiter]: {} });
}

/** Asks the table for its names. An operator who may not describe it gets the defaults, or gives `--attributes`. */
async function attributesOf(
  dynamo: DynamoDBClient,
  TableName: string,
  given?: string,
): Promise<Partial<TableAttributes>> {
  if (given !== undefined) {
    const [partition, sort, ttl, ...extra] = given.split(',').map((name) => name.trim());
    if (ttl && extra.length === 0) return { partition, sort, ttl };
    throw badInput(
      `--attributes is '${given}'; give the partition key, sort key and TTL attribute, such as PK,SK,TTL.`,
    );
  }
  const [described, expiry] = await Promise.all([
    dynamo.send(new DescribeTableCommand({ TableName })).catch(() => undefined),
    dynamo.send(new DescribeTimeToLiveCommand({ TableName })).catch(() => undefined),
  ]);
  const [partition, sort] = ['HASH', 'RANGE'].map(
    (type) => described?.Table?.KeySchema?.find(({ KeyType }) => KeyType === type)?.AttributeName,
  );
  const ttl = expiry?.TimeToLiveDescription?.AttributeName;
  // In a table with the default keys, another TTL attribute is more likely a mistake, which `doctor` should report.
  return partition === 'pk' && sort === 'sk' ? {} : { partition, sort, ttl };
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
