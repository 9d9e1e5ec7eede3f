// A sign-in history, in columns of numbers so that millions of rows fit in memory.
import { detailOf } from '../../base/errors.js';
import { parseJson } from '../../base/text.js';
import { show } from '../../base/validate.js';
import { parseAddress } from '../../identity/address.js';
import { isHash } from '../../identity/keys.js';
import { normalizeResource, unusualSpelling } from '../../identity/resource.js';
import { badInput } from '../common/failures.js';
import { FieldFinder, type Fields, parseColumns } from './fields.js';
import { nameOf, type Position, readRecords } from './records.js';
import { looksLikeDayNumber, parseTime } from './times.js';

const MAX_ROWS = 5_000_000;
const SKIPS_NAMED = 5;
const NO_OUTCOME = 'it has no outcome';

/** A column of text, in which each distinct value is kept once. */
export class Column {
  readonly values: string[] = [];
  /** For each row, the index of its value. */
  readonly rows: number[] = [];
  readonly #indexes = new Map<string, number>();

  has(value: string): boolean {
    return this.#indexes.has(value);
  }

  add(value: string): void {
    let index = this.#indexes.get(value);
    if (index === undefined) {
      index = this.values.push(value) - 1;
      this.#indexes.set(value, index);
    }
    this.rows.push(index);
  }

  at(row: number): string {
    return this.values[this.rows[row] ?? 0] ?? '';
  }

  /** Frees what only `add` needs. */
  close(): void {
    this.#indexes.clear();
  }
}

interface Skips {
  skipped: number;
  readonly firstSkipped: (Position & { readonly reason: string })[];
}

export interface History extends Skips {
  /** Row numbers, oldest first. */
  readonly order: Uint32Array;
  readonly timesMs: readonly number[];
  readonly isSuccess: readonly boolean[];
  /** Normalised. In a log, these two hold hashes. */
  readonly names: Column;
  readonly addresses: Column;
  /** For the rows whose name has an unusual spelling. */
  readonly spellings: ReadonlyMap<number, string>;
  /** Only a log says that a row came from a trusted device. */
  readonly devices: ReadonlyMap<number, string>;
  /** Only a log says that a row repeated an earlier wrong password. */
  readonly repeats: ReadonlySet<number>;
  readonly isLog: boolean;
  /** Those of the first record, as the file spells them. */
  readonly fieldNames: readonly string[];
}

/** How an export differs from the usual form. Each is a list with commas, as typed after its flag. */
export interface Layout {
  readonly columns?: string;
  readonly failure?: string;
  readonly success?: string;
}

/** If `limiter` is given, the log lines of other limiters are left out. */
export function readHistory(
  file: string,
  text: string,
  { limiter, caseSensitive, ...layout }: Layout & { readonly limiter?: string; readonly caseSensitive?: boolean },
  onProgress: (share: number) => void,
): History {
  const [names, addresses, devices] = [new Column(), new Column(), new Map<number, string>()];
  const spellings = new Map<number, string>();
  const repeats = new Set<number>();
  const timesMs: number[] = [];
  const isSuccess: boolean[] = [];
  const dates = dateOrder(file, timesMs);
  const finder = new FieldFinder(parseColumns(layout.columns));
  const outcomes = outcomesIn(layout);
  const unwrap = logLineReader();
  // A log has many lines that are no sign-in at all. They count as skipped only in a file of another kind.
  const [skipsInLog, skipsInTable]: [Skips, Skips] = [
    { skipped: 0, firstSkipped: [] },
    { skipped: 0, firstSkipped: [] },
  ];
  let isLog = false;

  /** Adds the row, or says why it cannot be used. */
  function add(fields: Fields, position: Position): string | undefined {
    // Other exports have a `type` too.
    const fromLog = fields.outcome === undefined && fields.type !== undefined && fields.username === undefined;
    if (
      fromLog &&
      (!['failed', 'succeeded'].includes(`${fields.type}`) || (limiter && (fields.limiter ?? limiter) !== limiter))
    ) {
      return NO_OUTCOME;
    }
    const outcome = fromLog ? textOf(fields.type) : textOf(fields.outcome);
    const isRight = fromLog ? outcome === 'succeeded' : outcomes.get(plainOutcome(outcome));
    if (outcome === '' && isRight === undefined) return NO_OUTCOME;
    if (isRight === undefined) return `the outcome is ${show(outcome)}, not failure or success`;
    const [name, ip] = fromLog
      ? [textOf(fields.key), textOf(fields.client)]
      : [textOf(fields.username), textOf(fields.ip)];
    if (fromLog && !(isHash(name) && isHash(ip))) return 'it has no key and client';
    const address = fromLog || addresses.has(ip) ? ip : parseAddress(ip)?.text;
    if (!address) return `the ip is ${show(ip)}, not an address`;
    if (name === '') return 'it has no username';
    let resource = name;
    try {
      if (!fromLog) resource = normalizeResource(name, { caseSensitive });
    } catch (error) {
      return detailOf(error).replace(/;.*/, '');
    }
    const time = /^\d\d?:/.test(textOf(fields.time))
      ? `${textOf(fields.date)} ${fields.time}`.trim()
      : textOf(fields.time);
    if (looksLikeDayNumber(time)) {
      const problem = `the time ${show(time)} is a spreadsheet's day number or a bare date, and too small for an epoch`;
      throw badInput(
        `${'line' in position ? `${file}:${position.line}` : `${file}, ${nameOf(position)}`}: ${problem}; format the column as a date and a time, and export it again.`,
      );
    }
    if (!dates.add(parseTime(time), time, position)) return `the time is ${show(time)}, not a date with a time of day`;

    if (timesMs.length > MAX_ROWS)
      throw badInput(`${file} has over ${MAX_ROWS} rows, which is the limit; split it by time.`);
    if (fromLog && fields.device) devices.set(isSuccess.length, textOf(fields.device));
    if (fromLog && /^(true|1)$/i.test(String(fields.repeated))) repeats.add(isSuccess.length);
    const spelling = unusualSpelling(name, resource);
    if (spelling) spellings.set(isSuccess.length, spelling);
    isLog ||= fromLog;
    isSuccess.push(isRight);
    names.add(resource);
    addresses.add(address);
    return undefined;
  }

  let records = 0;
  readRecords(file, text, finder, (fields, position, share) => {
    if (++records % 20_000 === 0) onProgress(share);
    const reason = fields ? add(unwrap(fields), position) : 'it is not a JSON object';
    if (!reason) return;
    for (const skips of reason === NO_OUTCOME ? [skipsInTable] : [skipsInTable, skipsInLog]) {
      if (++skips.skipped <= SKIPS_NAMED) skips.firstSkipped.push({ ...position, reason });
    }
  });
  dates.settle();
  names.close();
  addresses.close();
  return {
    order: oldestFirst(timesMs),
    timesMs,
    isSuccess,
    names,
    spellings,
    addresses,
    devices,
    repeats,
    isLog,
    fieldNames: finder.firstNames,
    ...(isLog ? skipsInLog : skipsInTable),
  };
}

