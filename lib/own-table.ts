// Reads a table that the user's app defines. Of an imported table nothing can be known at synth.
import { CfnResource } from 'aws-cdk-lib';
import type { ITable } from 'aws-cdk-lib/aws-dynamodb';
import { LimiterError } from '../src/base/errors.js';
import type { TableAttributes } from '../src/store/dynamodb/format.js';
import { renderedProperties } from './rendered.js';

interface Definition {
  readonly KeySchema: readonly { AttributeName: string; KeyType: string }[];
  readonly AttributeDefinitions: readonly { AttributeName: string; AttributeType: string }[];
  readonly TimeToLiveSpecification?: { AttributeName?: string; Enabled?: unknown };
}

export function namesIn(table: ITable | undefined): Partial<TableAttributes> {
  const definition = definitionOf(table);
  if (!definition) return {};
  const [partition, sort] = ['HASH', 'RANGE'].map(
    (type) => definition.KeySchema.find(({ KeyType }) => KeyType === type)?.AttributeName,
  );
  if (!sort) throw new LimiterError('INVALID_OPTIONS', 'table has no sort key; give one that has, or leave it out.');
  return { partition, sort, ttl: definition.TimeToLiveSpecification?.AttributeName };
}

/** Why a limiter with these attributes could not work in the table. Empty if it could. */
export function faultsOf(table: ITable | undefined, wanted: TableAttributes): string[] {
  const definition = definitionOf(table);
  if (!definition) return [];
  const found = namesIn(table);
  const faults: string[] = [];
  for (const key of ['partition', 'sort'] as const) {
    const name = found[key];
    const type = definition.AttributeDefinitions.find(({ AttributeName }) => AttributeName === name)?.AttributeType;
    if (type !== 'S') faults.push(`The table's ${key} key ${name} is not a string; give a table with string keys.`);
    if (name !== wanted[key]) faults.push(`attributes.${key} is ${wanted[key]}; give the table's, which is ${name}.`);
  }
  if (found.ttl !== wanted.ttl || definition.TimeToLiveSpecification?.Enabled === false) {
    const remedy = `give it timeToLiveAttribute: '${wanted.ttl}'`;
    faults.push(`The table has no TTL on ${wanted.ttl}, so old counters would never be deleted; ${remedy}.`);
  }
  return faults;
}

function definitionOf(table: ITable | undefined): Definition | undefined {
  const resource = table?.node.defaultChild;
  return resource && CfnResource.isCfnResource(resource) ? (renderedProperties(resource) as Definition) : undefined;
}
