// Making one change to the policy: read, edit, publish, archive, and say what changed.
import { setTimeout } from 'node:timers/promises';
import { hasCode } from '../../base/errors.js';
import { check, isRecord, must } from '../../base/validate.js';
import { isHash } from '../../identity/keys.js';
import { type StoredBans, unseal } from '../../policy/bans.js';
import { BANS_KEY, parseStoredPolicy } from '../../policy/document.js';
import { checkPolicySize } from '../../store/policy-size.js';
import type { Deployment } from '../common/deployment.js';
import { toCliError } from '../common/failures.js';
import type { Answer } from '../common/terminal.js';
import {
  checkLeases,
  type Difference,
  differences,
  display,
  flatten,
  notesOnPlans,
  type PolicyDocument,
  valuesInForce,
  warningsAbout,
} from './document.js';
import { archive, publish, readCurrent, type Version } from './store.js';

const MAX_TRIES = 30;
const MAX_DIFF_LINES = 200;

export interface Contents {
  readonly document: PolicyDocument;
  /** Only those that have not ended. */
  readonly bans: StoredBans;
}

export function contentsOf({ json }: Version, atMs: number = Date.now()): Contents {
  const shape = must<PolicyDocument>(isRecord, "replace it with 'policy apply <file>'");
  const { [BANS_KEY]: stored, ...document } = check(shape, parseStoredPolicy(json), 'INVALID_POLICY');
  const ends = Object.entries(isRecord(stored) ? stored : {}).map(
    ([target, untilMs]) => [target, Number(untilMs)] as const,
  );
  return { document, bans: Object.fromEntries(ends.filter(([, untilMs]) => untilMs > atMs)) };
}

/** A stored policy that cannot be read must still be replaceable. */
export function contentsOrNone(version: Version, atMs?: number): Contents {
  try {
    return contentsOf(version, atMs);
  } catch {
    return { document: {}, bans: {} };
  }
}

/** Each ban's end, by its range or hash. Without the secret, a range shows only as its sealed text. */
export async function readableBans({ keyring }: Deployment, bans: StoredBans): Promise<Map<string, string>> {
  const opener = Object.keys(bans).every(isHash) ? undefined : await keyring().catch(() => undefined);
  const nameOf = (stored: string): string => unseal(stored, opener) ?? `sealed:${stored.slice(0, 8)}`;
  return new Map(Object.entries(bans).map(([stored, untilMs]) => [nameOf(stored), new Date(untilMs).toISOString()]));
}

/** Every setting of a version by its path, the bans included. An invalid policy gives what it says. */
export async function settingsOf(deployment: Deployment, { document, bans }: Contents): Promise<Map<string, unknown>> {
  let values: Map<string, unknown>;
  try {
    values = valuesInForce(document, deployment.catalog);
  } catch {
    values = new Map([...valuesInForce({}, deployment.catalog), ...flatten(document)]);
  }
  for (const [target, until] of await readableBans(deployment, bans)) values.set(`ban ${target}`, `until ${until}`);
  return values;
}

export function describeChanges(changes: readonly Difference[]): string[] {
  return changes.flatMap(({ path, removed, added }) => [
    ...removed.map((value) => `- ${path}: ${display(value)}`),
    ...added.map((value) => `+ ${path}: ${display(value)}`),
  ]);
}

export interface Edit extends Partial<Contents> {
  /** The change replaces what it did not look at, so it is refused unless the policy is still at this version. */
  readonly basedOn?: number;
  /** About the edit itself, where the saved policy cannot show the cause. */
  readonly warnings?: readonly string[];
}

/** If another operator gets in first, `edit` is run again on their version, so neither change is lost. */
export async function changePolicy(deployment: Deployment, edit: (current: Version) => Edit): Promise<Answer> {
  for (let tries = 1; ; tries++) {
    const current = await readCurrent(deployment.store);
    const edited = edit(current);
    try {
      return await save(deployment, current, edited);
    } catch (error) {
      if (!hasCode(error, 'POLICY_CONFLICT') || edited.basedOn !== undefined || tries === MAX_TRIES) throw error;
      await setTimeout(Math.random() * 30 * tries);
    }
  }
}

async function save(deployment: Deployment, current: Version, edit: Edit): Promise<Answer> {
  const { store, catalog } = deployment;
  const before = contentsOrNone(current);
  const { document = before.document, bans = before.bans, basedOn = current.version } = edit;
  const json = JSON.stringify({ ...document, ...(Object.keys(bans).length > 0 && { [BANS_KEY]: bans }) });
  checkPolicySize(json);
  // A ban is never held up by a mistake elsewhere in the policy.
  const warnings = edit.document ? warningsAbout(valuesInForce(document, catalog), catalog) : [];
  warnings.push(...(edit.warnings ?? []));
  if (json === (current.json ?? '{}')) {
    const { version } = current;
    return { json: { version, changes: [] }, lines: [`No change; the policy is at version ${version}.`] };
  }
  const after = await settingsOf(deployment, { document, bans });
  const changes = differences(await settingsOf(deployment, before), after);
  checkLeases(changes, flatten(document), after);

  const version = await publish(store, json, basedOn, current);
  await archive(store, [current, { version, json, savedAtMs: Date.now() }]).catch((error: unknown) => {
    warnings.push(`The history was not updated: ${toCliError(error).message}`);
  });
  const diff = changes.length > 0 ? describeChanges(changes) : ['The values in force stay the same.'];
  const more = diff.length > MAX_DIFF_LINES ? [`… and ${diff.length - MAX_DIFF_LINES} more; --json has them all.`] : [];
  const saved = `Saved as version ${version}. Limiters that have livePolicy(), as the stack's do, follow within 10 s.`;
  const notes = notesOnPlans(changes, catalog);
  return {
    json: { version, changes, warnings, notes },
    lines: [
      ...diff.slice(0, MAX_DIFF_LINES),
      ...more,
      saved,
      ...notes,
      ...warnings.map((warning) => `Warning: ${warning}`),
    ],
  };
}
