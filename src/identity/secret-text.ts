// A secret is plain text, or a keyring that a rotation has written out. The fields of such a keyring are: the format,
// the time of the rotation, the four lasting keys, each signer, and a checksum.
import { createHash } from 'node:crypto';
import { LimiterError } from '../base/errors.js';
import { type Keyring, keyringOfPlain, type Signer, signingKeysOf } from './keyring.js';

const FORMAT = 'lambda-limiter-v1';

/** It stands between all fields, so that even a fragment of a rotated secret is not taken for a plain one. */
const SEPARATOR = '.llkey.';

export const MIN_PLAIN_LENGTH = 32;

/** Throws an error that never quotes the text. */
export function parseSecret(text: unknown): Keyring {
  if (typeof text === 'string' && text.toLowerCase().includes(SEPARATOR)) return parseRotated(text.trim());
  if (typeof text === 'string' && text.length >= MIN_PLAIN_LENGTH) return keyringOfPlain(text);
  const problem = typeof text === 'string' ? 'too short' : 'not a string';
  const remedy = `give at least ${MIN_PLAIN_LENGTH} random characters`;
  throw new LimiterError('INVALID_OPTIONS', `the secret is ${problem}; ${remedy}.`);
}

export function writeSecret({ lasting, signers, rotatedAtMs = 0 }: Keyring): string {
  const lastingKeys = [lasting.counter, lasting.guess, lasting.ban, lasting.label].map(toText);
  const fields = [FORMAT, String(rotatedAtMs), ...lastingKeys, ...signers.map(writeSigner)];
  return [...fields, checksumOf(fields)].join(SEPARATOR);
}

function parseRotated(text: string): Keyring {
  const fields = text.split(SEPARATOR);
  const checksum = fields.pop();
  const [format, rotatedAt, counter, guess, ban, label, oldest, ...later] = fields;
  if (checksum !== checksumOf(fields) || format !== FORMAT || !oldest) {
    const problem = 'the rotated secret is damaged, or is from a later release';
    const remedy = 'restore the whole text that the rotation wrote, with no quotes or JSON around it';
    throw new LimiterError('INVALID_OPTIONS', `${problem}; ${remedy}.`);
  }
  return {
    rotatedAtMs: Number(rotatedAt),
    lasting: { counter: toKey(counter), guess: toKey(guess), ban: toKey(ban), label: toKey(label) },
    signers: [parseSigner(oldest), ...later.map(parseSigner)],
  };
}

function writeSigner({ signsFromMs, seed, keys }: Signer): string {
  return [signsFromMs, ...(seed ? [seed] : [keys.device, keys.session, keys.link].map(toText))].join(':');
}

function parseSigner(text: string): Signer {
  const [signsFrom, first = '', session, link] = text.split(':');
  const signsFromMs = Number(signsFrom);
  if (!session) return { signsFromMs, seed: first, keys: signingKeysOf(first) };
  return { signsFromMs, keys: { device: toKey(first), session: toKey(session), link: toKey(link) } };
}

function checksumOf(fields: readonly string[]): string {
  return createHash('sha256').update(fields.join(SEPARATOR)).digest('hex').slice(0, 16);
}

function toText(key: Uint8Array): string {
  return Buffer.from(key).toString('base64url');
}

function toKey(text: string = ''): Uint8Array {
  return Buffer.from(text, 'base64url');
}
