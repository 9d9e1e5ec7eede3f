// Finds a history's fields in a row or a JSON object: by their usual names, or where `--columns` says.
import { isRecord, show } from '../../base/validate.js';
import { badInput } from '../common/failures.js';

/** The names that each field goes by, best first, in lower case and without punctuation. */
const USUAL_NAMES = {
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

type Field = keyof typeof USUAL_NAMES;

export const NEEDED: readonly Field[] = ['time', 'username', 'ip', 'outcome'];

export type Fields = Partial<Record<Field, unknown>>;

/** For each field that the user has placed: a column's name, or a dotted path. */
export type Columns = Partial<Record<Field, string>>;

/** The index of a field's value among a record's, and the path from there on. */
type Place = readonly [field: Field, index: number, path: readonly string[]];

const MAX_NAMES_LISTED = 60;

export function parseColumns(text: string | undefined): Columns {
  const pairs = (text?.split(',') ?? []).map((pair) => {
    const [, field, place] = /^\s*(\w+)\s*=\s*(.*\S)\s*$/.exec(pair) ?? [];
    if (place && NEEDED.some((needed) => needed === field?.toLowerCase())) return [field?.toLowerCase(), place];
    throw badInput(`--columns has ${show(pair)}; give pairs such as time=published, for ${NEEDED.join(', ')}.`);
  });
  return Object.fromEntries(pairs);
}

export class FieldFinder {
  /** The names in the first record, for a message about a file that cannot be used. */
  readonly firstNames: string[] = [];
  #lastNames = '';
  #places: readonly Place[] = [];

  constructor(private readonly columns: Columns) {}

  isHeader(names: readonly string[]): boolean {
    const found = this.#placesIn(names).map(([field]) => field);
    const has = (wanted: readonly Field[]): boolean => wanted.every((field) => found.includes(field));
    return (
      has(NEEDED) || has(['time', 'type', 'key', 'client']) || names.some((name) => /^\s*@message\s*$/i.test(name))
    );
  }

  inRow(names: readonly string[], values: readonly unknown[]): Fields {
    // Records nearly always have the same names as the last one.
    if (names.join() !== this.#lastNames) {
      this.#lastNames = names.join();
      this.#places = this.#placesIn(names);
    }
    if (this.firstNames.length === 0) this.firstNames.push(...pathsIn(names, values).slice(0, MAX_NAMES_LISTED));
    const fields: Fields = {};
    for (const [field, index, path] of this.#places) fields[field] = path.reduce(childOf, values[index]);
    return fields;
  }

  inObject(value: unknown): Fields | undefined {
    return isRecord(value) ? this.inRow(Object.keys(value), Object.values(value)) : undefined;
  }

  #placesIn(names: readonly string[]): Place[] {
    const plainNames = names.map(plain);
    return (Object.keys(USUAL_NAMES) as Field[]).flatMap((field): Place[] => {
      const given = this.columns[field];
      const [first = '', ...rest] = given?.split('.') ?? [];
      // A column's own name may have a dot in it.
      const candidates: readonly string[] = given ? [plain(given)] : USUAL_NAMES[field];
      const index = candidates.map((name) => plainNames.indexOf(name)).find((at) => at >= 0);
      if (index !== undefined) return [[field, index, []]];
      const parent = rest.length > 0 ? plainNames.indexOf(plain(first)) : -1;
      return parent < 0 ? [] : [[field, parent, rest]];
    });
  }
}

function plain(name: string): string {
  return name.toLowerCase().replace(/[^\p{L}\p{N}]/gu, '');
}

function childOf(parent: unknown, name: string): unknown {
  const entries = typeof parent === 'object' && parent !== null ? Object.entries(parent) : [];
  return entries.find(([key]) => key === name || plain(key) === plain(name))?.[1];
}

/** With the names one level down, as dotted paths. */
function pathsIn(names: readonly string[], values: readonly unknown[]): string[] {
  return names.flatMap((name, index) => {
    const value = values[index];
    return isRecord(value) ? Object.keys(value).map((inner) => `${name}.${inner}`) : name;
  });
}

export function whereAreTheFields(found: readonly string[]): string {
  const list = found.length > 0 ? `Its fields are ${found.map((name) => name.trim().slice(0, 40)).join(', ')}. ` : '';
  const example = '--columns time=date,username=user.name,ip=address,outcome=type';
  return `${list}Say where ${NEEDED.join(', ')} are, as in ${example}, and what the outcomes mean with --failure and --success.`;
}
