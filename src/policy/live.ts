import { LimiterError, messageOf } from '../base/errors.js';
import type { Report } from '../base/reporter.js';
import type { Item } from '../store/contract.js';
import type { Engine } from '../store/resilient/engine.js';
import { NO_POLICY, type Overrides, type Policy, parseStoredPolicy, RESERVED_NAMES, toPolicy } from './document.js';

const REFRESH_AFTER_MS = 5000;

/** Made by `livePolicy()`. Its members are for the limiters. */
export interface LivePolicy {
  /** @internal */
  readonly current: Policy;
  /** @internal */
  isDue(nowMs: number): boolean;
  /** @internal */
  refresh(read: () => Promise<Item>, nowMs: number, report: Report): Promise<void>;
}

/**
 * Follows the policy stored in the limiters' table. Give the same one to every limiter of a function, and
 * they share one read. That read is part of a decision, because Lambda freezes background work.
 */
export function livePolicy(): LivePolicy {
  let current = NO_POLICY;
  let json: string | undefined;
  let checkedAtMs = Number.NEGATIVE_INFINITY;
  let refreshing: Promise<void> | undefined;

  async function load(read: () => Promise<Item>, report: Report): Promise<void> {
    try {
      const item = await read();
      if (item.policy === json) return;
      current = toPolicy(parseStoredPolicy(item.policy));
      json = item.policy;
      report({ type: 'policy-changed', version: item.version ?? 0 });
    } catch (error) {
      reportFailure(report, error);
    }
  }

  return {
    get current() {
      return current;
    },
    isDue: (nowMs) => Math.abs(nowMs - checkedAtMs) >= REFRESH_AFTER_MS,
    refresh(read, nowMs, report) {
      refreshing ??= load(read, report).finally(() => {
        checkedAtMs = nowMs;
        refreshing = undefined;
      });
      return refreshing;
    },
  };
}

export interface InForce<Limits> extends Pick<Policy, 'allow' | 'deny'> {
  readonly limits: Limits;
}

/** A limiter's limits under the current policy, worked out once for each change. A bad change keeps the last. */
export function followPolicy<Limits>(
  name: string,
  engine: Engine,
  resolve: (overrides: Overrides) => Limits,
): () => InForce<Limits> {
  if (engine.policy && RESERVED_NAMES.includes(name)) {
    throw new LimiterError('INVALID_OPTIONS', `name is '${name}', which a policy reserves; choose another.`);
  }
  let seen = NO_POLICY;
  let inForce: InForce<Limits> = { limits: resolve({}), allow: [], deny: [] };
  return () => {
    const policy = engine.policy?.current ?? NO_POLICY;
    if (policy !== seen) {
      seen = policy;
      try {
        inForce = { limits: resolve(policy.overrides.get(name) ?? {}), allow: policy.allow, deny: policy.deny };
      } catch (error) {
        reportFailure(engine.report, error);
      }
    }
    return inForce;
  };
}

function reportFailure(report: Report, error: unknown): void {
  // A bad entry of an address list is an address, which no log may hold.
  const listName = error instanceof LimiterError && ['allow', 'deny'].find((name) => error.path[0] === name);
  const cause = listName ? `INVALID_POLICY: the ${listName} list is invalid; run 'doctor'.` : messageOf(error);
  report({ type: 'policy-failed', message: `${cause} The last good policy stays in force.` });
}
