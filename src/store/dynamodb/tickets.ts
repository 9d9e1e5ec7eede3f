// The updates to a set of tickets.
import type {
  Excuse,
  Lifetime,
  Lock,
  Release,
  Remember,
  Reserve,
  Restart,
  TidyTickets,
  WithdrawTickets,
} from '../tickets.js';
import { ATTRIBUTES } from './format.js';
import type { Update } from './update.js';

const { tokens, lockedUntilMs, lockedTickets, strikes, strikesEndSeconds, signIn, pastFailures, client } = ATTRIBUTES;

export function reserve(update: Update, change: Reserve): void {
  const isFull = `size(${update.name(tokens)}) >= ${update.value(change.capacity)}`;
  const now = update.value(change.nowSeconds);
  const isExpired = `(${update.name(update.table.ttl)} <= ${now} OR ${update.name(strikesEndSeconds)} <= ${now})`;
  update.onlyIf(`NOT (attribute_exists(${update.name(tokens)}) AND ${isFull})`);
  update.onlyIf(`NOT (attribute_exists(${update.name(strikes)}) AND ${isExpired})`);
  update.expect(lockedUntilMs, undefined);
  update.add(tokens, [change.ticket]);
  if (change.client) update.set(client, change.client);
  update.set(update.table.ttl, change.expiresAtSeconds);
  if (change.strikesEndSeconds) update.setIfAbsent(strikesEndSeconds, change.strikesEndSeconds);
  update.addNewReceipt(change);
}

export function restart(update: Update, change: Restart): void {
  update.expect(tokens, change.expected.tokens);
  update.expect(lockedUntilMs, change.expected.lockedUntilMs);
  update.expect(strikes, change.expected.strikes);
  update.set(tokens, [...change.kept, change.ticket]);
  update.set(strikes, change.strikes);
  update.set(pastFailures, change.pastFailures);
  update.remove([lockedUntilMs, lockedTickets]);
  if (change.client) update.set(client, change.client);
  setLifetime(update, change);
  update.addNewReceipt(change);
}

export function lock(update: Update, change: Lock): void {
  update.expect(tokens, change.tickets);
  update.expect(lockedUntilMs, undefined);
  update.set(lockedUntilMs, change.lockedUntilMs);
  update.set(lockedTickets, change.tickets.length);
  setLifetime(update, change);
}

export function release(update: Update, change: Release): void {
  update.onlyIf(`contains(${update.name(tokens)}, ${update.value(change.ticket)})`);
  update.delete(tokens, change.tickets);
  update.remove([lockedUntilMs, lockedTickets]);
  if (change.forgetStrikes) update.remove([strikes]);
  if (change.signIn) setSignIn(update, change.signIn);
  update.dropReceipts(change);
}

export function remember(update: Update, change: Remember): void {
  setSignIn(update, change.signIn);
  if (change.client) update.set(client, change.client);
  update.set(update.table.ttl, change.expiresAtSeconds);
  update.addNewReceipt(change);
}

export function excuse(update: Update, change: Excuse): void {
  update.onlyIf(`contains(${update.name(tokens)}, ${update.value(change.ticket)})`);
  update.add(pastFailures, -1);
  update.addNewReceipt(change);
}

export function withdrawTickets(update: Update, change: WithdrawTickets): void {
  update.delete(tokens, change.tickets);
  update.setIfAbsent(update.table.ttl, change.expiresAtSeconds);
  update.addReceipt(change);
}

export function tidyTickets(update: Update, change: TidyTickets): void {
  update.onlyIf(`attribute_exists(${update.name(update.table.ttl)})`);
  update.delete(tokens, change.dropTickets);
  update.dropReceipts(change);
}

function setLifetime(update: Update, change: Lifetime): void {
  update.set(update.table.ttl, change.expiresAtSeconds);
  update.set(strikesEndSeconds, change.strikesEndSeconds);
}

function setSignIn(update: Update, record: string): void {
  update.set(signIn, record);
  update.remove([pastFailures]);
}
