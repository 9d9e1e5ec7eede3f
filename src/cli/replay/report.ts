import { printable } from '../../base/text.js';
import { table } from '../common/terminal.js';
import type { History } from './history.js';
import { nameOf } from './records.js';

const TIMELINE_WIDTH = 60;
const ACCOUNTS_SHOWN = 10;
const BARS = ' ▁▂▃▄▅▆▇█';

export const CAVEAT = 'A history cannot show what a refused attacker, or a refused user, would have done next.';

interface Refused {
  failuresRefused: number;
  successesRefused: number;
}

export interface Totals extends Refused {
  failures: number;
  successes: number;
  /** How often a rule by site reached its threshold, in any mode. */
  siteTrips: number;
  readonly byRule: Record<string, Refused>;
  /** Those with the most real sign-ins refused, most first. */
  readonly accounts: readonly { readonly account: string; readonly successesRefused: number }[];
  /** Over equal spans of time, from the first row to the last. */
  readonly timeline: { readonly attempts: number[]; readonly refused: number[] };
}

interface Tally {
  add(row: number, refusedBy: string | undefined): void;
  addSiteTrip(): void;
  totals(): Totals;
}

export function tally(history: History): Tally {
  const counts = { failures: 0, failuresRefused: 0, successes: 0, successesRefused: 0, siteTrips: 0 };
  const [byRule, byAccount] = [new Map<string, Refused>(), new Map<string, number>()];
  const timeline = { attempts: Array(TIMELINE_WIDTH).fill(0), refused: Array(TIMELINE_WIDTH).fill(0) };
  const [fromMs, toMs] = spanOf(history);
  return {
    add(row, refusedBy) {
      const kind = history.isSuccess[row] ? 'successes' : 'failures';
      const column = Math.floor((((history.timesMs[row] ?? 0) - fromMs) * TIMELINE_WIDTH) / (toMs - fromMs + 1));
      counts[kind] += 1;
      timeline.attempts[column] += 1;
      if (refusedBy === undefined) return;
      const ofRule = byRule.get(refusedBy) ?? { failuresRefused: 0, successesRefused: 0 };
      byRule.set(refusedBy, ofRule);
      for (const refused of [counts, ofRule]) refused[`${kind}Refused`] += 1;
      timeline.refused[column] += 1;
      const name = history.names.at(row);
      if (kind === 'successes') byAccount.set(name, (byAccount.get(name) ?? 0) + 1);
    },
    addSiteTrip() {
      counts.siteTrips += 1;
    },
    totals() {
      const worst = [...byAccount].sort(([, a], [, b]) => b - a).slice(0, ACCOUNTS_SHOWN);
      const accounts = worst.map(([account, successesRefused]) => ({ account, successesRefused }));
      return { ...counts, byRule: Object.fromEntries(byRule), accounts, timeline };
    },
  };
}

function spanOf({ order, timesMs }: History): [number, number] {
  return [timesMs[order[0] ?? 0] ?? 0, timesMs[order.at(-1) ?? 0] ?? 0];
}

/** `runs` has the current rules, and then perhaps the candidate. */
export function describe(history: History, runs: readonly (readonly [label: string, totals: Totals])[]): string[] {
  const all = runs.map(([, totals]) => totals);
  const rules = [...new Set(all.flatMap(({ byRule }) => Object.keys(byRule)))];
  const rowsFor = (title: string, kind: 'failures' | 'successes'): string[][] => [
    [title, ...all.map((totals) => share(totals[`${kind}Refused`], totals[kind]))],
    ...rules
      .map((rule) => [`  by ${rule}`, ...all.map(({ byRule }) => String(byRule[rule]?.[`${kind}Refused`] ?? 0))])
      .filter((row) => row.slice(1).some((count) => count !== '0')),
  ];
  const whose = runs.flatMap(([label, { accounts }]) => {
    const rows = accounts.map(({ account, successesRefused }) => [
      `  ${successesRefused}`,
      printable(account).slice(0, 60),
    ]);
    return rows.length > 0 ? ['', `Whose sign-ins were refused most (${label}):`, ...table(rows)] : [];
  });
  const skips = history.firstSkipped.map((skip) => `  ${nameOf(skip)}: ${printable(skip.reason)}`);
  return [
    ...table([
      ['', ...runs.map(([label]) => label.toUpperCase())],
      ...rowsFor('Guesses stopped', 'failures'),
      ...rowsFor('Real sign-ins refused', 'successes'),
      ...(all.some(({ siteTrips }) => siteTrips > 0)
        ? [['Site rule tripped', ...all.map(({ siteTrips }) => String(siteTrips))]]
        : []),
    ]),
    '',
    ...drawTimeline(history, runs),
    ...whose,
    ...(history.skipped > 0 ? ['', `Rows skipped: ${history.skipped}`, ...skips] : []),
    '',
    CAVEAT,
    ...(history.isLog
      ? ['A log lacks the attempts that were refused, and the allow and deny lists cannot match its hashes.']
      : ['A table does not say which wrong passwords were repeats, so every rule counts each of them.']),
  ];
}

function share(part: number, whole: number): string {
  return `${part} of ${whole}${whole > 0 ? ` (${((100 * part) / whole).toFixed(1)}%)` : ''}`;
}

/** All rows share one scale, and any count above zero shows. */
function drawTimeline(history: History, runs: Parameters<typeof describe>[1]): string[] {
  const attempts = runs[0]?.[1].timeline.attempts ?? [];
  const peak = Math.max(1, ...attempts);
  const bars = (counts: readonly number[]): string =>
    `|${counts.map((count) => BARS[Math.ceil((8 * count) / peak)]).join('')}|`;
  const [from = '', to = ''] = spanOf(history).map((ms) => new Date(ms).toISOString().slice(0, 16).replace('T', ' '));
  return table([
    ['Attempts', bars(attempts)],
    ...runs.map(([label, { timeline }]) => [runs.length > 1 ? `Refused, ${label}` : 'Refused', bars(timeline.refused)]),
    [`Full bar: ${peak}`, from + `${to} UTC`.padStart(TIMELINE_WIDTH + 2 - from.length)],
  ]);
}
