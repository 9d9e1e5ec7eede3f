import type { Lockout } from '../../index.js';
import { type Answer, showProgress, type Terminal, timeLeft } from '../common/terminal.js';
import { stateOf } from './status-and-unlock.js';

const WIDTHS = [25, 25, 12, 8];

const row = (...cells: string[]): string => `${cells.map((cell, at) => cell.padEnd(WIDTHS[at] ?? 0)).join('  ')}\n`;

/** Prints each page's locks as they arrive, so a table of any size takes little memory. */
export async function listLocks(lockout: Lockout, limit: number, asJson: boolean, terminal: Terminal): Promise<Answer> {
  const { stdout } = terminal;
  let [count, scanned, complete] = [0, 0, true];
  for await (const page of lockout.locks()) {
    showProgress(terminal, '');
    const shown = page.locks.slice(0, limit - count);
    for (const lock of shown) {
      const { key = '-', client = '-', rule, retryAfterSeconds = 0 } = lock;
      if (asJson) stdout.write(`${count === 0 ? '{"locks": [' : ','}\n${JSON.stringify(lock)}`);
      else if (count === 0) stdout.write(row('KEY', 'CLIENT', 'RULE', 'STATE', 'LIFTS IN'));
      if (!asJson) stdout.write(row(key, client, rule, stateOf(lock), timeLeft(retryAfterSeconds)));
      count += 1;
    }
    scanned += page.scanned;
    complete = count < limit;
    if (!complete) break;
    showProgress(terminal, `${scanned} counters read, ${count} locked. Ctrl-C stops.`);
  }
  showProgress(terminal, '');
  if (asJson) stdout.write(`${count === 0 ? '{"locks": [' : '\n'}], "scanned": ${scanned}, "complete": ${complete}}\n`);
  const summary = complete
    ? `${count} locked or tripped, of ${scanned} counters.`
    : `Stopped at --limit ${limit}; there may be more.`;
  return { lines: [summary] };
}
