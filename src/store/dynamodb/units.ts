// The updates to a counter of units.
import type { Refund, Spend, TidySlices, WithdrawSpend } from '../units.js';
import { ATTRIBUTES, sliceAttribute, unitsAttribute } from './format.js';
import type { Update } from './update.js';

export function spend(update: Update, change: Spend): void {
  const count = sliceAttribute(change.slice);
  if (change.ifAtMost !== undefined) update.onlyIf(`NOT ${update.name(count)} > ${update.value(change.ifAtMost)}`);
  update.add(count, change.units);
  update.set(unitsAttribute(change.receipt), change.units);
  update.remove(change.dropSlices.map(sliceAttribute));
  update.set(update.table.ttl, change.expiresAtSeconds);
  update.addNewReceipt(change);
}

export function refund(update: Update, change: Refund): void {
  update.onlyIf(`NOT ${update.name(ATTRIBUTES.writes)} > ${update.value(change.untilWrites)}`);
  for (const [slice, units] of Object.entries(change.units)) {
    const count = sliceAttribute(Number(slice));
    update.onlyIf(`${update.name(count)} >= ${update.value(units)}`);
    update.add(count, -units);
  }
  update.addNewReceipt(change);
}

export function withdrawSpend(update: Update, change: WithdrawSpend): void {
  const count = sliceAttribute(change.slice);
  const units = unitsAttribute(change.receipt);
  update.onlyIf(`NOT ${update.name(count)} < ${update.name(units)}`);
  update.compute(count, `${update.orZero(count)} - ${update.orZero(units)}`);
  update.set(units, 0);
  update.setIfAbsent(update.table.ttl, change.expiresAtSeconds);
  update.addReceipt(change);
}

export function tidySlices(update: Update, change: TidySlices): void {
  update.onlyIf(`attribute_exists(${update.name(update.table.ttl)})`);
  update.remove(change.dropSlices.map(sliceAttribute));
  update.dropReceipts(change);
}
