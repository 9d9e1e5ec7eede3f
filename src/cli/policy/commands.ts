import { parse, stringify } from 'yaml';
import { LimiterError } from '../../base/errors.js';
import { check, isRecord, must, wholeNumber } from '../../base/validate.js';
import { parseRange } from '../../identity/address.js';
import { checkPolicySize } from '../../store/policy-size.js';
import type { Catalog } from '../common/catalog.js';
import { readDataFile } from '../common/data-file.js';
import type { Deployment } from '../common/deployment.js';
import { badInput, CliError } from '../common/failures.js';
import { overlap, stillInForce } from '../common/ranges.js';
import { type Answer, table } from '../common/terminal.js';
import {
  changePolicy,
  contentsOf,
  contentsOrNone,
  describeChanges,
  type Edit,
  readableBans,
  settingsOf,
} from './change.js';
import {
  ADDRESS_LISTS,
  canonical,
  checkRuleCount,
  differences,
  display,
  flatten,
  type PolicyDocument,
  parsePath,
  unknownName,
  valuesInForce,
  warningsAbout,
  withoutPath,
  withValue,
} from './document.js';
import { readListFile } from './list-file.js';
import { readCurrent, readHistory } from './store.js';

/** Throws if the stored policy is one that the functions would refuse, ignore or misapply. Returns its version. */
export async function checkPolicy({ store, catalog }: Deployment): Promise<number> {
  const current = await readCurrent(store);
  const [warning] = warningsAbout(valuesInForce(contentsOf(current).document, catalog), catalog);
  if (warning) throw new CliError(warning);
  return current.version;
}

/** Both forms of the answer can be edited and given to `policy apply`. */
export async function getPolicy(deployment: Deployment): Promise<Answer> {
  const current = await readCurrent(deployment.store);
  const { document, bans: storedBans } = contentsOf(current);
  let comments: string[];
  try {
    const overridden = flatten(document);
    const inForce = [...valuesInForce(document, deployment.catalog)];
    // The lists are printed above, and may be long.
    const brief = (path: string, value: unknown): string =>
      ADDRESS_LISTS.includes(path) ? `${[value].flat().length} listed` : display(value);
    const rows = inForce.map(([path, value]) => [path, brief(path, value), overridden.has(path) ? 'policy' : 'code']);
    comments = table([['IN FORCE', 'VALUE', 'SET BY'], ...rows]);
  } catch (error) {
    if (!(error instanceof LimiterError)) throw error;
    comments = [`This policy is invalid: ${error.detail}`];
  }
  const bans = [...(await readableBans(deployment, storedBans))];
  if (bans.length > 0) comments.push('', ...table([['BANNED', 'UNTIL'], ...bans]));
  const policy = { version: current.version, ...document };
  const json = bans.length > 0 ? { bans: bans.map(([target, until]) => ({ target, until })), ...policy } : policy;
  return { json, lines: [stringify(policy), ...comments.map((line) => `# ${line}`.trimEnd())] };
}

export interface SetFlags {
  readonly add?: boolean;
  readonly file?: string;
}

/** `folder` is where the command was typed. */
export function setPolicy(
  deployment: Deployment,
  path: string,
  typed: string[],
  { add = false, file }: SetFlags,
  folder: string,
): Promise<Answer> {
  const parts = parsePath(path, deployment.catalog);
  const isList = ADDRESS_LISTS.includes(path);
  if ((add || file) && !isList) {
    throw badInput(`${add ? '--add' : '--file'} is for ${ADDRESS_LISTS.join(' and ')}; leave it out to set ${path}.`);
  }
  const words = file ? [...typed, ...readListFile(file, folder)] : typed;
  if (words.length === 0) throw badInput(`Give a value for ${path}${isList ? ', or --file <file>' : ''}.`);
  return changePolicy(deployment, (current) => {
    const { document } = contentsOf(current);
    const value = isList
      ? [...new Set([add ? listAt(document, path) : [], rangesIn(words)].flat())]
      : parseValue(words.join(' '));
    const basedOn = isList && !add ? current.version : undefined;
    const edited = toDocument(withValue(document, parts, value));
    // Only the limiter that is edited, since another may have been stored with more rules.
    const [name = ''] = parts;
    checkRuleCount({ [name]: edited[name] });
    return { document: edited, basedOn };
  });
}

export function unsetPolicy(deployment: Deployment, path: string, words: string[]): Promise<Answer> {
  return changePolicy(deployment, (current) => {
    const { document } = contentsOf(current);
    if (words.length > 0) return withoutRanges(document, path, rangesIn(words));
    // Looked for in the document first, so that what is left of a removed limiter or rule can be unset.
    const isUnder = (setting: string): boolean => `${setting}.`.startsWith(`${path}.`);
    if (![...flatten(document).keys()].some(isUnder)) {
      const [limiter = '', ...rest] = parsePath(path, deployment.catalog);
      const settings = [...valuesInForce(document, deployment.catalog).keys()];
      const valid = settings.filter((setting) => setting.startsWith(`${limiter}.`));
      if (!settings.some(isUnder)) throw unknownName([limiter, ...rest], valid);
    }
    return { document: withoutPath(document, path) };
  });
}

