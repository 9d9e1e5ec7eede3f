// Runs a history through the real lockout, on a store in memory and a virtual clock.
import { createInstance } from '../../counters/calls/instance.js';
import { parseAddress } from '../../identity/address.js';
import type { LastingPurpose } from '../../identity/keyring.js';
import { Keys } from '../../identity/keys.js';
import { applyChange, type LimiterEvent, livePolicy } from '../../index.js';
import { beginAttempt } from '../../lockout/attempt.js';
import type { LockoutContext } from '../../lockout/attempt-record.js';
import { ChallengeCheck } from '../../lockout/challenge.js';
import { issueDevice, ownerOf } from '../../lockout/devices.js';
import { createLockoutContext } from '../../lockout/lockout.js';
import { POLICY_KEY } from '../../policy/document.js';
import { storeInMemory } from '../../store/memory.js';
import type { CodedLockout } from '../common/catalog.js';
import type { PolicyDocument } from '../policy/document.js';
import { DirectCalls } from './direct-calls.js';
import type { History } from './history.js';

type NamedLockout = CodedLockout & { readonly name: string };

/** Gives each row in time order to `onRow`, with the name of the rule that refused it, if one did. */
export async function rehearse(
  history: History,
  lockout: NamedLockout,
  policy: PolicyDocument,
  onRow: (row: number, refusedBy: string | undefined) => void,
  onSiteTrip: () => void,
): Promise<void> {
  const { order, timesMs, isSuccess, names, spellings, devices, repeats, isLog } = history;
  let nowMs = 0;
  const onEvent = (event: LimiterEvent): unknown => 'by' in event && event.by === 'site' && onSiteTrip();
  const context = { ...(await contextFor(lockout, policy, () => nowMs, onEvent)), trustsDevices: devices.size > 0 };
  const challenge = new ChallengeCheck(undefined, context.report);

  const lastGuesses = new Map<string, string>();
  const tokens = new Map<string | undefined, string | undefined>();
  for (const row of order) {
    nowMs = timesMs[row] ?? 0;
    const name = spellings.get(row) ?? names.at(row);
    // A log's names are hashes, in which case matters.
    const { resource, spelling } = ownerOf(name, lockout.caseSensitive || isLog);
    const device = devices.get(row);
    if (device && !tokens.has(device)) tokens.set(device, issueDevice(context.keys, { resource, spelling }, 0, nowMs));
    // A history has no passwords, so each guess is named after the row that first made it.
    if (repeats.size > 0 && !repeats.has(row)) lastGuesses.set(name, String(row));
    const address = parseAddress(addressIn(history, row));
    const request = {
      resource,
      spelling,
      address,
      guess: lastGuesses.get(name),
      deviceTokens: tokens.get(device),
      challenge,
    };
    const attempt = await beginAttempt(context, request, 0);
    if (attempt.allowed) await attempt.settle(isSuccess[row] ? 'success' : 'failure');
    onRow(row, attempt.allowed ? undefined : attempt.rule);
  }
}

/** The lockout's own context, less what only a remote store needs: hashed keys, receipts and the handling of faults. */
async function contextFor(
  { hasCaptcha: _, ...coded }: NamedLockout,
  policy: PolicyDocument,
  now: () => number,
  onEvent: (event: LimiterEvent) => void,
): Promise<LockoutContext> {
  const store = storeInMemory((item, change) => {
    const after = applyChange(item, change);
    return after && { ...after, receipts: undefined };
  });
  await store.write(POLICY_KEY, { kind: 'publish', policy: JSON.stringify(policy), version: 1 });
  const secret = 'a replay keeps nothing, so any secret will do';
  const context = createLockoutContext({ ...coded, store, secret, policy: livePolicy(), now, onEvent });
  await context.loadPatiently();
  const inForce = context.inForce();
  const calls = new DirectCalls(createInstance(store, 'deny', now, context.report));
  const keys = new UnhashedKeys(coded.name, context.keys.keyring);
  return { ...context, keys, inForce: () => inForce, startCalls: async () => calls };
}

class UnhashedKeys extends Keys {
  override hash(purpose: LastingPurpose, parts: readonly string[]): string | undefined {
    return purpose === 'counter' ? parts.at(-1) : super.hash(purpose, parts);
  }
}

/** A log's hash stands for an address, so it gets one of its own that no real range holds. */
function addressIn({ addresses, isLog }: History, row: number): string {
  const index = addresses.rows[row] ?? 0;
  return isLog ? [240, index >> 16, (index >> 8) & 255, index & 255].join('.') : addresses.at(row);
}
