import type { CreateTableCommandInput, DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { DeleteCommand, DynamoDBDocumentClient, GetCommand, UpdateCommand } from '@aws-sdk/lib-dynamodb';
import { withTimeout } from '../../base/timeout.js';
import { normalizeResource } from '../../identity/resource.js';
import { isNamed } from '../../store/dynamodb/failures.js';
import { hashPassword } from './passwords.js';

export const ACCOUNT_KEY = 'username';

const FORMAT_VERSION = 1;
const LOOKUP_TIMEOUT_MS = 5000;

export interface Account {
  readonly username: string;
  readonly passwordHash: string;
  readonly disabled: boolean;
  readonly email?: string;
  /** How often it has been disabled. */
  readonly disablings?: number;
}

/** One plain address, with nothing that a mail header would read as a name, a second address or a new line. */
export function isMailAddress(text: string): boolean {
  return text.length <= 254 && /^[\w.!#$%&'*+/=?^`{|}~-]+@[a-z\d-]+(\.[a-z\d-]+)+$/i.test(text);
}

export function mailAddressOf({ username, email = username }: Account): string | undefined {
  return isMailAddress(email) ? email : undefined;
}

/** Each change says whether it happened: `add` is false for a name that is taken, the others for one that is not. */
export interface Accounts {
  find(username: string, signal?: AbortSignal): Promise<Account | undefined>;
  add(
    username: string,
    password: string,
    options?: { readonly replace?: boolean; readonly email?: string },
  ): Promise<boolean>;
  disable(username: string): Promise<boolean>;
  enable(username: string): Promise<boolean>;
  remove(username: string): Promise<boolean>;
}

export function findAccount(accounts: Pick<Accounts, 'find'>, username: string): Promise<Account | undefined> {
  return withTimeout('the accounts table', LOOKUP_TIMEOUT_MS, (signal) => accounts.find(username, signal));
}

export function accountsTableDefinition(tableName: string): CreateTableCommandInput {
  return {
    TableName: tableName,
    BillingMode: 'PAY_PER_REQUEST',
    AttributeDefinitions: [{ AttributeName: ACCOUNT_KEY, AttributeType: 'S' }],
    KeySchema: [{ AttributeName: ACCOUNT_KEY, KeyType: 'HASH' }],
  };
}

export function accountsTable(TableName: string, client: DynamoDBClient): Accounts {
  const documents = DynamoDBDocumentClient.from(client);
  // The lockout's own normaliser, so that no spelling reaches an account and escapes its counter.
  const keyOf = (username: string): Record<string, string> => ({ [ACCOUNT_KEY]: normalizeResource(username) });
  const ifExists = { TableName, ConditionExpression: `attribute_exists(${ACCOUNT_KEY})` };

  function setDisabled(username: string, disabled: boolean): Promise<boolean> {
    const update = {
      UpdateExpression: 'SET disabled = :value ADD disablings :count',
      ExpressionAttributeValues: { ':value': disabled, ':count': disabled ? 1 : 0 },
    };
    return happened(documents.send(new UpdateCommand({ ...ifExists, Key: keyOf(username), ...update })));
  }

  return {
    async find(username, abortSignal) {
      const command = new GetCommand({ TableName, Key: keyOf(username), ConsistentRead: true });
      return (await documents.send(command, { abortSignal })).Item as Account | undefined;
    },
    async add(username, password, { replace, email } = {}) {
      const values = {
        version: FORMAT_VERSION,
        passwordHash: await hashPassword(password),
        disabled: false,
        ...(email && { email }),
      };
      // An update, so that a new password keeps the address.
      const command = new UpdateCommand({
        TableName,
        Key: keyOf(username),
        UpdateExpression: `SET ${Object.keys(values).map((name) => `${name} = :${name}`)}`,
        ExpressionAttributeValues: Object.fromEntries(
          Object.entries(values).map(([name, value]) => [`:${name}`, value]),
        ),
        ConditionExpression: replace ? undefined : `attribute_not_exists(${ACCOUNT_KEY})`,
      });
      return happened(documents.send(command));
    },
    disable: (username) => setDisabled(username, true),
    enable: (username) => setDisabled(username, false),
    remove: (username) => happened(documents.send(new DeleteCommand({ ...ifExists, Key: keyOf(username) }))),
  };
}

async function happened(write: Promise<unknown>): Promise<boolean> {
  try {
    await write;
    return true;
  } catch (error) {
    if (isNamed(error, 'ConditionalCheckFailedException')) return false;
    throw error;
  }
}
