import { show } from '../../base/validate.js';
import { parseRange } from '../../identity/address.js';
import { badInput } from '../common/failures.js';
import { readTextFile } from '../common/text-file.js';

// Several times the largest policy, which leaves room for comments.
const MAX_MEGABYTES = 2;

/** Reads a text file with an address or a range on each line. A `#` begins a comment. */
export function readListFile(file: string, folder: string): string[] {
  const lines = readTextFile(file, folder, MAX_MEGABYTES).split(/\r\n?|\n/);
  const ranges = lines.flatMap((line, index) => {
    const range = line.replace(/#.*/s, '').trim().toLowerCase();
    if (range === '') return [];
    if (parseRange(range)) return range;
    const remedy = 'give one on each line, such as 203.0.113.0/24, or begin a comment with #';
    throw badInput(`${file}:${index + 1}: ${show(range)} is not an address or a range; ${remedy}.`);
  });
  // A failed download must not empty the list.
  if (ranges.length === 0) throw badInput(`${file} has no range; to empty a list, use 'policy unset'.`);
  return ranges;
}
