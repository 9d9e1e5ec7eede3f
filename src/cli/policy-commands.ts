import { parse, stringify } from 'yaml';
import { LimiterError } from '../base/errors.js';
import { check, isRecord, must, wholeNumber } from '../base/validate.js';
import { POLICY_KEY, parseStoredPolicy } from '../policy/document.js';
import { readDataFile } from './data-file.js';
import type { Deployment } from './deployment.js';
import { badInput, CliError } from './failures.js';
import {
  ADDRESS_LISTS,
  canonical,
  differences,
  flatten,
  type PolicyDocument,
  parsePath,
  unknownName,
  valuesInForce,
  warningsAbout,
  withoutPath,
  withValue,
} from './policy-document.js';
import { type Answer, table } from './terminal.js';

/** Every instance reads the policy every five seconds, and a read is billed by its size. */
const MAX_POLICY_BYTES = 100_000;

interface Stored {
  readonly version: number;
  readonly json: string | undefined;
}

async function readStored({ store }: Deployment): Promise<Stored> {
  const { version = 0, policy } = await store.read(POLICY_KEY);
  return { version, json: policy };
}

function documentOf({ json }: Stored): PolicyDocument {
  return check(
    must<PolicyDocument>(isRecord, "replace it with 'policy apply <file>'"),
    parseStoredPolicy(json),
    'INVALID_POLICY',
  );
}

/** Throws if the stored policy is one that the functions would refuse, ignore or misapply. Returns its version. */
export async function checkPolicy(deployment: Deployment): Promise<number> {
  const stored = await readStored(deployment);
  const [warning] = warningsAbout(valuesInForce(documentOf(stored), deployment.catalog), deployment.catalog);
  if (warning) throw new CliError(warning);
  return stored.version;
}

/** Both forms of the answer can be edited and given to `policy apply`. */
export async function getPolicy(deployment: Deployment): Promise<Answer> {
  const stored = await readStored(deployment);
  const document = documentOf(stored);
  const json = { version: stored.version, ...document };
  let comments: string[];
  try {
    const overridden = flatten(document);
    const inForce = [...valuesInForce(document, deployment.catalog)];
    const rows = inForce.map(([path, value]) => [path, display(value), overridden.has(path) ? 'policy' : 'code']);
    comments = table([['IN FORCE', 'VALUE', 'SET BY'], ...rows]);
  } catch (error) {
    if (!(error instanceof LimiterError)) throw error;
    comments = [`This policy is invalid: ${error.detail}`];
  }
  return { json, lines: [stringify(json), ...comments.map((line) => `# ${line}`)] };
}

export async function setPolicy(deployment: Deployment, path: string, words: string[], add: boolean): Promise<Answer> {
  const parts = parsePath(path, deployment.catalog);
  const isList = ADDRESS_LISTS.includes(path);
  if (add && !isList) throw badInput(`--add is for ${ADDRESS_LISTS.join(' and ')}; leave it out to set ${path}.`);
  const stored = await readStored(deployment);
  const document = documentOf(stored);
  const value = isList
    ? [...new Set([add ? listAt(document, path) : [], rangesIn(words)].flat())]
    : parseValue(words.join(' '));
  return publish(deployment, stored, canonical(withValue(document, parts, value)));
}

export async function unsetPolicy(deployment: Deployment, path: string, words: string[]): Promise<Answer> {
  const stored = await readStored(deployment);
  const document = documentOf(stored);
  if (words.length > 0) {
    const listed = listAt(document, path);
    const ranges = rangesIn(words);
    const absent = ranges.find((range) => !listed.includes(range));
    if (absent) throw badInput(`${absent} is not listed under ${path}, which holds: ${display(listed)}.`);
    return publish(deployment, stored, { ...document, [path]: listed.filter((range) => !ranges.includes(range)) });
  }
  // Looked for in the document first, so that what is left of a removed limiter or rule can be unset.
  const isUnder = (setting: string): boolean => `${setting}.`.startsWith(`${path}.`);
  if (![...flatten(document).keys()].some(isUnder)) {
    const [limiter = '', ...rest] = parsePath(path, deployment.catalog);
    const settings = [...valuesInForce(document, deployment.catalog).keys()];
    const valid = settings.filter((setting) => setting.startsWith(`${limiter}.`));
    if (!settings.some(isUnder)) throw unknownName([limiter, ...rest], valid);
  }
  return publish(deployment, stored, withoutPath(document, path));
}

export async function applyPolicy(deployment: Deployment, file: string, folder: string): Promise<Answer> {
  const stored = await readStored(deployment);
  const { version, document } = readDataFile(file, folder, (data) => {
    const shape = must<PolicyDocument>(isRecord, 'give an object with limiter names, allow and deny');
    const { version = stored.version, ...document } = check(shape, canonical(data), 'INVALID_POLICY');
    valuesInForce(document, deployment.catalog);
    return { version: check(wholeNumber(0, 1e9), version, 'INVALID_POLICY', ['version']), document };
  });
  return publish(deployment, stored, document, version);
}

async function publish(
  deployment: Deployment,
  stored: Stored,
  document: unknown,
  basedOn = stored.version,
): Promise<Answer> {
  const after = valuesInForce(document, deployment.catalog);
  const policy = JSON.stringify(document);
  if (policy.length > MAX_POLICY_BYTES) {
    throw badInput(
      `The policy is ${policy.length} bytes; keep it under ${MAX_POLICY_BYTES}, with long lists in a WAF IP set.`,
    );
  }
  if (policy === (stored.json ?? '{}')) {
    return {
      json: { version: stored.version, changes: [] },
      lines: [`No change; the policy is at version ${stored.version}.`],
    };
  }

  const version = basedOn + 1;
  const { item } = await deployment.store.write(POLICY_KEY, { kind: 'publish', policy, version });
  // Not `applied`: a write that the SDK resent fails on its own first copy.
  if (item.version !== version || item.policy !== policy) {
    const problem = `this change was made to version ${basedOn}, but the policy is at version ${item.version ?? 0}`;
    throw new LimiterError('POLICY_CONFLICT', `${problem}; see 'policy get', then make the change again.`);
  }

  const changes = differences(valuesBefore(deployment, stored), after);
  const diff = changes.flatMap(({ path, from, to }) => [
    ...(from === undefined ? [] : [`- ${path}: ${display(from)}`]),
    ...(to === undefined ? [] : [`+ ${path}: ${display(to)}`]),
  ]);
  const warnings = warningsAbout(after, deployment.catalog);
  const saved = `Saved as version ${version}. Limiters that have livePolicy(), as the stack's do, follow within 10 s.`;
  return {
    json: { version, changes, warnings },
    lines: [...diff, saved, ...warnings.map((warning) => `Warning: ${warning}`)],
  };
}

function valuesBefore({ catalog }: Deployment, stored: Stored): Map<string, unknown> {
  try {
    return valuesInForce(documentOf(stored), catalog);
  } catch {
    // An invalid policy must still be replaceable.
    return valuesInForce({}, catalog);
  }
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

function display(value: unknown): string {
  return Array.isArray(value) ? `[${value.join(', ')}]` : String(value);
}