function textOf(value: unknown): string {
  return ['string', 'number', 'boolean'].includes(typeof value) ? String(value).trim() : '';
}

/** Whether each known outcome is a success. */
function outcomesIn({ failure, success }: Layout): Map<string, boolean> {
  const failures = (failure ?? 'fail,failed,failure').split(',').map(plainOutcome);
  const successes = (success ?? 'success,successful,succeeded').split(',').map(plainOutcome);
  const inBoth = failures.find((value) => successes.includes(value));
  if (inBoth !== undefined)
    throw badInput(`${show(inBoth)} would mean both outcomes; give --failure and --success different values.`);
  return new Map([...failures, ...successes].map((value) => [value, successes.includes(value)]));
}

function plainOutcome(text: string): string {
  return text.normalize('NFKC').trim().toLowerCase().replace(/\.0*$/, '');
}

/** Logs Insights puts a log line under `@message`, and Lambda may have put a prefix or another object around it. */
function logLineReader(): (fields: Fields) => Fields {
  const finder = new FieldFinder({});
  return function unwrap(fields: Fields, depth: number = 0): Fields {
    const { message, time } = fields;
    if (message === undefined || (fields.outcome ?? fields.key ?? fields.username) !== undefined) return fields;
    const inner = finder.inObject(
      typeof message === 'string' ? parseJson(message.slice(Math.max(0, message.indexOf('{')))) : message,
    );
    // A line that is not one of ours, such as Lambda's own report.
    if (!inner || depth > 2) return { type: 'other' };
    return unwrap({ ...inner, time: inner.time ?? time, type: inner.type ?? 'other' }, depth + 1);
  };
}

/** Collects times. Whether 03/04 is in March or in April is decided from the whole file. */
function dateOrder(
  file: string,
  timesMs: number[],
): { add(time: ReturnType<typeof parseTime>, text: string, position: Position): boolean; settle(): void } {
  const dayFirstMs = new Map<number, number>();
  const first: { dayFirst?: string; monthFirst?: string; either?: string } = {};
  return {
    add(time, text, position) {
      const { dayFirst, monthFirst } = typeof time === 'number' ? { dayFirst: time, monthFirst: time } : time;
      const [isDayFirst, isMonthFirst] = [!Number.isNaN(dayFirst), !Number.isNaN(monthFirst)];
      if (!isDayFirst && !isMonthFirst) return false;
      if (dayFirst !== monthFirst) {
        first[isDayFirst && isMonthFirst ? 'either' : isDayFirst ? 'dayFirst' : 'monthFirst'] ??=
          `${show(text)} on ${nameOf(position)}`;
        if (isDayFirst && isMonthFirst) dayFirstMs.set(timesMs.length, dayFirst);
      }
      return timesMs.push(isMonthFirst ? monthFirst : dayFirst) > 0;
    },
    settle() {
      const remedy = 'write the times as ISO 8601, such as 2024-03-04T12:00:00Z';
      if (first.dayFirst && first.monthFirst) {
        throw badInput(
          `${file}: the dates are ambiguous, as ${first.dayFirst} has the day first and ${first.monthFirst} the month; ${remedy}.`,
        );
      }
      if (first.either && !first.dayFirst && !first.monthFirst) {
        throw badInput(
          `${file}: the date ${first.either} is ambiguous, as it may have the day or the month first; ${remedy}.`,
        );
      }
      if (first.dayFirst) for (const [row, ms] of dayFirstMs) timesMs[row] = ms;
    },
  };
}

/** In a file that has the newest first, rows with the same time are in reverse order too. */
function oldestFirst(timesMs: readonly number[]): Uint32Array {
  const direction = (timesMs[0] ?? 0) > (timesMs.at(-1) ?? 0) ? -1 : 1;
  const rows = Uint32Array.from(timesMs.keys());
  return rows.sort((a, b) => (timesMs[a] ?? 0) - (timesMs[b] ?? 0) || direction * (a - b));
}
