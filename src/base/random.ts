import { randomBytes } from 'node:crypto';

/** Such an id has 42 random bits. It only has to differ from the few others of one item. */
export const ID_LENGTH = 7;

/**
 * Random text that is safe in a URL, with six bits in each character. `randomUUID` would not do: it caches its
 * randomness, so instances that are restored from one snapshot would all make the same ids.
 */
export function randomId(length: number = ID_LENGTH): string {
  return randomBytes(length).toString('base64url').slice(0, length);
}
