import type { AttributeValue } from '@aws-sdk/client-dynamodb';
import type { DropsReceipts, LeavesReceipt } from '../receipts.js';
import {
  ATTRIBUTES,
  encodeValue,
  serialAttribute,
  type TableAttributes,
  unitsAttribute,
  type Value,
} from './format.js';

export interface Expressions {
  readonly UpdateExpression: string;
  readonly ConditionExpression: string | undefined;
  readonly ExpressionAttributeNames: Record<string, string> | undefined;
  readonly ExpressionAttributeValues: Record<string, AttributeValue> | undefined;
}

type Verb = 'SET' | 'ADD' | 'DELETE' | 'REMOVE';

/** Collects the parts of one conditional update. Names and values go into it only as placeholders. */
export class Update {
  readonly #clauses = new Map<Verb, string[]>();
  readonly #conditions: string[] = [];
  readonly #names = new Map<string, string>();
  readonly #values: Record<string, AttributeValue> = {};

  constructor(readonly table: TableAttributes) {}

  /** The placeholder for an attribute. */
  name(attribute: string): string {
    const placeholder = this.#names.get(attribute) ?? `#${this.#names.size}`;
    this.#names.set(attribute, placeholder);
    return placeholder;
  }

  /** The placeholder for a value. */
  value(value: Value): string {
    const placeholder = `:${Object.keys(this.#values).length}`;
    this.#values[placeholder] = encodeValue(value);
    return placeholder;
  }

  /** An expression for a number, which is zero if the attribute is absent. */
  orZero(attribute: string): string {
    return `if_not_exists(${this.name(attribute)}, ${this.value(0)})`;
  }

  /** All conditions must hold, so one that has an OR needs brackets. */
  onlyIf(condition: string): void {
    this.#conditions.push(condition);
  }

  /** Requires the attribute to have this value, or to be absent if the value is undefined. */
  expect(attribute: string, value: Value | undefined): void {
    const name = this.name(attribute);
    this.onlyIf(value === undefined ? `attribute_not_exists(${name})` : `${name} = ${this.value(value)}`);
  }

  /** Removes the attribute if the value is undefined. */
  set(attribute: string, value: Value | undefined): void {
    if (value === undefined) this.remove([attribute]);
    else this.compute(attribute, this.value(value));
  }

  setIfAbsent(attribute: string, value: Value): void {
    this.compute(attribute, `if_not_exists(${this.name(attribute)}, ${this.value(value)})`);
  }

  compute(attribute: string, expression: string): void {
    this.#append('SET', `${this.name(attribute)} = ${expression}`);
  }

  /** Adds to a number or to a set. */
  add(attribute: string, value: Value): void {
    this.#append('ADD', `${this.name(attribute)} ${this.value(value)}`);
  }

  /** Takes members out of a set. */
  delete(attribute: string, members: readonly string[]): void {
    if (members.length > 0) this.#append('DELETE', `${this.name(attribute)} ${this.value(members)}`);
  }

  remove(attributes: readonly string[]): void {
    for (const attribute of attributes) this.#append('REMOVE', this.name(attribute));
  }

  /** Makes the change apply only once. */
  addNewReceipt(change: LeavesReceipt): void {
    this.expect(serialAttribute(change.receipt), undefined);
    this.addReceipt(change);
  }

  addReceipt(change: LeavesReceipt): void {
    const next = `${this.orZero(ATTRIBUTES.writes)} + ${this.value(1)}`;
    this.compute(serialAttribute(change.receipt), next);
    this.compute(ATTRIBUTES.writes, next);
    this.dropReceipts(change);
  }

  dropReceipts({ dropReceipts }: DropsReceipts): void {
    this.remove(dropReceipts.flatMap((receipt) => [serialAttribute(receipt), unitsAttribute(receipt)]));
  }

  toExpressions(): Expressions {
    const names = [...this.#names].map(([attribute, placeholder]) => [placeholder, attribute]);
    return {
      UpdateExpression: [...this.#clauses].map(([verb, parts]) => `${verb} ${parts.join(', ')}`).join(' '),
      ConditionExpression: this.#conditions.join(' AND ') || undefined,
      ExpressionAttributeNames: Object.fromEntries(names),
      // DynamoDB refuses an empty list of values.
      ExpressionAttributeValues: Object.keys(this.#values).length > 0 ? this.#values : undefined,
    };
  }

  #append(verb: Verb, part: string): void {
    this.#clauses.set(verb, [...(this.#clauses.get(verb) ?? []), part]);
  }
}
