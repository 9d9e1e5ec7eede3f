import * as v from 'valibot';
import { reviveMinutes } from '../base/duration.js';
import { LimiterError } from '../base/errors.js';
import { both, check, isRecord, must } from '../base/validate.js';
import { parseRange, parseRanges, type Ranges } from '../identity/address.js';
import type { ItemKey } from '../store/contract.js';
import type { StoredBans } from './bans.js';

/** Outside the counters' prefix, so that the functions' role can read it and not write it. */
export const POLICY_KEY: ItemKey = { partition: 'policy', sort: 'v1' };

/** Holds only the policy's version, so that an instance need not read a large policy to see that it is unchanged. */
export const NOTICE_KEY: ItemKey = { partition: 'policy', sort: 'v1#notice' };

/** A policy file has these beside the limiters' names. */
export const RESERVED_NAMES: readonly string[] = ['allow', 'deny', 'version'];

/** Where a stored policy keeps its bans. No limiter's name can begin with a space, so it clashes with none. */
export const BANS_KEY = ' bans';

export type Overrides = Readonly<Record<string, unknown>>;

export interface Policy {
  /** By limiter name. Each limiter checks its own, against its own options. */
  readonly overrides: ReadonlyMap<string, Overrides>;
  readonly allow: Ranges;
  readonly deny: Ranges;
  readonly bans: StoredBans;
}

export function parseStoredPolicy(json: string = '{}'): unknown {
  try {
    return JSON.parse(json, reviveMinutes);
  } catch {
    throw new LimiterError('INVALID_POLICY', "the stored policy is not JSON; replace it with 'policy apply <file>'.");
  }
}

export function toPolicy(document: unknown): Policy {
  // Built here, so that a function without a live policy does not bundle it.
  const cidr = must<string>((text) => !!parseRange(text), "give an address or a CIDR range, such as '203.0.113.0/24'");
  const cidrs = v.optional(v.array(cidr, "give a list of CIDR ranges, such as ['203.0.113.0/24']"));
  const lists = { allow: cidrs, deny: cidrs, [BANS_KEY]: v.optional(must<StoredBans>(isRecord, 'remove it')) };
  const limiters = v.objectWithRest(lists, must<Overrides>(isRecord, 'give an object of the values to override'));
  const schema = both(must(isRecord, 'give an object with limiter names, allow and deny'), limiters);
  const { allow = [], deny = [], [BANS_KEY]: bans = {}, ...overrides } = check(schema, document, 'INVALID_POLICY');
  return { overrides: new Map(Object.entries(overrides)), allow: parseRanges(allow), deny: parseRanges(deny), bans };
}
