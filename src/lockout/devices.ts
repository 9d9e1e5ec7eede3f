// A device token is `v2.<expiry>.<account tag>.<id>.<generation>.<signature>`. Version 1 had no tag or generation.
import { randomBytes, timingSafeEqual } from 'node:crypto';
import { DEVICE_LIFETIME_MS, signingKey, verifyingKeys } from '../identity/keyring.js';
import type { Keys } from '../identity/keys.js';
import { normalizeResource, unusualSpelling } from '../identity/resource.js';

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
  const tag = tagOf(keys, owner);
  if (!tag || !keys.keyring) return undefined;
  const expiry = (nowMs + DEVICE_LIFETIME_MS).toString(36);
  const fields = [expiry, tag, randomBytes(6).toString('hex'), generation.toString(36)];
  const key = signingKey(keys.keyring, 'device', nowMs);
  return ['v2', ...fields, keys.sign(key, [owner.resource, owner.spelling ?? '', ...fields])].join('.');
}

/** The owner's token, unless it is forged or expired. One of format version 1 is the older, so it comes last. */
export function findDevice(keys: Keys, owner: Owner, tokens: unknown, nowMs: number): Device | undefined {
  const held = wellFormed(tokens).sort((a, b) => Number(a.startsWith('v1')) - Number(b.startsWith('v1')));
  if (held.length === 0 || !keys.keyring) return undefined;
  const candidates = verifyingKeys(keys.keyring, 'device', DEVICE_LIFETIME_MS, nowMs);
  const tag = tagOf(keys, owner);
  for (const token of held) {
    const [version, expiry = '', ...fields] = token.split('.');
    const signature = Buffer.from(fields.pop() ?? '');
    if (!(nowMs < Number.parseInt(expiry, 36)) || (version === 'v2' && fields[0] !== tag)) continue;
    const names = version === 'v1' ? [owner.resource] : [owner.resource, owner.spelling ?? ''];
    const signed = [...names, expiry, ...fields];
    if (!candidates.some((key) => timingSafeEqual(signature, Buffer.from(keys.sign(key, signed))))) continue;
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

function tagOf(keys: Keys, { resource, spelling = '' }: Owner): string | undefined {
  return keys.hash('label', ['tag', resource, spelling])?.slice(0, 6);
}

function isSameAccount(a: string, b: string): boolean {
  return a.split('.')[2] === b.split('.')[2];
}

function wellFormed(tokens: unknown): string[] {
  return typeof tokens === 'string' ? tokens.split(SEPARATOR, MAX_TOKENS).filter((one) => TOKEN.test(one)) : [];
}
