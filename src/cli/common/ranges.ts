import { parseRange } from '../../identity/address.js';

const MAX_NAMED = 20;

/** Whether two ranges share an address. Anything that is not a range shares none. */
export function overlap(one: unknown, other: unknown): boolean {
  const [a, b] = [parseRange(one), parseRange(other)];
  return a !== undefined && b !== undefined && (a.startsWith(b) || b.startsWith(a));
}

/** A sentence for the blocks that remain after one was lifted, or none if none remains. */
export function stillInForce(blocks: readonly string[]): string[] {
  return blocks.length > 0 ? [`Still in force for it, or for a part of it: ${firstFew(blocks)}.`] : [];
}

export function firstFew(blocks: readonly string[]): string {
  const more = blocks.length > MAX_NAMED ? ` and ${blocks.length - MAX_NAMED} more` : '';
  return blocks.slice(0, MAX_NAMED).join(', ') + more;
}
