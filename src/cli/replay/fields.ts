// Finds a history's fields in a row or a JSON object: by their usual names, or where `--columns` says.
import { parseJson } from '../../base/text.js';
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

/** For each field that the user has placed: columns' names or dotted paths. The first that has a value counts. */
export type Columns = Partial<Record<Field, readonly string[]>>;

/** The index of a field's value among a record's, and the path from there on. */
type Place = readonly [field: Field, index: number, path: readonly string[]];

const MAX_NAMES_LISTED = 60;

export function parseColumns(text: string | undefined): Columns {
  const columns: Columns = {};
  for (const pair of text?.split(',') ?? []) {
    const [, name, place] = /^\s*(\w+)\s*=\s*(.*\S)\s*$/.exec(pair) ?? [];
    const field = NEEDED.find((needed) => needed === name?.toLowerCase());
    if (!field || !place) {
      throw badInput(`--columns has ${show(pair)}; give pairs such as time=published, for ${NEEDED.join(', ')}.`);
    }
    columns[field] = [...(columns[field] ?? []), place];
  }
  return columns;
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
    for (const [field, index, path] of this.#places) {
      if ((fields[field] ?? '') === '') fields[field] = valueAt(values[index], path);
    }
    return fields;
  }

  inObject(value: unknown): Fields | undefined {
    return isRecord(value) ? this.inRow(Object.keys(value), Object.values(value)) : undefined;
  }

  #placesIn(names: readonly string[]): Place[] {
    const plainNames = names.map(plain);
    return (Object.keys(USUAL_NAMES) as Field[]).flatMap((field): Place[] => {
      const given = this.columns[field];
      if (given) {
        // A name that is spelled as given wins over one that is only like it.
        return given
          .map((one) => placeOf(field, one, names, (name) => name) ?? placeOf(field, one, plainNames, plain))
          .filter((place) => place !== undefined);
      }
      const index = USUAL_NAMES[field].map((name) => plainNames.indexOf(name)).find((at) => at >= 0);
      return index === undefined ? [] : [[field, index, []]];
    });
  }
}

function placeOf(
  field: Field,
  given: string,
  names: readonly string[],
  spell: (name: string) => string,
): Place | undefined {
  // A column's own name may have a dot in it.
  const whole = names.indexOf(spell(given));
  if (whole >= 0) return [field, whole, []];
  const [first = '', ...rest] = given.split('.');
  const parent = names.indexOf(spell(first));
  return parent >= 0 ? [field, parent, rest] : undefined;
}

function plain(name: string): string {
  return name.toLowerCase().replace(/[^\p{L}\p{N}]/gu, '');
}

/** A value on the way may be JSON in a string, and a key may have dots in it. */
function valueAt(value: unknown, path: readonly string[]): unknown {
  const [name, ...rest] = path;
  if (name === undefined) return value;
  const parent = typeof value === 'string' ? parseJson(value) : value;
  const children = new Map(typeof parent === 'object' && parent !== null ? Object.entries(parent) : []);
  if (children.has(path.join('.'))) return children.get(path.join('.'));
  const key = children.has(name) ? name : [...children.keys()].find((other) => plain(other) === plain(name));
  return key === undefined ? undefined : valueAt(children.get(key), rest);
}

/** With the names one level down, as dotted paths. */
function pathsIn(names: readonly string[], values: readonly unknown[]): string[] {
  return names.flatMap((name, index) => {
    const value = values[index];
    return isRecord(value) ? Object.keys(value).map((inner) => `${name}.${inner}`) : name;
  });
}

export function whereAreTheFields(found: readonly string[]): string {
  // The bytes of a file that is not text would only be noise.
  const isText = found.length > 0 && !/\ufffd|\0/.test(found.join());
  const list = isText ? `Its fields are ${found.map((name) => name.trim().slice(0, 40)).join(', ')}. ` : '';
  const example = '--columns time=date,username=user.name,ip=address,outcome=type';
  return `${list}Say where ${NEEDED.join(', ')} are, as in ${example}, and what the outcomes mean with --failure and --success.`;
}
