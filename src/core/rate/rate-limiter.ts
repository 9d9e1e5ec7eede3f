import { inRanges, parseAddress } from '../address.js';
import { toWaitSeconds } from '../duration.js';
import type { Counter } from '../engine/counter.js';
import { Decision } from '../engine/decision.js';
import { Engine } from '../engine/engine.js';
import { LimiterError } from '../errors.js';
import type { Subject } from '../keyring.js';
import { type LimiterOptions, limiterFields } from '../options.js';
import { followPolicy } from '../policy/live.js';
import { type Refusal, refusal } from '../refusal.js';
import type { Item } from '../store.js';
import { check, fields, isRecord, show } from '../validate.js';
import { type Claim, catchUpCounts, claim, type Wish } from './claim.js';
import { Leases } from './leases.js';
import { overrideQuota, type Quota, type QuotaOptions, quotaFields, toQuota } from './quota.js';
import { adjustment, usageOf, waitMs } from './window.js';

export interface RateLimiterOptions extends LimiterOptions, QuotaOptions {}

/** A string is used as it is. `{ ip }` counts by client, however the address is spelled. */
export type RateKey = string | { readonly ip: string | undefined };

export interface TakeOptions {
  /** Units that this request uses. Default 1. */
  readonly cost?: number;
  /** With a string key: the caller's address, for the live policy's deny list. */
  readonly ip?: string;
}

export interface QuotaStatus {
  readonly limit: number;
  readonly windowSeconds: number;
  readonly remaining: number;
  /** Until the window turns or, if nothing remains, until the next request would pass. */
  readonly resetSeconds: number;
  /** The same moment, in epoch milliseconds. */
  readonly resetAtMs: number;
  /** False in shadow mode, for allow-listed addresses, and while an outage lets everything through. */
  readonly enforced: boolean;
}

export interface Admission extends QuotaStatus {
  readonly allowed: true;
}

export type RateDecision = Admission | (Refusal & QuotaStatus);

/** @internal One limiter's part in a decision that several may share. */
export interface Charge {
  readonly name: string;
  /** This instance can already tell, without asking the store, that the request will be refused. */
  readonly isKnownRefusal: boolean;
  readonly windowMs: number;
  apply(): Promise<RateDecision>;
  /** Finds out whether it would refuse, and spends nothing. */
  preview(): Promise<RateDecision>;
  refund(): Promise<void>;
  /** Reports the decision as it stands. */
  close(): void;
}

export interface RateLimiter {
  readonly name: string;
  take(key: RateKey, options?: TakeOptions): Promise<RateDecision>;
  /** @internal */
  prepare(key: RateKey, options?: TakeOptions): Promise<Charge>;
}

const optionsSchema = fields({ ...limiterFields, ...quotaFields });

