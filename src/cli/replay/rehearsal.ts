// Runs a history through the real lockout, on a store in memory and a virtual clock.
import { createLockout, livePolicy, memoryStore } from '../../index.js';
import { POLICY_KEY } from '../../policy/document.js';
import type { CodedLockout } from '../common/catalog.js';
import type { PolicyDocument } from '../policy/document.js';
import type { History } from './history.js';

/** Gives each row in time order to `onRow`, with the name of the rule that refused it, if one did. */
export async function rehearse(
  history: History,
  { name, rules, caseSensitive, trustDevices, trustAddresses, ipv6Prefix }: CodedLockout & { readonly name: string },
  policy: PolicyDocument,
  onRow: (row: number, refusedBy: string | undefined) => void,
  onSiteTrip: () => void,
): Promise<void> {
  const { order, timesMs, isSuccess, names, spellings, devices, repeats, isLog } = history;
  // A long pause for garbage collection must not count as an outage.
  const store = { ...memoryStore(), timeoutMs: 600_000 };
  await store.write(POLICY_KEY, { kind: 'publish', policy: JSON.stringify(policy), version: 1 });
  let nowMs = 0;
  const lockout = createLockout({
    name,
    rules,
    store,
    secret: 'a replay keeps nothing, so any secret will do',
    // A log's names are hashes, in which case matters.
    caseSensitive: caseSensitive || isLog,
    trustDevices: trustDevices || devices.size > 0,
    trustAddresses,
    ipv6Prefix,
    policy: livePolicy(),
    now: () => nowMs,
    onEvent: (event) => 'by' in event && event.by === 'site' && onSiteTrip(),
  });

  const lastGuesses = new Map<string, string>();
  const tokens = new Map<string | undefined, string>();
  for (const row of order) {
    nowMs = timesMs[row] ?? 0;
    const resource = spellings.get(row) ?? names.at(row);
    const deviceHash = devices.get(row);
    if (deviceHash && !tokens.has(deviceHash)) tokens.set(deviceHash, await lockout.trust({ resource }));
    // A history has no passwords, so each guess is named after the row that first made it.
    if (repeats.size > 0 && !repeats.has(row)) lastGuesses.set(resource, String(row));
    const guess = lastGuesses.get(resource) ?? null;
    const attempt = await lockout.begin({
      resource,
      ip: addressIn(history, row),
      guess,
      device: tokens.get(deviceHash),
    });
    if (attempt.allowed) await attempt.settle(isSuccess[row] ? 'success' : 'failure');
    onRow(row, attempt.allowed ? undefined : attempt.rule);
  }
}

/** A log's hash stands for an address, so it gets one of its own that no real range holds. */
function addressIn({ addresses, isLog }: History, row: number): string {
  const index = addresses.rows[row] ?? 0;
  return isLog ? [240, index >> 16, (index >> 8) & 255, index & 255].join('.') : addresses.at(row);
}
