import { isWithin } from '../base/duration.js';
import { LimiterError, messageOf } from '../base/errors.js';
import type { Report } from '../base/events.js';
import { type Refusal, refusal } from '../base/refusal.js';
import { type Address, inRanges, rangesAround } from '../identity/address.js';
import type { Keyring } from '../identity/keyring.js';
import type { Item, ItemKey } from '../store/contract.js';
import { openBans } from './bans.js';
import {
  NOTICE_KEY,
  type Overrides,
  POLICY_KEY,
  type Policy,
  parseStoredPolicy,
  RESERVED_NAMES,
  toPolicy,
} from './document.js';

const REFRESH_AFTER_MS = 5000;

/** DynamoDB bills a read for each 4 kB, so a policy up to this length costs no more to read than its notice. */
const SMALL_POLICY_LENGTH = 4000;

/** Made by `livePolicy()`, and only good as a limiter's `policy` option. */
export interface LivePolicy {
  readonly [Symbol.toStringTag]: 'LivePolicy';
}

/** What the policy means for one limiter. */
export interface InForce<Limits> {
  readonly limits: Limits;
  /** Absent while there is no need to read the policy again. */
  readonly refresh?: (read: (key: ItemKey) => Promise<Item>) => Promise<void>;
  /** Whether the address is exempt from limits by address. */
  isAllowed(address: Address | undefined): boolean;
  /** For a client on the deny list or under a ban. `hash` gives the client's hash. */
  refusalFor(address: Address | undefined, hash: () => string | undefined): Refusal | undefined;
}

export interface Follower<Limits> {
  readonly name: string;
  /** The limiter's own limits with these overrides. Throws if they are invalid. */
  readonly resolve: (overrides: Overrides) => Limits;
  /** Opens the bans. Absent while the secret cannot be fetched. */
  readonly keyring: () => Keyring | undefined;
  readonly now: () => number;
  readonly report: Report;
}

export interface PolicyReader extends LivePolicy {
  follow<Limits>(follower: Follower<Limits>): () => InForce<Limits>;
}

/**
 * Follows the policy stored in the limiters' table. Give the same one to every limiter of a function, and
 * they share one read. That read is part of a decision, because Lambda freezes background work.
 *
 * @example
 * const lockout = createLockout({ name: 'login', store, secret, policy: livePolicy() });
 */
export function livePolicy(): LivePolicy {
  let current = toPolicy({});
  /** The item as it was last read, whether or not its policy is valid. */
  let stored: Item = {};
  /** The text that `current` was made from. */
  let json: string | undefined;
  let checkedAtMs: number | undefined;
  let loading: Promise<void> | undefined;

  async function mayHaveChanged(read: (key: ItemKey) => Promise<Item>): Promise<boolean> {
    if ((stored.policy?.length ?? 0) <= SMALL_POLICY_LENGTH) return true;
    // A policy that was stored in format version 1 or 2 has no notice.
    const { version: announced = Number.POSITIVE_INFINITY } = await read(NOTICE_KEY);
    return announced !== stored.version;
  }

  async function load(read: (key: ItemKey) => Promise<Item>, report: Report): Promise<void> {
    try {
      if (await mayHaveChanged(read)) stored = await read(POLICY_KEY);
      if (stored.policy === json) return;
      current = toPolicy(parseStoredPolicy(stored.policy));
      json = stored.policy;
      report({ type: 'policy-changed', version: stored.version ?? 0 });
    } catch (error) {
      // A bad entry of an address list is an address, which no log may hold.
      const list = error instanceof LimiterError && ['allow', 'deny'].find((name) => error.path[0] === name);
      const cause = list ? `INVALID_POLICY: the ${list} list is invalid; run 'doctor'.` : messageOf(error);
      report({ type: 'policy-failed', message: `${cause} The last good policy stays in force.` });
    }
  }

  function follow<Limits>({ name, resolve, keyring, now, report }: Follower<Limits>): () => InForce<Limits> {
    if (RESERVED_NAMES.includes(name)) {
      throw new LimiterError('INVALID_OPTIONS', `name is '${name}', which a policy reserves; choose another.`);
    }
    let opened: { policy: Policy; keyring: Keyring; bans: Map<string, number> } | undefined;
    let seen: Policy | undefined;
    let own: Resolved<Limits> = { limits: resolve({}), overrides: {} };
    const refresh: InForce<Limits>['refresh'] = (read) =>
      (loading ??= load(read, report).finally(() => {
        checkedAtMs = now();
        loading = undefined;
      }));

    function bansIn(policy: Policy): Map<string, number> | undefined {
      const latest = keyring();
      if (latest && (opened?.policy !== policy || opened.keyring !== latest)) {
        opened = { policy, keyring: latest, bans: openBans(policy.bans, latest) };
      }
      return opened?.bans;
    }

    return () => {
      const policy = current;
      if (policy !== seen) own = resolveValid(policy.overrides.get(name) ?? {}, own.overrides, resolve);
      seen = policy;
      if (own.problem) report({ type: 'policy-failed', message: `${own.problem} The rest of the policy applies.` });
      return {
        limits: own.limits,
        refresh: isWithin(REFRESH_AFTER_MS, checkedAtMs, now()) ? undefined : refresh,
        isAllowed: (address) => inRanges(address, policy.allow),
        refusalFor(address, hash) {
          if (inRanges(address, policy.deny)) return refusal('denied', 'deny');
          const bans = bansIn(policy);
          if (!bans?.size) return undefined;
          const untilMs = Math.max(...[...rangesAround(address), hash() ?? 'none'].map((one) => bans.get(one) ?? 0));
          return untilMs > now() ? refusal('denied', 'ban', untilMs - now()) : undefined;
        },
      };
    };
  }

  const reader: PolicyReader = { [Symbol.toStringTag]: 'LivePolicy', follow };
  return reader;
}

interface Resolved<Limits> {
  readonly limits: Limits;
  readonly overrides: Overrides;
  readonly problem?: string;
}

/** The valid overrides apply. An invalid one keeps its last good value, if it had one. */
function resolveValid<Limits>(
  wanted: Overrides,
  last: Overrides,
  resolve: (overrides: Overrides) => Limits,
): Resolved<Limits> {
  const problemWith = (overrides: Overrides): string | undefined => {
    try {
      resolve(overrides);
      return undefined;
    } catch (error) {
      return messageOf(error);
    }
  };
  const overrides: Record<string, unknown> = {};
  for (const name of Object.keys(wanted)) {
    const source = [wanted, last].find(
      (one) => Object.hasOwn(one, name) && !problemWith({ ...overrides, [name]: one[name] }),
    );
    if (source) overrides[name] = source[name];
  }
  return { limits: resolve(overrides), overrides, problem: problemWith(wanted) };
}
