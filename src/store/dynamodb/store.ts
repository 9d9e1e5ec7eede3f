import {
  type ConditionalCheckFailedException,
  DeleteItemCommand,
  DynamoDBClient,
  GetItemCommand,
  QueryCommand,
  ScanCommand,
  UpdateItemCommand,
} from '@aws-sdk/client-dynamodb';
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
  decodeKey,
  encodeKey,
  encodeValues,
  type TableAttributes,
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
    tableName: TableName,
    client = new DynamoDBClient({}),
    timeoutMs,
    attributes,
  } = check(optionsSchema, options, 'INVALID_OPTIONS');
  const names = withDefaultNames(attributes);

  const explained = (error: unknown): never => {
    throw explain(error instanceof NotRetried ? error.original : error, TableName);
  };

  /** Runs inside the SDK's retry loop. Its back-off would outlast the deadline and make a throttle look like a hang. */
  function stopRetryOn(isFinal: (error: unknown) => boolean) {
    return <Args, Result>(next: (args: Args) => Promise<Result>) =>
      (args: Args): Promise<Result> =>
        next(args).catch((error: unknown) => {
          throw isFinal(error) ? new NotRetried(error) : error;
        });
  }
  const insideRetries = { step: 'finalizeRequest', priority: 'low' } as const;

  async function read(key: ItemKey, abortSignal?: AbortSignal): Promise<Item> {
    const command = new GetItemCommand({ TableName, Key: encodeKey(names, key), ConsistentRead: true });
    command.middlewareStack.add(stopRetryOn(isThrottle), insideRetries);
    return decodeItem(names, (await client.send(command, { abortSignal }).catch(explained)).Item);
  }

  async function write(key: ItemKey, change: Change, abortSignal?: AbortSignal): Promise<WriteResult> {
    if (change.kind === 'publish') checkPolicySize(change.policy);
    const { UpdateExpression, ConditionExpression, ExpressionAttributeValues: values } = toUpdate(change);
    // DynamoDB refuses a name that the expressions do not use, and an empty list of them.
    const used = Object.entries(names).filter(([role]) =>
      `${UpdateExpression}${ConditionExpression}`.includes(`#${role}`),
    );
    const command = new UpdateItemCommand({
      TableName,
      Key: encodeKey(names, key),
      UpdateExpression,
      ConditionExpression,
      ExpressionAttributeNames:
        used.length > 0 ? Object.fromEntries(used.map(([role, name]) => [`#${role}`, name])) : undefined,
      ExpressionAttributeValues: encodeValues(values),
      ReturnValues: 'ALL_NEW',
      ReturnValuesOnConditionCheckFailure: 'ALL_OLD',
    });
    // A refund that is sent twice would under-count.
    const isFinal = change.kind === 'adjust' ? (error: unknown) => !isNamed(error, CONDITION_FAILED) : isThrottle;
    command.middlewareStack.add(stopRetryOn(isFinal), insideRetries);
    try {
      return { applied: true, item: decodeItem(names, (await client.send(command, { abortSignal })).Attributes) };
    } catch (error) {
      if (!isNamed(error, CONDITION_FAILED)) return explained(error);
      const old = (error as ConditionalCheckFailedException).Item;
      // Emulators leave the item out, and so does DynamoDB when there is none.
      return { applied: false, item: old ? decodeItem(names, old) : await read(key, abortSignal) };
    }
  }

  async function list(partition: string, after?: string, abortSignal?: AbortSignal): Promise<Page> {
    const command = new QueryCommand({
      TableName,
      KeyConditionExpression: '#partition = :partition',
      ExpressionAttributeNames: { '#partition': names.partition },
      ExpressionAttributeValues: { ':partition': { S: partition } },
      ExclusiveStartKey: after === undefined ? undefined : encodeKey(names, { partition, sort: after }),
      ConsistentRead: true,
    });
    const { Items = [], LastEvaluatedKey } = await client.send(command, { abortSignal }).catch(explained);
    const items = Items.map((item) => ({ sort: decodeKey(names, item).sort, item: decodeItem(names, item) }));
    return { items, next: LastEvaluatedKey?.[names.sort]?.S };
  }

  async function remove(key: ItemKey, abortSignal?: AbortSignal): Promise<void> {
    await client
      .send(new DeleteItemCommand({ TableName, Key: encodeKey(names, key) }), { abortSignal })
      .catch(explained);
  }

  async function scan(after?: string, abortSignal?: AbortSignal): Promise<ScanPage> {
    const command = new ScanCommand({
      TableName,
      // In a shared table, the owner's items never leave DynamoDB.
      FilterExpression: 'begins_with(#partition, :prefix)',
      ExpressionAttributeNames: { '#partition': names.partition },
      ExpressionAttributeValues: { ':prefix': { S: COUNTER_PREFIX } },
      ExclusiveStartKey: after && JSON.parse(after),
    });
    const { Items = [], LastEvaluatedKey } = await client.send(command, { abortSignal }).catch(explained);
    const items = Items.map((item) => ({ key: decodeKey(names, item), item: decodeItem(names, item) }));
    return { items, next: JSON.stringify(LastEvaluatedKey) };
  }

  return { timeoutMs, read, write, list, remove, scan };
}
