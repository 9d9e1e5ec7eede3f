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
import { toExpressions } from './expressions.js';
import { explain, isNamed } from './failures.js';
import {
  attributesSchema,
  decodeItem,
  decodeKey,
  encodeKey,
  type TableAttributes,
  withDefaultNames,
} from './format.js';
import { IdleSockets } from './idle-sockets.js';
import { INSIDE_RETRIES, Tries } from './tries.js';

export interface DynamoStoreOptions {
  readonly tableName: string;
  /** For a table of your own. Default: `pk`, `sk` and `expiresAt`. */
  readonly attributes?: Partial<TableAttributes>;
  /** Default: a new client, configured by the environment. */
  readonly client?: DynamoDBClient;
  /** The deadline for all the calls of one decision. An instance's first gets 1500 ms more. Default 500. */
  readonly timeoutMs?: number;
}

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

  const idleSockets = new IdleSockets(client);

  /** Makes one call. `tries` is given for a call that a decision waits for. */
  async function call<Output>(send: () => Promise<Output>, tries?: Tries): Promise<Output> {
    idleSockets.close();
    try {
      return await send();
    } catch (error) {
      throw explain(tries?.contention ?? error, TableName, tries?.wasResent);
    } finally {
      idleSockets.watch();
    }
  }

  async function read(key: ItemKey, abortSignal?: AbortSignal): Promise<Item> {
    const command = new GetItemCommand({ TableName, Key: encodeKey(names, key), ConsistentRead: true });
    const tries = new Tries();
    command.middlewareStack.add(tries.middleware, INSIDE_RETRIES);
    const { Item } = await call(() => client.send(command, { abortSignal }), tries);
    return decodeItem(names, Item);
  }

  async function write(key: ItemKey, change: Change, abortSignal?: AbortSignal): Promise<WriteResult> {
    if (change.kind === 'publish') checkPolicySize(change.policy);
    const command = new UpdateItemCommand({
      TableName,
      Key: encodeKey(names, key),
      ...toExpressions(change, names),
      ReturnValues: 'ALL_NEW',
      ReturnValuesOnConditionCheckFailure: 'ALL_OLD',
    });
    const tries = new Tries();
    command.middlewareStack.add(tries.middleware, INSIDE_RETRIES);
    try {
      const { Attributes } = await call(() => client.send(command, { abortSignal }), tries);
      return { applied: true, item: decodeItem(names, Attributes), ...(tries.wasResent && { wasResent: true }) };
    } catch (error) {
      if (!isNamed(error, 'ConditionalCheckFailedException')) throw error;
      // A probe has little time, and needs no item.
      if (change.kind === 'probe') return { applied: false, item: {} };
      const old = (error as ConditionalCheckFailedException).Item;
      // Emulators leave the item out, and so does DynamoDB when there is none.
      const item = old ? decodeItem(names, old) : await read(key, abortSignal);
      return { applied: false, item, ...(tries.wasResent && { wasResent: true }) };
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
    const { Items = [], LastEvaluatedKey } = await call(() => client.send(command, { abortSignal }));
    const items = Items.map((item) => ({ sort: decodeKey(names, item).sort, item: decodeItem(names, item) }));
    return { items, next: LastEvaluatedKey?.[names.sort]?.S };
  }

  async function remove(key: ItemKey, abortSignal?: AbortSignal): Promise<void> {
    const command = new DeleteItemCommand({ TableName, Key: encodeKey(names, key) });
    await call(() => client.send(command, { abortSignal }));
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
    const { Items = [], LastEvaluatedKey } = await call(() => client.send(command, { abortSignal }));
    const items = Items.map((item) => ({ key: decodeKey(names, item), item: decodeItem(names, item) }));
    return { items, next: JSON.stringify(LastEvaluatedKey) };
  }

  return { timeoutMs, read, write, list, remove, scan };
}
