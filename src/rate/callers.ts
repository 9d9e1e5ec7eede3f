// Whom a rate limiter or a concurrency limiter counts, and what the live policy says of them.
import { LimiterError } from '../base/errors.js';
import type { Refusal } from '../base/refusal.js';
import { patiently } from '../base/timeout.js';
import { isRecord } from '../base/validate.js';
import { type Address, parseAddress } from '../identity/address.js';
import type { CounterName, Subject } from '../identity/keys.js';
import type { Context } from '../limiter/context.js';

/** A string is used as it is. `{ ip }` counts by client, however the address is spelled. */
export type RateKey = string | { readonly ip: string | undefined };

/** A key whose address has been read. */
export type ParsedKey = string | { readonly address: Address | undefined };

/** What the live policy says of a caller. */
export interface Caller {
  /** The policy's own refusal, if it has one. */
  readonly denial: Refusal | undefined;
  /** False if the caller is denied, or exempt. */
  readonly isCounted: boolean;
}

export function parseKey(key: unknown): ParsedKey {
  if (typeof key === 'string' && key !== '') return key;
  if (isRecord(key) && 'ip' in key) return { address: parseAddress(key.ip) };
  const what = key === '' ? 'empty' : `of type ${typeof key}`;
  throw new LimiterError('INVALID_KEY', `the key is ${what}; give a non-empty string, or { ip }.`);
}

export function subjectOf({ keys, clientAt }: Context, key: ParsedKey): Subject {
  return typeof key === 'string' ? keys.subject('rate', key) : keys.subject('address', clientAt(key.address));
}

export function isExempt({ inForce }: Context, key: ParsedKey): boolean {
  return typeof key !== 'string' && inForce().isAllowed(key.address);
}

/** `ip` is the caller's address, where the key is a string. */
export function callerOf(context: Context, key: ParsedKey, ip: string | undefined): Caller {
  const address = typeof key === 'string' ? parseAddress(ip) : key.address;
  const denial = context.inForce().refusalFor(address, () => address && subjectOf(context, { address }).hash);
  return { denial, isCounted: !denial && !isExempt(context, key) };
}

/** Throws if the store did not confirm it. */
export async function removeCounter(context: Context, counter: CounterName): Promise<void> {
  const key = counter.key();
  if (key) await patiently((signal) => context.store.remove(key, signal));
  context.forget(counter.id);
}
