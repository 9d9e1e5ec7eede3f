// Turns the text of a CSV, TSV, JSON or JSON lines file into records with known field names.
import Papa from 'papaparse';
import { isRecord } from '../../base/validate.js';
import { badInput } from '../common/failures.js';

/** The names that each field goes by, best first, in lower case and without punctuation. */
const FIELDS = {
  time: ['startedatms', 'time', 'timestamp', 'datetime', 'date'],
  username: ['username', 'user', 'account', 'email', 'resource'],
  ip: ['ip', 'ipaddress', 'clientip', 'sourceip', 'address'],
  outcome: ['outcome', 'result'],
  /** Beside a `time` that is only the time of day. */
  date: ['date'],
  // The rest are of this product's own log lines.
  message: ['message'],
  type: ['type'],
  key: ['key'],
  client: ['client'],
  device: ['device'],
  repeated: ['repeated'],
  limiter: ['limiter'],
} as const;

export type Fields = Partial<Record<keyof typeof FIELDS, unknown>>;

/** `fields` is absent for a row that cannot be parsed. In a JSON list, `line` is the entry's number. */
export type OnRecord = (fields: Fields | undefined, line: number, progress: number) => void;

const SEPARATORS = [',', '\t', ';', '|', ' '];
const MAX_TITLE_LINES = 50;
const MAX_JSON_LIST_LENGTH = 50e6;

/** Where each field is among `names`. */
function columnsIn(names: readonly string[]): [field: keyof Fields, index: number][] {
  const plain = names.map((name) => name.toLowerCase().replace(/[^a-z]/g, ''));
  return Object.entries(FIELDS).flatMap(([field, spellings]) => {
    const index = spellings.map((spelling) => plain.indexOf(spelling)).find((at) => at >= 0);
    return index === undefined ? [] : [[field as keyof Fields, index]];
  });
}

function pick(columns: ReturnType<typeof columnsIn>, values: readonly unknown[]): Fields {
  const fields: Fields = {};
  for (const [field, index] of columns) fields[field] = values[index];
  return fields;
}

/** Reads JSON objects, whose names are nearly always the same as the last one's. */
export function objectReader(): (value: unknown) => Fields | undefined {
  let [lastNames, columns] = ['', columnsIn([])];
  return (value) => {
    if (!isRecord(value)) return undefined;
    const names = Object.keys(value);
    if (names.join() !== lastNames) [lastNames, columns] = [names.join(), columnsIn(names)];
    return pick(columns, Object.values(value));
  };
}

export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export function readRecords(file: string, text: string, onRecord: OnRecord): void {
  const lines = text.slice(0, 1e6).split(/(?<=\n|\r(?!\n))/, MAX_TITLE_LINES);
  // Any lines before the first that can be read are a title.
  const index = lines.findIndex(formatOf);
  const format = formatOf(lines[index] ?? '');
  const body = text.slice(lines.slice(0, index).join('').length);
  if (format === 'list') readJsonList(file, body, onRecord);
  else if (format === 'lines') readJsonLines(body, index, onRecord);
  else if (format) readTable(file, body, format, index, onRecord);
  else
    throw badInput(
      `${file} has no header with the columns time, username, ip and outcome; add one, or give JSON lines.`,
    );
}

/** How a file that begins with this line is written: as a JSON list, as JSON lines, or with this separator. */
function formatOf(line: string): string | undefined {
  if (/^\s*\[\s*(\{|\]|$)/.test(line)) return 'list';
  if (/^\s*\{/.test(line)) return 'lines';
  return SEPARATORS.find((delimiter) => isHeader(Papa.parse<string[]>(line.trim(), { delimiter }).data[0] ?? []));
}

function isHeader(names: readonly string[]): boolean {
  const has = (...wanted: string[]): boolean =>
    wanted.every((one) => columnsIn(names).some(([field]) => field === one));
  return (
    has('time', 'username', 'ip', 'outcome') ||
    has('time', 'type', 'key', 'client') ||
    names.some((name) => /^\s*@message\s*$/i.test(name))
  );
}

function readTable(file: string, source: string, delimiter: string, linesBefore: number, onRecord: OnRecord): void {
  // One kind of line ending, since a file that was joined from several may have more.
  const text = source.includes('\r') ? source.replace(/\r\n?/g, '\n') : source;
  let header: { readonly joined: string; readonly columns: ReturnType<typeof columnsIn> } | undefined;
  let [line, start] = [linesBefore + 1, 0];
  Papa.parse<string[]>(text, {
    delimiter,
    newline: '\n',
    // Fast mode would first split the whole text into lines.
    fastMode: false,
    step({ data, errors, meta }) {
      const first = line;
      for (let at = text.indexOf('\n', start); at >= 0 && at < meta.cursor; at = text.indexOf('\n', at + 1)) line += 1;
      start = meta.cursor;
      if (errors.length > 0 && line - first > 1) {
        throw badInput(
          `${file}:${first}: a quote is not closed here, so later rows would be lost; close or remove it.`,
        );
      }
      const values = delimiter === ' ' ? data.filter(Boolean) : data;
      if (values.every((value) => value.trim() === '')) return;
      const joined = values.join();
      header ??= { joined, columns: columnsIn(values) };
      // The header may come again, where files were joined.
      if (joined !== header.joined) onRecord(pick(header.columns, values), first, start / text.length);
    },
  });
}

function readJsonLines(text: string, linesBefore: number, onRecord: OnRecord): void {
  const read = objectReader();
  const nextLine = /([^\r\n]*)(?:\r\n?|\n|$)/y;
  for (let line = linesBefore + 1; nextLine.lastIndex < text.length; line++) {
    const json = nextLine.exec(text)?.[1]?.trim();
    // A line of plain text has no fields, and is told apart from JSON that is broken.
    if (json) onRecord(json.startsWith('{') ? read(parseJson(json)) : {}, line, nextLine.lastIndex / text.length);
  }
}

function readJsonList(file: string, text: string, onRecord: OnRecord): void {
  // A list is parsed whole, which takes many times its size in memory.
  const list = text.length <= MAX_JSON_LIST_LENGTH ? parseJson(text) : undefined;
  if (!Array.isArray(list))
    throw badInput(`${file} is not a JSON list of at most 50 MB; export it again, or use JSON lines.`);
  const read = objectReader();
  for (const [index, entry] of list.entries()) onRecord(read(entry), index + 1, index / list.length);
}
