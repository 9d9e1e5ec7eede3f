import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { tableDefinition } from '../../store/dynamodb/index.js';
import { accountsTable, accountsTableDefinition } from '../api/accounts.js';
import type { Mail } from '../api/mail.js';
import { describeLimiters, type HandlerName, routeTable } from '../api/routes.js';
import { toSettings } from '../api/settings.js';
import { bundleHandler } from '../build/bundle.js';
import { createTable, OFFLINE_ENVIRONMENT, startDynamo, startSes } from './aws.js';
import { createGateway, localApiKey } from './gateway.js';
import { LOCAL_ACCOUNT, type LocalRun } from './local-run.js';
import { LOOPBACK, listen } from './loopback.js';
import { type ReplicaOptions, Replicas } from './replicas.js';
import { startSecretsManager } from './secrets-manager.js';

export const DEMO_ACCOUNT = { username: 'demo@example.com', password: 'correct horse battery staple' } as const;

const NAMES = { LimiterTableName: 'limiter', AccountsTableName: 'accounts', LimiterSecretArn: 'limiter-secret' };

export interface LocalStackOptions extends Pick<ReplicaOptions, 'log' | 'onOutput'> {
  readonly port: number;
  readonly replicas: number;
  readonly settings?: Readonly<Record<string, unknown>>;
  readonly onMail?: (mail: Mail) => unknown;
  /** More secrets for the local Secrets Manager, by id. */
  readonly secrets?: Readonly<Record<string, string>>;
}

export interface LocalStack extends LocalRun {
  readonly replicas: Replicas;
  readonly apiKeys: readonly string[];
  stop(): Promise<void>;
}

/** The reference stack on loopback, with nothing kept from one run to the next. */
export async function startLocalStack(options: LocalStackOptions): Promise<LocalStack> {
  const cleanUps: (() => unknown)[] = [];
  const stop = async (): Promise<void> => {
    for (const cleanUp of cleanUps.splice(0).reverse()) await cleanUp();
  };
  try {
    return { ...(await start(options, (cleanUp) => cleanUps.push(cleanUp))), stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

async function start(
  options: LocalStackOptions,
  onStop: (cleanUp: () => unknown) => void,
): Promise<Omit<LocalStack, 'stop'>> {
  // A laptop that is compiling something can stall for longer than DynamoDB ever would.
  const settings = toSettings({ storeTimeoutMs: 5000, ...options.settings });
  const routes = routeTable(settings);
  const keyIds = Object.fromEntries(Object.keys(settings.services).map((name) => [name, localApiKey(name)]));

  const dynamo = await startDynamo();
  onStop(dynamo.close);
  const secrets = await startSecretsManager({
    ...options.secrets,
    [NAMES.LimiterSecretArn]: randomBytes(32).toString('hex'),
  });
  onStop(secrets.close);
  const directory = mkdtempSync(join(tmpdir(), 'lambda-limiter-'));
  onStop(() => rmSync(directory, { recursive: true, force: true }));
  const bundle = (name: HandlerName | 'replica'): string => bundleHandler(name, join(directory, name));

  await seed(dynamo.url);
  const ses = await startSes(options.onMail ?? (() => {}));
  onStop(ses.close);

  // The gateway listens first, because the replicas have to be told its address for the links that they mail.
  const invoke: Replicas['invoke'] = (...args) => replicas.invoke(...args);
  const gateway = await listen(createGateway({ routes, replicas: { invoke }, log: options.log }), options.port);
  onStop(gateway.close);

  const replicas = new Replicas({
    ...options,
    count: options.replicas,
    command: [bundle('replica'), ...(Object.keys(routes) as HandlerName[]).map(bundle)],
    environment: {
      ...OFFLINE_ENVIRONMENT,
      // Keeps the developer's own profile, and any endpoint in it, out of the replicas.
      AWS_CONFIG_FILE: join(directory, 'none'),
      AWS_ENDPOINT_URL_DYNAMODB: dynamo.url,
      AWS_ENDPOINT_URL_SECRETS_MANAGER: secrets.url,
      AWS_ENDPOINT_URL_SESV2: ses.url,
      PAGE_URL: settings.pageUrl ?? `${gateway.url}/`,
      POWERTOOLS_SERVICE_NAME: 'local',
      API_SETTINGS: JSON.stringify(settings),
      API_HOSTNAME: LOOPBACK,
      LIMITER_TABLE_NAME: NAMES.LimiterTableName,
      LIMITER_SECRET_ARN: NAMES.LimiterSecretArn,
      ACCOUNTS_TABLE_NAME: NAMES.AccountsTableName,
      SERVICE_KEY_IDS: JSON.stringify(keyIds),
    },
  });
  onStop(() => replicas.stop());
  await replicas.ready();
  return {
    replicas,
    apiKeys: Object.values(keyIds),
    dynamoEndpoint: dynamo.url,
    secretsEndpoint: secrets.url,
    outputs: { ...NAMES, Url: gateway.url, Limiters: JSON.stringify(describeLimiters(settings)) },
  };
}

async function seed(endpoint: string): Promise<void> {
  const client = new DynamoDBClient({ ...LOCAL_ACCOUNT, endpoint });
  await createTable(client, tableDefinition(NAMES.LimiterTableName));
  await createTable(client, accountsTableDefinition(NAMES.AccountsTableName));
  await accountsTable(NAMES.AccountsTableName, client).add(DEMO_ACCOUNT.username, DEMO_ACCOUNT.password);
  client.destroy();
}
