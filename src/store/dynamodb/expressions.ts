// Each change as one conditional update, with the meaning that `applyChange` gives it.
// A comparison with a missing attribute is false, so `NOT count > :most` holds if there is no count.
import type {
  Change,
  Lock,
  NoteGuess,
  Publish,
  Refund,
  Release,
  Reserve,
  Restart,
  Spend,
  Withdraw,
} from '../contract.js';
import {
  ATTRIBUTES,
  GUESS_ATTRIBUTES,
  NO_GUESS,
  serialAttribute,
  sliceAttribute,
  type TableAttributes,
  unitsAttribute,
} from './format.js';
import { type Expressions, Update } from './update.js';

const { tokens, lockedUntilMs, lockedTickets, strikes, strikesEndSeconds, signIn, pastFailures, client } = ATTRIBUTES;
const { writes, revokedAtMs, policy, version } = ATTRIBUTES;

export function toExpressions(change: Change, table: TableAttributes): Expressions {
  const update = new Update();
  addChange(update, change, table);
  if ('receipt' in change) addReceipt(update, change.receipt, change.kind !== 'withdraw');
  if ('expiresAtSeconds' in change && change.kind !== 'withdraw') update.set(table.ttl, change.expiresAtSeconds);
  if ('client' in change && change.client) update.set(client, change.client);
  if ('signIn' in change && change.signIn) {
    update.set(signIn, change.signIn);
    update.remove([pastFailures]);
  }
  if ('dropSlices' in change) update.remove(change.dropSlices.map(sliceAttribute));
  if ('dropReceipts' in change) {
    update.remove(change.dropReceipts.flatMap((receipt) => [serialAttribute(receipt), unitsAttribute(receipt)]));
  }
  return update.toExpressions();
}

function addChange(update: Update, change: Change, table: TableAttributes): void {
  switch (change.kind) {
    case 'reserve':
      reserve(update, change, table);
      break;
    case 'restart':
      restart(update, change);
      break;
    case 'lock':
      lock(update, change);
      break;
    case 'release':
      release(update, change);
      break;
    case 'remember':
      // It has only the parts that it shares with other changes.
      break;
    case 'noteGuess':
      noteGuess(update, change);
      break;
    case 'spend':
      spend(update, change);
      break;
    case 'refund':
      refund(update, change);
      break;
    case 'withdraw':
      withdraw(update, change, table);
      break;
    case 'tidy':
      update.onlyIf(`attribute_exists(${update.name(table.ttl)})`);
      update.delete(tokens, change.dropTickets);
      break;
    case 'revoke':
      raise(update, revokedAtMs, change.atMs);
      update.set(sliceAttribute(change.atMs), 1);
      update.remove([sliceAttribute(change.previousMs)]);
      break;
    case 'publish':
      publish(update, change, table);
      break;
    case 'recordVersion':
      raise(update, version, change.version);
      if (change.policy !== undefined) update.set(policy, change.policy);
      break;
  }
}

function addReceipt(update: Update, receipt: string, mustBeNew: boolean): void {
  if (mustBeNew) update.expect(serialAttribute(receipt), undefined);
  const next = `${orZero(update, writes)} + ${update.value(1)}`;
  update.compute(serialAttribute(receipt), next);
  update.compute(writes, next);
}

function reserve(update: Update, change: Reserve, table: TableAttributes): void {
  const isFull = `size(${update.name(tokens)}) >= ${update.value(change.capacity)}`;
  const now = update.value(change.nowSeconds);
  const isExpired = `(${update.name(table.ttl)} <= ${now} OR ${update.name(strikesEndSeconds)} <= ${now})`;
  update.onlyIf(`NOT (attribute_exists(${update.name(tokens)}) AND ${isFull})`);
  update.onlyIf(`NOT (attribute_exists(${update.name(strikes)}) AND ${isExpired})`);
  update.expect(lockedUntilMs, undefined);
  update.add(tokens, [change.ticket]);
  update.set(strikesEndSeconds, change.strikesEndSeconds);
}

