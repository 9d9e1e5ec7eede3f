// The lockout's own attempts, rules and policy, on a virtual clock. Only what a replay has no use for is left
// out: hashing names, and surviving a store's faults. Those would take most of the time.
import { type Address, clientOf, DEFAULT_IPV6_PREFIX, parseAddress } from '../../identity/address.js';
import { type CounterName, Keys, type Subject } from '../../identity/keys.js';
import { Admission } from '../../lockout/admission.js';
import { ChallengeCheck } from '../../lockout/challenge.js';
import type { RuleCounter } from '../../lockout/place.js';
import { overrideRules, type Rule, toRules } from '../../lockout/rules.js';
import { deviceTokenFor } from '../../lockout/trust.js';
import { policyReader } from '../../policy/live.js';
import { applyChange } from '../../store/changes.js';
import type { Change, Item, WriteResult } from '../../store/contract.js';
import type { Visit } from '../../store/resilient/visit.js';
import type { CodedLockout } from '../common/catalog.js';
import type { PolicyDocument } from '../policy/document.js';
import type { Column, History } from './history.js';

const ADDRESSES_REMEMBERED = 100_000;

class PlainKeys extends Keys {
  override subject(kind: Subject['kind'], name: string): Subject {
    return { kind, name, id: name, hash: undefined };
  }

  override counter({ id }: Subject, rule: string, part: string): CounterName {
    return { id: [rule, part, id].join('\n'), key: () => undefined };
  }
}

/** Gives each row in time order to `onRow`, with the name of the rule that refused it, if one did. */
export async function rehearse(
  { order, timesMs, isSuccess, names, spellings, addresses, devices, repeats, isLog }: History,
  { name, rules, trustAddresses, ipv6Prefix = DEFAULT_IPV6_PREFIX }: CodedLockout & { readonly name: string },
  policy: PolicyDocument,
  onRow: (row: number, refusedBy: string | undefined) => void,
): Promise<void> {
  let nowMs = 0;
  const [now, report, keys] = [(): number => nowMs, (): boolean => true, new PlainKeys(name, 'replay')];
  const resolve = (overrides: PolicyDocument): Rule[] => toRules(overrideRules(name, rules, overrides), trustAddresses);
  const follow = policyReader().follow({ name, resolve, secret: () => undefined, now, report });
  await follow().refresh?.(async () => ({ policy: JSON.stringify(policy) }));
  const inForce = follow();
  const { visit, tidy } = plainStore();
  const clientAt = (address: Address | undefined): string => (address ? clientOf(address, ipv6Prefix) : '');
  const parts = { now, report, keys, clientAt, inForce: () => inForce, trustsDevices: devices.size > 0 };
  const challenge = new ChallengeCheck(undefined, report);

  const lastGuesses = new Map<string, string>();
  const tokens = new Map<string | undefined, string | undefined>();
  const parsed: (Address | undefined)[] = Array(ADDRESSES_REMEMBERED);
  function addressIn(row: number): Address | undefined {
    const index = addresses.rows[row] ?? 0;
    // A hash stands for an address, so it gets one of its own that no real range holds.
    const text = isLog ? [240, index >> 16, (index >> 8) & 255, index & 255].join('.') : addresses.at(row);
    const address = parsed[index] ?? parseAddress(text);
    if (index < ADDRESSES_REMEMBERED) parsed[index] = address;
    return address;
  }

  const [isLastOfName, isLastOfAddress] = [lastRows(names, order), lastRows(addresses, order)];
  for (const row of order) {
    nowMs = timesMs[row] ?? 0;
    const [resource, spelling, address, deviceHash] = [
      names.at(row),
      spellings.get(row),
      addressIn(row),
      devices.get(row),
    ];
    if (deviceHash && !tokens.has(deviceHash))
      tokens.set(deviceHash, await deviceTokenFor(parts, visit, { resource, spelling }, nowMs));
    // A history has no passwords, so each guess is named after the row that first made it.
    if (repeats.size > 0 && !repeats.has(row)) lastGuesses.set(resource, String(row));
    const guess = lastGuesses.get(resource);
    const applicant = { resource, spelling, address, guess, device: tokens.get(deviceHash), challenge };
    const attempt = await new Admission(parts, visit, applicant, nowMs).decide();
    if (attempt.allowed) await attempt.settle(isSuccess[row] ? 'success' : 'failure');
    onRow(row, attempt.allowed ? undefined : attempt.rule);
    // Other IPv6 addresses may still belong to the same client.
    tidy(nowMs, isLastOfName(row), isLastOfAddress(row) && !address?.text.includes(':'));
  }
}

function lastRows({ rows, values }: Column, order: Uint32Array): (row: number) => boolean {
  const last = new Uint32Array(values.length);
  for (const row of order) last[rows[row] ?? 0] = row;
  return (row) => last[rows[row] ?? 0] === row;
}

/** `tidy` follows each row. It drops counters that have expired, or that no later row can reach. */
function plainStore(): { visit: Visit; tidy(nowMs: number, isLastOfName: boolean, isLastOfAddress: boolean): void } {
  const items = new Map<string, Item>();
  const written: RuleCounter[] = [];
  let sweepAtSize = 10_000;
  const known = ({ id }: CounterName): Item => items.get(id) ?? {};
  /** Each counter as it was before its last claim. */
  const beforeClaim = new WeakMap<CounterName, Item>();
  function write(counter: RuleCounter, change: Change): WriteResult {
    const after = applyChange(known(counter), change);
    // No write is ever repeated here, so receipts are of no use.
    if (after) items.set(counter.id, { ...after, receipts: undefined });
    if (counter.rule) written.push(counter);
    return { applied: after !== undefined, item: known(counter) };
  }
  const unused = (): Promise<never> => Promise.reject(new Error('A lockout spends no units.'));
  const visit: Visit = {
    degraded: false,
    isWaived: false,
    storeMs: undefined,
    known,
    recent: () => undefined,
    followUp: () => visit,
    aside: (work) => work(),
    read: async (counter) => known(counter),
    write: async (counter: RuleCounter, change) => write(counter, change),
    release: async (counter: RuleCounter, change) => void write(counter, change),
    async claim(counter: RuleCounter, _, plan) {
      beforeClaim.set(counter, known(counter));
      const claim = plan(known(counter), 'receipt', false);
      return { isGranted: claim !== undefined && write(counter, claim).applied, item: known(counter), units: 0 };
    },
    async withdraw(counter) {
      items.set(counter.id, beforeClaim.get(counter) ?? {});
      return known(counter);
    },
    charge: unused,
    refund: unused,
  };
  function tidy(nowMs: number, isLastOfName: boolean, isLastOfAddress: boolean): void {
    for (const { id, rule } of written.splice(0)) {
      if ((isLastOfName && rule.by !== 'ip') || (isLastOfAddress && rule.by.endsWith('ip'))) items.delete(id);
    }
    if (items.size < sweepAtSize) return;
    for (const [id, { expiresAtSeconds = 0 }] of items) if (expiresAtSeconds * 1000 < nowMs) items.delete(id);
    sweepAtSize = 10_000 + 1.5 * items.size;
  }
  return { visit, tidy };
}
