import type { Refusal } from '../base/refusal.js';
import { createInstance } from '../counters/calls/instance.js';
import { StoreCalls } from '../counters/calls/store-calls.js';
import { parseAddress, UNKNOWN_CLIENT } from '../identity/address.js';
import { ruleOfSortKey } from '../identity/keys.js';
import { applyChange } from '../store/changes.js';
import type { Item, ItemKey, Store } from '../store/contract.js';
import { beginAttempt } from './attempt.js';
import type { LockoutContext } from './attempt-record.js';
import { ChallengeCheck } from './challenge.js';
import { ownerOf } from './devices.js';
import { revocationOf } from './revocation.js';
import { type Search, scopeByName, type Target } from './search.js';

/** These take the place of an account or an address that the target leaves out, or gives only as a hash. */
const ANY_ACCOUNT = 'anyone';
const ANY_ADDRESS = '192.0.2.0';

/**
 * What `begin` would answer the target, with no device token. It runs the real attempt on copies of the items that the
 * search found, so nothing is stored or reported.
 */
export async function dryRun(
  context: LockoutContext,
  target: Target,
  { client, found }: Search,
  revocation: Item,
): Promise<Refusal | undefined> {
  const { keys, now } = context;
  const inForce = context.inForce();
  const address = parseAddress(target.ip);
  const owner = ownerOf(target.resource ?? ANY_ACCOUNT, context.caseSensitive);
  const revocationKey = revocationOf(keys, keys.subject('resource', owner.resource).hash).key();

  function itemAt({ partition, sort }: ItemKey): Item {
    if (partition === revocationKey?.partition) return revocation;
    const by = scopeByName(sort, inForce.limits);
    const isOfRule = found.filter((one) => one.by === by && ruleOfSortKey(one.key.sort) === ruleOfSortKey(sort));
    return isOfRule.find(({ isTarget }) => by !== 'resource+ip' || (client && isTarget))?.item ?? {};
  }
  const copies: Store = {
    ...context.store,
    read: async (key) => itemAt(key),
    async write(key, change) {
      const item = applyChange(itemAt(key), change);
      return { applied: item !== undefined, item: item ?? itemAt(key) };
    },
  };
  const report = (): boolean => false;
  const calls = new StoreCalls(createInstance(copies, 'deny', now, report));
  const dryContext: LockoutContext = {
    ...context,
    report,
    startCalls: async () => calls,
    clientAt: () => UNKNOWN_CLIENT,
    inForce: () => ({
      limits: inForce.limits,
      isAllowed: () => inForce.isAllowed(address),
      refusalFor: () => inForce.refusalFor(address, () => client?.hash),
    }),
  };
  const request = {
    ...owner,
    address: target.ip === undefined ? parseAddress(ANY_ADDRESS) : address,
    challenge: new ChallengeCheck(undefined, report),
  };
  const decision = await beginAttempt(dryContext, request, 0);
  return decision.allowed ? undefined : decision;
}
