import { Logger } from '@aws-lambda-powertools/logger';
import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { powertoolsEvents } from '../../adapters/powertools.js';
import { storedSecret } from '../../adapters/secrets-manager.js';
import { createReporter } from '../../base/reporter.js';
import type { Keyring } from '../../identity/keyring.js';
import type { LimiterOptions } from '../../limiter/options.js';
import { keepSecret } from '../../limiter/secret-keeper.js';
import { livePolicy } from '../../policy/live.js';
import { dynamoStore } from '../../store/dynamodb/index.js';
import { type Settings, toSettings } from './settings.js';

export type Environment = Readonly<Record<string, string | undefined>>;

/** What the handlers of one instance share. */
export interface Runtime {
  readonly settings: Settings;
  readonly logger: Logger;
  readonly now: () => number;
  /** Signs sessions and links. Rejects only if the secret has never been fetched. */
  readonly keyring: () => Promise<Keyring>;
  /** The options that all of this function's limiters have in common. */
  readonly limiterOptions: Omit<LimiterOptions, 'name'>;
}

export function required(environment: Environment, name: string): string {
  const value = environment[name];
  if (!value) throw new Error(`The environment variable ${name} is not set; the stack and 'npm start' both set it.`);
  return value;
}

export function createRuntime(environment: Environment, client: DynamoDBClient = new DynamoDBClient({})): Runtime {
  const settings = toSettings(JSON.parse(required(environment, 'API_SETTINGS')));
  const service = required(environment, 'POWERTOOLS_SERVICE_NAME');
  const logger = new Logger({ serviceName: service });
  const secret = storedSecret({ secretId: required(environment, 'LIMITER_SECRET_ARN') });
  const tableName = required(environment, 'LIMITER_TABLE_NAME');
  const store = dynamoStore({ tableName, client, timeoutMs: settings.storeTimeoutMs });
  const limiterOptions = { store, secret, policy: livePolicy(), onEvent: powertoolsEvents({ logger, service }) };
  const report = createReporter('sessions', limiterOptions.onEvent, Date.now);
  const keeper = keepSecret('sessions', secret, Date.now, report, () => {});

  async function keyring(): Promise<Keyring> {
    await keeper.update(settings.storeTimeoutMs);
    return keeper.keys.keyring as Keyring;
  }
  return { settings, logger, now: Date.now, keyring, limiterOptions };
}