/** A range is found however it is spelled. */
function withoutRanges(document: PolicyDocument, path: string, ranges: readonly string[]): Edit {
  const meaningOf = (range: string): string => parseRange(range) ?? range;
  const listed = listAt(document, path);
  const known = new Set(listed.map(meaningOf));
  const absent = ranges.find((range) => !known.has(meaningOf(range)));
  if (absent) throw badInput(`${absent} is not listed under ${path}; 'policy get' shows what is.`);

  const unwanted = new Set(ranges.map(meaningOf));
  const kept = listed.filter((range) => !unwanted.has(meaningOf(range)));
  // Comparing every pair of two long lists would take minutes.
  const overlapping = ranges.length === 1 ? kept.filter((range) => overlap(range, ranges[0])) : [];
  const warnings = stillInForce(overlapping.map((range) => `${range} on the ${path} list`));
  return { document: { ...document, [path]: kept }, warnings };
}

export function readPolicyFile(
  file: string,
  folder: string,
  catalog: Catalog,
): { document: PolicyDocument; version?: number } {
  return readDataFile(file, folder, (data) => {
    const { version, ...rest } = toDocument(data);
    // `policy get --json` lists the bans, but only `ban` and `unban` change them.
    const { bans: _, ...withoutBans } = rest;
    const document = Array.isArray(rest.bans) ? withoutBans : rest;
    checkPolicySize(JSON.stringify(document));
    checkRuleCount(document);
    valuesInForce(document, catalog);
    return {
      document,
      version: version === undefined ? undefined : check(wholeNumber(0, 1e9), version, 'INVALID_POLICY', ['version']),
    };
  });
}

export function applyPolicy(deployment: Deployment, file: string, folder: string): Promise<Answer> {
  const { document, version } = readPolicyFile(file, folder, deployment.catalog);
  return changePolicy(deployment, (current) => ({ document, basedOn: version ?? current.version }));
}

export async function policyHistory(deployment: Deployment): Promise<Answer> {
  const history = await readHistory(deployment.store);
  const settings = await Promise.all(
    history.map((version) => settingsOf(deployment, contentsOrNone(version, version.savedAtMs))),
  );
  const asCoded = valuesInForce({}, deployment.catalog);
  const versions = history.map(({ version, savedAtMs }, at) => ({
    version,
    savedAt: savedAtMs ? new Date(savedAtMs).toISOString() : null,
    changes: differences(settings[at + 1] ?? asCoded, settings[at] ?? asCoded),
  }));
  const rows = versions.map(({ version, savedAt, changes }) => {
    const lines = describeChanges(changes);
    const more = lines.length > 3 ? ` and ${lines.length - 3} more` : '';
    return [String(version), savedAt ?? 'unknown', lines.slice(0, 3).join('  ') + more];
  });
  return {
    json: { versions },
    lines: rows.length > 0 ? table([['VERSION', 'SAVED', 'CHANGES'], ...rows]) : ['No policy is stored.'],
  };
}

/** Saves an earlier version as a new one, so a rollback can itself be rolled back. Version 0 is the code's own. */
export async function rollBackPolicy(deployment: Deployment, wanted: number | undefined): Promise<Answer> {
  const history = await readHistory(deployment.store);
  const basedOn = history[0]?.version ?? 0;
  const version = wanted ?? basedOn - 1;
  const target = version === 0 ? { version, json: undefined } : history.find((one) => one.version === version);
  if (basedOn === 0) throw badInput('No policy is stored, so there is nothing to roll back.');
  if (!target)
    throw badInput(
      `Version ${version} is not kept; give one of ${history.map((one) => one.version).join(', ')}, or 0.`,
    );
  return changePolicy(deployment, () => ({ ...contentsOf(target), basedOn }));
}

function toDocument(data: unknown): PolicyDocument {
  return check(
    must<PolicyDocument>(isRecord, 'give an object with limiter names, allow and deny'),
    canonical(data),
    'INVALID_POLICY',
  );
}

function parseValue(text: string): unknown {
  if (!/^\s*[[{]/.test(text)) return text.includes(',') ? text.split(',') : text;
  try {
    return parse(text);
  } catch {
    throw badInput(`${text} cannot be read; give a number, a duration, a list such as 5m,15m,1h, or JSON.`);
  }
}

function rangesIn(words: readonly string[]): string[] {
  return words.flatMap((word) => word.toLowerCase().split(/[\s,"'[\]]+/)).filter((range) => range !== '');
}

function listAt(document: PolicyDocument, path: string): string[] {
  const list = document[path];
  return Array.isArray(list) ? list : [];
}
