// Turns the text of a CSV, TSV, JSON or JSON lines file into records.
import Papa from 'papaparse';
import { parseJson } from '../../base/text.js';
import { isRecord } from '../../base/validate.js';
import { badInput } from '../common/failures.js';
import { type FieldFinder, type Fields, whereAreTheFields } from './fields.js';

/** Where a record is. The entries of JSON lists are numbered through the whole file, since they may share a line. */
export type Position = { readonly line: number } | { readonly entry: number };

export function nameOf(position: Position): string {
  return 'line' in position ? `line ${position.line}` : `entry ${position.entry}`;
}

/** `fields` is absent for a row that cannot be parsed. */
export type OnRecord = (fields: Fields | undefined, position: Position, progress: number) => void;

const MAX_TITLE_LINES = 50;
const MAX_JSON_LENGTH = 50e6;

const JSON_START = /^\s*(\[\s*(\{|\]|$)|\{)/;

/** Begins a list, or an object that goes on in the next line. */
const JSON_DOCUMENT = /^\s*\[|[[{,][ \t]*[\r\n]+$/;

/** `jq` prints one value after another. Inside a value this cannot occur, for lack of a comma. */
const BETWEEN_VALUES = /(?<=[}\]])[ \t]*[\r\n]\s*(?=[{[])/;

export function readRecords(file: string, text: string, finder: FieldFinder, onRecord: OnRecord): void {
  const lines = text.slice(0, 1e6).split(/(?<=\n|\r(?!\n))/, MAX_TITLE_LINES);
  // Any lines before the first that can be read are a title.
  const index = lines.findIndex((line) => JSON_START.test(line) || finder.isHeader(asRow(line).names));
  const first = lines[index];
  if (first === undefined) {
    const [widest = []] = lines.map((line) => asRow(line).names).sort((a, b) => b.length - a.length);
    const problem = 'has no header with the columns time, username, ip and outcome, between commas, semicolons or tabs';
    throw badInput(`${file} ${problem}. ${whereAreTheFields(widest)}`);
  }
  const body = text.slice(lines.slice(0, index).join('').length);
  if (!JSON_START.test(first)) readTable(file, body, asRow(first).delimiter, index, finder, onRecord);
  else if (JSON_DOCUMENT.test(first)) readJson(file, body, finder, onRecord);
  else readJsonLines(body, index, finder, onRecord);
}

function asRow(line: string): { readonly names: string[]; readonly delimiter: string } {
  const { data, meta } = Papa.parse<string[]>(line.replace(/[\r\n]+$/, ''));
  return { names: data[0] ?? [], delimiter: meta.delimiter };
}

function readTable(
  file: string,
  source: string,
  delimiter: string,
  linesBefore: number,
  finder: FieldFinder,
  onRecord: OnRecord,
): void {
  // One kind of line ending, since a file that was joined from several may have more.
  const text = source.includes('\r') ? source.replace(/\r\n?/g, '\n') : source;
  let header: string[] | undefined;
  let line = linesBefore + 1;
  let start = 0;
  Papa.parse<string[]>(text, {
    delimiter,
    newline: '\n',
    // Fast mode would first split the whole text into lines.
    fastMode: false,
    step({ data: values, errors, meta }) {
      const first = line;
      for (let at = text.indexOf('\n', start); at >= 0 && at < meta.cursor; at = text.indexOf('\n', at + 1)) line += 1;
      start = meta.cursor;
      if (errors.length > 0 && line - first > 1) {
        throw badInput(
          `${file}:${first}: a quote is not closed here, so later rows would be lost; close or remove it.`,
        );
      }
      if (values.every((value) => value.trim() === '')) return;
      // The header may come again where files were joined, and in another order.
      if (!header || values.every((value) => header?.includes(value))) header = values;
      else onRecord(finder.inRow(header, values), { line: first }, start / text.length);
    },
  });
}

function readJsonLines(text: string, linesBefore: number, finder: FieldFinder, onRecord: OnRecord): void {
  const nextLine = /([^\r\n]*)(?:\r\n?|\n|$)/y;
  let entry = 0;
  for (let line = linesBefore + 1; nextLine.lastIndex < text.length; line++) {
    const json = nextLine.exec(text)?.[1]?.trim();
    if (!json) continue;
    // A line of plain text has no fields, and is told apart from JSON that is broken.
    const value = json.startsWith('{') ? parseJson(json) : {};
    const list = listIn(value, finder);
    for (const record of list ?? [value]) {
      onRecord(finder.inObject(record), list ? { entry: ++entry } : { line }, nextLine.lastIndex / text.length);
    }
  }
}

function readJson(file: string, text: string, finder: FieldFinder, onRecord: OnRecord): void {
  const documents = text.split(BETWEEN_VALUES);
  let entry = 0;
  for (const [done, document] of documents.entries()) {
    // It is parsed whole, which takes many times its size in memory.
    const value = document.length <= MAX_JSON_LENGTH ? parseJson(document) : undefined;
    if (value === undefined) {
      const what = entry === 0 ? file : `What follows entry ${entry} of ${file}`;
      throw badInput(`${what} is not a JSON list of at most 50 MB; export it again, or use JSON lines.`);
    }
    const list = listIn(value, finder) ?? [value];
    for (const [index, record] of list.entries()) {
      onRecord(finder.inObject(record), { entry: ++entry }, (done + index / list.length) / documents.length);
    }
  }
}

/** An export often wraps its list in an object, beside a few facts for paging. A record may hold a list too. */
function listIn(value: unknown, finder: FieldFinder): unknown[] | undefined {
  if (Array.isArray(value)) return value;
  const values = isRecord(value) ? Object.values(value) : [];
  const list = values.find(Array.isArray);
  if (!list || finder.isHeader(Object.keys(Object(value)))) return undefined;
  if (list.length === 0 && values.length > 1) return undefined;
  const hasOnlyFactsBeside = isRecord(list[0]) && !values.some(isRecord);
  return values.length < 4 || hasOnlyFactsBeside ? list : undefined;
}
