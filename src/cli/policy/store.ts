// The stored policy, and its last twenty versions.
import { LimiterError } from '../../base/errors.js';
import { NOTICE_KEY, POLICY_KEY } from '../../policy/document.js';
import type { Store } from '../../store/contract.js';
import { listAll } from '../../store/list-all.js';

const VERSIONS_KEPT = 20;

export interface Version {
  readonly version: number;
  /** Absent before any policy is stored. */
  readonly json: string | undefined;
  /** Absent for a version that was stored without its history. */
  readonly savedAtMs?: number;
}

export async function readCurrent(store: Store): Promise<Version> {
  const { version = 0, policy } = await store.read(POLICY_KEY);
  return { version, json: policy };
}

/** Throws POLICY_CONFLICT unless the stored version is still `basedOn`. */
export async function publish(store: Store, json: string, basedOn: number, current: Version): Promise<number> {
  const version = basedOn + 1;
  // The notice goes first. If this is cut short, instances then read too often instead of missing a change.
  if (basedOn === current.version) await store.write(NOTICE_KEY, { kind: 'recordVersion', version });
  const { item } = await store.write(POLICY_KEY, { kind: 'publish', policy: json, version });
  // Not `applied`: a write that the SDK resent fails on its own first copy.
  if (item.version === version && item.policy === json) return version;
  if (item.policy === undefined) {
    const problem = "the table has an item of your own under the policy's key (policy, v1)";
    throw new LimiterError('INVALID_POLICY', `${problem}; move it, or give the limiter a table of its own.`);
  }
  const problem = `this change was made to version ${basedOn}, but the policy is at version ${item.version ?? 0}`;
  throw new LimiterError('POLICY_CONFLICT', `${problem}; see 'policy get', then make the change again.`);
}

/** Each version is an item beside the policy, with its number and its time in the sort key. */
async function readArchive(store: Store): Promise<(Version & { readonly sort: string })[]> {
  const archive = [];
  for await (const { sort, item } of listAll(store, POLICY_KEY.partition)) {
    const [, version, time] = /^v1#history#(\d+)#(\d*)$/.exec(sort) ?? [];
    if (version)
      archive.push({ sort, version: Number(version), json: item.policy, savedAtMs: Number(time) || undefined });
  }
  return archive;
}

/** Newest first. */
export async function readHistory(store: Store): Promise<Version[]> {
  const [current, archive] = await Promise.all([readCurrent(store), readArchive(store)]);
  // Two operators may each have archived one version. The copy with a time comes last, and so wins.
  const copies = [current, ...archive].sort((a, b) => (a.savedAtMs ?? 0) - (b.savedAtMs ?? 0));
  const versions = new Map(copies.filter(({ json }) => json !== undefined).map((copy) => [copy.version, copy]));
  return [...versions.values()].sort((a, b) => b.version - a.version).slice(0, VERSIONS_KEPT);
}

/** Archives those of `versions` that are not yet there, and removes the ones that are too old. */
export async function archive(store: Store, versions: readonly Version[]): Promise<void> {
  const { partition } = POLICY_KEY;
  const kept = await readArchive(store);
  for (const { version, json, savedAtMs } of versions) {
    if (json === undefined || (!savedAtMs && kept.some((one) => one.version === version))) continue;
    const sort = `v1#history#${version}#${savedAtMs ?? ''}`;
    await store.write({ partition, sort }, { kind: 'recordVersion', policy: json, version });
  }
  const newest = Math.max(...versions.map(({ version }) => version));
  for (const { sort, version } of kept) if (version <= newest - VERSIONS_KEPT) await store.remove({ partition, sort });
}