function restart(update: Update, change: Restart): void {
  update.expect(tokens, change.expected.tokens);
  update.expect(lockedUntilMs, change.expected.lockedUntilMs);
  update.expect(strikes, change.expected.strikes);
  update.set(tokens, [...change.kept, change.ticket]);
  update.set(strikes, change.strikes);
  update.set(pastFailures, change.pastFailures);
  update.remove([lockedUntilMs, lockedTickets]);
  update.set(strikesEndSeconds, change.strikesEndSeconds);
}

function lock(update: Update, change: Lock): void {
  const end = update.name(lockedUntilMs);
  update.expect(tokens, change.tickets);
  update.onlyIf(`(attribute_not_exists(${end}) OR ${end} = ${update.value(change.lockedUntilMs)})`);
  update.set(lockedUntilMs, change.lockedUntilMs);
  update.set(lockedTickets, change.tickets.length);
  update.set(strikesEndSeconds, change.strikesEndSeconds);
}

function release(update: Update, change: Release): void {
  update.onlyIf(`contains(${update.name(tokens)}, ${update.value(change.ticket)})`);
  update.delete(tokens, change.tickets);
  update.remove([lockedUntilMs, lockedTickets]);
  if (change.forgetStrikes) update.remove([strikes]);
}

function noteGuess(update: Update, { fingerprint, note }: NoteGuess): void {
  // Oldest first, for engines that let one assignment see the one before.
  for (const [age, attribute] of [...GUESS_ATTRIBUTES.entries()].reverse()) {
    const newer = GUESS_ATTRIBUTES[age - 1];
    update.onlyIf(`NOT begins_with(${update.name(attribute)}, ${update.value(fingerprint)})`);
    if (newer) update.compute(attribute, `if_not_exists(${update.name(newer)}, ${update.value(NO_GUESS)})`);
    else update.set(attribute, note);
  }
}

function spend(update: Update, { slice, units, ifAtMost, receipt }: Spend): void {
  const count = sliceAttribute(slice);
  if (ifAtMost !== undefined) update.onlyIf(`NOT ${update.name(count)} > ${update.value(ifAtMost)}`);
  update.add(count, units);
  update.set(unitsAttribute(receipt), units);
}

function refund(update: Update, change: Refund): void {
  update.onlyIf(`NOT ${update.name(writes)} > ${update.value(change.untilWrites)}`);
  for (const [slice, units] of Object.entries(change.units)) {
    const count = sliceAttribute(Number(slice));
    update.onlyIf(`${update.name(count)} >= ${update.value(units)}`);
    update.add(count, -units);
  }
}

function withdraw(update: Update, { receipt, from, expiresAtSeconds }: Withdraw, { ttl }: TableAttributes): void {
  update.compute(ttl, `if_not_exists(${update.name(ttl)}, ${update.value(expiresAtSeconds)})`);
  if ('tickets' in from) {
    update.delete(tokens, from.tickets);
    return;
  }
  const count = sliceAttribute(from.slice);
  const units = unitsAttribute(receipt);
  update.onlyIf(`NOT ${update.name(count)} < ${update.name(units)}`);
  update.compute(count, `${orZero(update, count)} - ${orZero(update, units)}`);
  update.set(units, 0);
}

function publish(update: Update, change: Publish, table: TableAttributes): void {
  // In a shared table, an item under this key that holds no policy is someone else's.
  if (change.version === 1) {
    update.expect(table.partition, undefined);
  } else {
    update.onlyIf(`attribute_exists(${update.name(policy)})`);
    update.expect(version, change.version - 1);
  }
  update.set(policy, change.policy);
  update.set(version, change.version);
}

/** Sets a number only if that makes it larger. */
function raise(update: Update, attribute: string, value: number): void {
  update.onlyIf(`NOT ${update.name(attribute)} >= ${update.value(value)}`);
  update.set(attribute, value);
}

function orZero(update: Update, attribute: string): string {
  return `if_not_exists(${update.name(attribute)}, ${update.value(0)})`;
}