export function createRateLimiter(options: RateLimiterOptions): RateLimiter {
  const { name, limit, lease = 1 } = check(optionsSchema, options, 'INVALID_OPTIONS');
  if (lease > limit) {
    throw new LimiterError('INVALID_OPTIONS', `lease is ${lease}; give at most the limit, which is ${limit}.`);
  }
  const engine = new Engine(options);
  const inForce = followPolicy(name, engine, (overrides) => toQuota(overrideQuota(name, options, overrides)));
  let leases: Leases | undefined;

  function statusOf(item: Item, counter: Counter, quota: Quota, enforced: boolean, refusedCost?: number): QuotaStatus {
    const nowMs = engine.now();
    const usage = usageOf(item, quota, nowMs);
    const remaining = Math.max(0, usage.room) + (leases?.unitsHeld(counter.id, quota) ?? 0);
    const untilMs = refusedCost || remaining === 0 ? waitMs(usage, quota, refusedCost ?? 1) : usage.leftMs;
    const resetSeconds = toWaitSeconds(untilMs);
    const windowSeconds = toWaitSeconds(quota.windowMs);
    return { limit: quota.limit, windowSeconds, remaining, resetSeconds, resetAtMs: nowMs + untilMs, enforced };
  }

  async function prepare(key: RateKey, { cost = 1, ip }: TakeOptions = {}): Promise<Charge> {
    checkKey(key);
    const decision = await Decision.open(engine);
    const { limits: quota, allow, deny } = inForce();
    checkCost(cost, quota);
    const byAddress = typeof key !== 'string';
    const address = parseAddress(byAddress ? key.ip : ip);
    const subject: Subject = byAddress ? { kind: 'address', id: engine.clientOf(address) } : { kind: 'rate', id: key };
    // Window numbers mean nothing under another window length, so each length has an item of its own.
    const counter = engine.counter(subject, 'rate', `${quota.windowMs}`, catchUpCounts(quota, engine.now));
    const hashes = { key: counter.key?.partition };
    const isDenied = inRanges(address, deny);
    const isExempt = byAddress && inRanges(address, allow);
    if (quota.lease > 1) leases ??= new Leases(engine.now);
    const leased = quota.lease > 1 ? leases : undefined;

    function knownRefusal(units: number): Claim | undefined {
      const item = engine.mirror.confirmed(counter.id, engine.now());
      const isOver = item && units > 0 && usageOf(item, quota, engine.now()).room < units;
      return isOver ? { state: 'rate', item } : undefined;
    }
    const unleasedUnits = (): number => cost - (leased?.unitsHeld(counter.id, quota) ?? 0);

    function claimUnits(wish: Wish, hasQueued: boolean): Promise<Claim> {
      if (hasQueued) decision.restart();
      return claim(decision, counter, quota, wish, engine.now());
    }

    async function spend(): Promise<Claim> {
      if (leased) return leased.take(counter.id, quota, cost, { knownRefusal, claim: claimUnits });
      return knownRefusal(cost) ?? claimUnits({ least: cost, most: cost }, false);
    }

    async function look(): Promise<Claim | undefined> {
      if (!engine.mirror.confirmed(counter.id, engine.now())) await decision.run(counter, (cell) => cell.read());
      return knownRefusal(unleasedUnits());
    }

    let claimed: Claim | undefined;
    let refused: Refusal | undefined;

    async function decideBy(ask: () => Promise<Claim | undefined>): Promise<RateDecision> {
      if (!isDenied && !isExempt) claimed = await ask();
      const enforced = claimed !== undefined && quota.mode === 'enforce' && !decision.isWaived;
      const item = claimed && 'item' in claimed ? claimed.item : engine.mirror.get(counter.id).item;
      const status = statusOf(item, counter, quota, enforced, claimed?.state === 'rate' ? cost : undefined);
      if (isDenied) {
        refused = refusal('denied', 'deny');
      } else if (enforced && claimed && claimed.state !== 'granted') {
        refused = refusal(claimed.state, name, claimed.state === 'rate' ? status.resetSeconds * 1000 : undefined);
      }
      return refused ? { ...status, ...refused } : { allowed: true, ...status };
    }

    async function refund(): Promise<void> {
      if (claimed?.state !== 'granted') return;
      if (leased) leased.giveBack(counter.id, claimed.window, cost);
      else await decision.followUp().tidy(counter, adjustment(quota, claimed.window, -cost));
    }

    function close(): void {
      if (claimed?.state === 'rate' && quota.mode === 'shadow') {
        engine.report({ type: 'would-refuse', rule: name, reason: 'rate', ...hashes });
      }
      decision.close(hashes, refused);
    }

    const isSpent = quota.mode === 'enforce' && !isExempt && knownRefusal(unleasedUnits()) !== undefined;
    return {
      name,
      isKnownRefusal: isDenied || isSpent,
      windowMs: quota.windowMs,
      apply: () => decideBy(spend),
      preview: () => decideBy(look),
      refund,
      close,
    };
  }

  async function take(key: RateKey, takeOptions?: TakeOptions): Promise<RateDecision> {
    const charge = await prepare(key, takeOptions);
    const result = await charge.apply();
    charge.close();
    return result;
  }

  return { name, take, prepare };
}

function checkKey(key: unknown): void {
  if ((typeof key === 'string' && key !== '') || (isRecord(key) && 'ip' in key)) return;
  const what = key === '' ? 'empty' : `of type ${typeof key}`;
  throw new LimiterError('INVALID_KEY', `the key is ${what}; give a non-empty string, or { ip }.`);
}

function checkCost(cost: number, { limit }: Quota): void {
  if (!Number.isInteger(cost) || cost < 1) {
    throw new LimiterError('INVALID_COST', `cost is ${show(cost)}; give a whole number of at least 1.`);
  }
  if (cost > limit) {
    throw new LimiterError(
      'COST_EXCEEDS_LIMIT',
      `cost is ${cost}, which can never fit the limit of ${limit}; split the request or raise the limit.`,
    );
  }
}
