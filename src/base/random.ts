import { randomBytes } from 'node:crypto';

/**
 * Random text that is safe in a URL, with six bits in each character. `randomUUID` would not do: it caches its
 * randomness, so instances that are restored from one snapshot would all make the same ids.
 */
export function randomId(length: number): string {
  return randomBytes(length).toString('base64url').slice(0, length);
}
