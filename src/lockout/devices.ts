// A device token is `v2.<expiry>.<account tag>.<id>.<generation>.<signature>`. Version 1 had no tag or generation.
import { randomUUID, timingSafeEqual } from 'node:crypto';
import { DAY_MS } from '../base/duration.js';
import type { Keys } from '../identity/keys.js';

export const DEVICE_LIFETIME_MS = 30 * DAY_MS;

const ACCOUNTS_ON_A_DEVICE = 5;
const SEPARATOR = '~';
const TOKEN = /^(v1\.\w{1,11}\.[\w-]{16}|v2\.\w{1,11}\.[\w-]{6}\.\w{12}\.\w{1,11})\.[\w-]{22}$/;

/** A normalised name, and how it was spelled if that was unusual. */
export interface Owner {
  readonly resource: string;
  readonly spelling: string | undefined;
}

export interface Device {
  readonly id: string;
  /** The time of the last revocation before the token was issued. A later one makes it void. */
  readonly generation: number;
}

/** The name is signed but not carried, so a token does not say whose it is. Returns undefined without the secret. */
export function issueDevice(keys: Keys, owner: Owner, generation: number, nowMs: number): string | undefined {
  const tag = keys.sign('device', ['tag', owner.resource, owner.spelling ?? ''])?.slice(0, 6);
  const fields = [(nowMs + DEVICE_LIFETIME_MS).toString(36), tag, randomUUID().slice(-12), generation.toString(36)];
  return (
    tag &&
    ['v2', ...fields, keys.sign('device', [owner.resource, owner.spelling ?? '', ...fields.map(String)])].join('.')
  );
}

/** The first of the tokens that is this owner's, and is neither forged nor expired. */
export function findDevice(keys: Keys, owner: Owner, tokens: unknown, nowMs: number): Device | undefined {
  for (const token of wellFormed(tokens)) {
    const [version, expiry = '', ...fields] = token.split('.');
    const signature = fields.pop() ?? '';
    const names = version === 'v1' ? [owner.resource] : [owner.resource, owner.spelling ?? ''];
    const expected = nowMs < Number.parseInt(expiry, 36) && keys.sign('device', [...names, expiry, ...fields]);
    if (!expected || !timingSafeEqual(Buffer.from(signature), Buffer.from(expected))) continue;
    const [id = '', generation = '0'] = version === 'v1' ? fields : fields.slice(1);
    return { id, generation: Number.parseInt(generation, 36) };
  }
  return undefined;
}

/** A device's tokens with `token` in front, in place of any earlier one for the same account. */
export function withDevice(tokens: string | undefined, token: string): string {
  const tagOf = (one: string): string | undefined => one.split('.')[2];
  const others = wellFormed(tokens).filter((other) => tagOf(other) !== tagOf(token));
  return [token, ...others].slice(0, ACCOUNTS_ON_A_DEVICE).join(SEPARATOR);
}

function wellFormed(tokens: unknown): string[] {
  return typeof tokens === 'string'
    ? tokens.split(SEPARATOR, ACCOUNTS_ON_A_DEVICE).filter((one) => TOKEN.test(one))
    : [];
}
