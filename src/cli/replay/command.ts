import { type Catalog, chooseLimiter, isLockout } from '../common/catalog.js';
import { badInput } from '../common/failures.js';
import { type Answer, showProgress, type Terminal } from '../common/terminal.js';
import { readTextFile } from '../common/text-file.js';
import { readPolicyFile } from '../policy/commands.js';
import type { PolicyDocument } from '../policy/document.js';
import { whereAreTheFields } from './fields.js';
import { type Layout, readHistory } from './history.js';
import { nameOf } from './records.js';
import { rehearse } from './rehearsal.js';
import { CAVEAT, describe, type Totals, tally } from './report.js';

const MAX_MEGABYTES = 500;
const BAR_WIDTH = 30;

export interface Replay {
  readonly file: string;
  readonly catalog: Catalog;
  readonly limiter: string | undefined;
  /** Where the current rules come from, in words. */
  readonly source: string;
  readonly currentPolicy: PolicyDocument;
  readonly candidateFile: string | undefined;
  readonly layout: Layout;
}

export async function replay(
  { file, catalog, limiter, source, currentPolicy, candidateFile, layout }: Replay,
  terminal: Terminal,
): Promise<Answer> {
  const lockout = chooseLimiter(catalog, limiter, 'lockout', isLockout);
  const policies = new Map([['current', currentPolicy]]);
  if (candidateFile) policies.set('candidate', readPolicyFile(candidateFile, terminal.typedIn, catalog).document);
  const progress = (step: string, share: number): void =>
    showProgress(
      terminal,
      `[${'#'.repeat(Math.round(share * BAR_WIDTH)).padEnd(BAR_WIDTH)}] ${Math.round(share * 100)}% ${step}`,
    );

  try {
    const history = readHistory(
      file,
      readTextFile(file, terminal.typedIn, MAX_MEGABYTES),
      { ...lockout, ...layout, limiter },
      (share) => progress('reading', share),
    );
    const { order, skipped, firstSkipped } = history;
    if (order.length === 0) {
      const why = firstSkipped.map((skip) => `; on ${nameOf(skip)}, ${skip.reason}`)[0] ?? '';
      throw badInput(`${file} has no sign-in that can be used${why}. ${whereAreTheFields(history.fieldNames)}`);
    }
    const runs: [string, Totals][] = [];
    for (const [label, policy] of policies) {
      const counts = tally(history);
      let done = 0;
      const onRow = (row: number, refusedBy: string | undefined): void => {
        counts.add(row, refusedBy);
        if (++done % 2000 === 0) progress(label, done / order.length);
      };
      await rehearse(history, lockout, policy, onRow, counts.addSiteTrip);
      runs.push([label, counts.totals()]);
    }
    return {
      json: { skipped, firstSkipped, ...Object.fromEntries(runs), note: CAVEAT },
      lines: [`Current: ${source}.`, '', ...describe(history, runs)],
    };
  } finally {
    showProgress(terminal, '');
  }
}
