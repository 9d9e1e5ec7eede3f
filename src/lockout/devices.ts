// A device token is `v2.<expiry>.<account tag>.<id>.<generation>.<signature>`. Version 1 had no tag or generation.
import { randomBytes, timingSafeEqual } from 'node:crypto';
import { DAY_MS } from '../base/duration.js';
import type { Keys } from '../identity/keys.js';
import { normalizeResource, unusualSpelling } from '../identity/resource.js';

export const DEVICE_LIFETIME_MS = 30 * DAY_MS;

const ACCOUNTS_ON_A_DEVICE = 5;
/** The places behind those are for tokens from mailed links, so that a link cannot push out a sign-in's. */
const MAX_TOKENS = 10;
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

export function ownerOf(given: string, caseSensitive: boolean | undefined): Owner {
  const resource = normalizeResource(given, { caseSensitive });
  return { resource, spelling: unusualSpelling(given, resource) };
}

/** The name is signed but not carried, so a token does not say whose it is. Returns undefined without the secret. */
export function issueDevice(keys: Keys, owner: Owner, generation: number, nowMs: number): string | undefined {
  const tag = keys.sign('device', ['tag', owner.resource, owner.spelling ?? ''])?.slice(0, 6);
  const fields = [
    (nowMs + DEVICE_LIFETIME_MS).toString(36),
    tag,
    randomBytes(6).toString('hex'),
    generation.toString(36),
  ];
  return (
    tag &&
    ['v2', ...fields, keys.sign('device', [owner.resource, owner.spelling ?? '', ...fields.map(String)])].join('.')
  );
}

/** The owner's token, unless it is forged or expired. One of format version 1 is the older, so it comes last. */
export function findDevice(keys: Keys, owner: Owner, tokens: unknown, nowMs: number): Device | undefined {
  for (const token of wellFormed(tokens).sort((a, b) => Number(a.startsWith('v1')) - Number(b.startsWith('v1')))) {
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
  const others = wellFormed(tokens).filter((other) => !isSameAccount(other, token));
  return [token, ...others].slice(0, ACCOUNTS_ON_A_DEVICE).join(SEPARATOR);
}

/** A device's tokens with `token` at the back, where it takes no other account's place. */
export function withSpareDevice(tokens: string | undefined, token: string): string {
  return [...wellFormed(tokens).slice(0, MAX_TOKENS - 1), token].join(SEPARATOR);
}

/** A device's tokens without those that are `token`'s account's. One of format version 1 does not say whose it is. */
export function withoutAccountOf(tokens: string | undefined, token: string): string {
  return wellFormed(tokens)
    .filter((other) => !isSameAccount(other, token))
    .join(SEPARATOR);
}

/** When the account's devices had last been revoked at the time of a new token. */
export function generationIn(token: string): number {
  return Number.parseInt(token.split('.')[4] ?? '0', 36);
}

function isSameAccount(a: string, b: string): boolean {
  return a.split('.')[2] === b.split('.')[2];
}

function wellFormed(tokens: unknown): string[] {
  return typeof tokens === 'string' ? tokens.split(SEPARATOR, MAX_TOKENS).filter((one) => TOKEN.test(one)) : [];
}
