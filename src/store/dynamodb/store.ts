import { type ConditionalCheckFailedException, DynamoDBClient } from '@aws-sdk/client-dynamodb';
import {
  DeleteCommand,
  DynamoDBDocumentClient,
  GetCommand,
  QueryCommand,
  ScanCommand,
  UpdateCommand,
} from '@aws-sdk/lib-dynamodb';
import * as v from 'valibot';
import { check, fields, text, wholeNumber, withMethod } from '../../base/validate.js';
import { COUNTER_PREFIX } from '../../identity/keys.js';
import type { Change, Item, ItemKey, Page, ScanPage, Store, WriteResult } from '../contract.js';
import { checkPolicySize } from '../policy-size.js';
import { toUpdate } from './expressions.js';
import { explain, isNamed, isThrottle, NotRetried } from './failures.js';
import {
  attributesSchema,
  decodeItem,
  encodeKey,
  type TableAttributes,
  unmarshalItem,
  withDefaultNames,
} from './format.js';

export interface DynamoStoreOptions {
  readonly tableName: string;
  /** For a table of your own. Default: `pk`, `sk` and `expiresAt`. */
  readonly attributes?: Partial<TableAttributes>;
  /** Default: a new client, configured by the environment. */
  readonly client?: DynamoDBClient;
  /** The deadline for all the calls of one decision. An instance's first gets 1500 ms more. Default 500. */
  readonly timeoutMs?: number;
}

const CONDITION_FAILED = 'ConditionalCheckFailedException';

const optionsSchema = fields({
  tableName: text("give the table's name; LimiterTable.connect() puts it in LIMITER_TABLE_NAME"),
  attributes: v.optional(attributesSchema),
  client: v.optional(withMethod<DynamoDBClient>('send', 'give a DynamoDBClient')),
  timeoutMs: v.optional(wholeNumber(1, 900_000)),
});

/**
 * Keeps counters in a DynamoDB table, with one conditional update for each change.
 *
 * @example
 * const store = dynamoStore({ tableName: process.env.LIMITER_TABLE_NAME ?? '' });
 */
export function dynamoStore(options: DynamoStoreOptions): Store {
  const {
    tableName,
    client = new DynamoDBClient({}),
    timeoutMs,
    attributes,
  } = check(optionsSchema, options, 'INVALID_OPTIONS');
  const names = withDefaultNames(attributes);
  // from() overwrites the client's marshalling options, which the caller may be relying on.
  const documents = DynamoDBDocumentClient.from(client, Reflect.get(client.config, 'translateConfig'));

  const explained = (error: unknown): never => {
    throw explain(error instanceof NotRetried ? error.original : error, tableName);
  };

  /** Runs inside the SDK's retry loop. Its back-off would outlast the deadline and make a throttle look like a hang. */
  function stopRetryOn(isFinal: (error: unknown) => boolean) {
    return <Args, Result>(next: (args: Args) => Promise<Result>) =>
      (args: Args): Promise<Result> =>
        next(args).catch((error: unknown) => {
          throw isFinal(error) && !(error instanceof NotRetried) ? new NotRetried(error) : error;
        });
  }
  const insideRetries = { step: 'finalizeRequest', priority: 'low' } as const;

  async function read(key: ItemKey, abortSignal?: AbortSignal): Promise<Item> {
    const command = new GetCommand({ TableName: tableName, Key: encodeKey(key, names), ConsistentRead: true });
    command.middlewareStack.add(stopRetryOn(isThrottle), insideRetries);
    return decodeItem(names, (await documents.send(command, { abortSignal }).catch(explained)).Item);
  }

  async function write(key: ItemKey, change: Change, abortSignal?: AbortSignal): Promise<WriteResult> {
    if (change.kind === 'publish') checkPolicySize(change.policy);
    const update = toUpdate(change);
    // DynamoDB refuses a name that the expressions do not use.
    const used = (['ttl', 'partition'] as const).filter((name) =>
      `${update.UpdateExpression} ${update.ConditionExpression}`.includes(`#${name}`),
    );
    const command = new UpdateCommand({
      TableName: tableName,
      Key: encodeKey(key, names),
      ...update,
      ExpressionAttributeNames:
        used.length > 0 ? Object.fromEntries(used.map((name) => [`#${name}`, names[name]])) : undefined,
      ReturnValues: 'ALL_NEW',
      ReturnValuesOnConditionCheckFailure: 'ALL_OLD',
    });
    // A refund that is sent twice would under-count.
    const isFinal = change.kind === 'adjust' ? (error: unknown) => !isNamed(error, CONDITION_FAILED) : isThrottle;
    command.middlewareStack.add(stopRetryOn(isFinal), insideRetries);
    try {
      return { applied: true, item: decodeItem(names, (await documents.send(command, { abortSignal })).Attributes) };
    } catch (error) {
      if (!isNamed(error, CONDITION_FAILED)) return explained(error);
      const old = (error as ConditionalCheckFailedException).Item;
      // Emulators leave the item out, and so does DynamoDB when there is none.
      return { applied: false, item: old ? decodeItem(names, unmarshalItem(old)) : await read(key, abortSignal) };
    }
  }

  async function list(partition: string, after?: string, abortSignal?: AbortSignal): Promise<Page> {
    const command = new QueryCommand({
      TableName: tableName,
      KeyConditionExpression: '#partition = :partition',
      ExpressionAttributeNames: { '#partition': names.partition },
      ExpressionAttributeValues: { ':partition': partition },
      ExclusiveStartKey: after === undefined ? undefined : encodeKey({ partition, sort: after }, names),
      ConsistentRead: true,
    });
    const { Items = [], LastEvaluatedKey } = await documents.send(command, { abortSignal }).catch(explained);
    const items = Items.map((item) => ({ sort: String(item[names.sort]), item: decodeItem(names, item) }));
    return { items, next: LastEvaluatedKey?.[names.sort] };
  }

  async function remove(key: ItemKey, abortSignal?: AbortSignal): Promise<void> {
    const command = new DeleteCommand({ TableName: tableName, Key: encodeKey(key, names) });
    await documents.send(command, { abortSignal }).catch(explained);
  }

  async function scan(after?: string, abortSignal?: AbortSignal): Promise<ScanPage> {
    const command = new ScanCommand({
      TableName: tableName,
      // In a shared table, other items stay in the table and are never decoded.
      FilterExpression: 'begins_with(#partition, :prefix)',
      ExpressionAttributeNames: { '#partition': names.partition },
      ExpressionAttributeValues: { ':prefix': COUNTER_PREFIX },
      ExclusiveStartKey: after && JSON.parse(after),
    });
    const { Items = [], LastEvaluatedKey } = await documents.send(command, { abortSignal }).catch(explained);
    const keyOf = (item: Record<string, unknown>): ItemKey => ({
      partition: `${item[names.partition]}`,
      sort: `${item[names.sort]}`,
    });
    const items = Items.map((item) => ({ key: keyOf(item), item: decodeItem(names, item) }));
    return { items, next: JSON.stringify(LastEvaluatedKey) };
  }

  return { timeoutMs, read, write, list, remove, scan };
}
