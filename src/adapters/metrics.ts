import type { LimiterEvent } from '../base/events.js';

export const METRIC_NAMESPACE = 'LambdaLimiter';

/** Each metric's dimensions, beside `service`. All are names from code or policy, so all are bounded. */
export const METRICS = {
  Allowed: ['limiter'],
  Refused: ['limiter', 'rule'],
  WouldRefuse: ['limiter', 'rule'],
  LocksBegun: ['limiter', 'rule'],
  SignInsAfterFailures: ['limiter'],
  Degraded: ['limiter'],
  StoreLatency: ['limiter'],
  // An alarm cannot search, so these sum over every limiter and rule, including those that a policy adds later.
  ProtectionLost: [],
  Lockouts: [],
  AccountsUnderAttack: [],
} as const satisfies Record<string, readonly ('limiter' | 'rule')[]>;

export type MetricName = keyof typeof METRICS;

export function measure(event: LimiterEvent): Partial<Record<MetricName, number>> {
  switch (event.type) {
    case 'allowed':
    case 'refused':
      return {
        [event.type === 'allowed' ? 'Allowed' : 'Refused']: 1,
        ...(event.storeMs !== undefined && { StoreLatency: Math.round(event.storeMs * 10) / 10 }),
        ...(event.degraded && { Degraded: 1, ProtectionLost: 1 }),
      };
    case 'would-refuse':
      return { WouldRefuse: 1 };
    case 'locked':
    case 'tripped':
      return {
        ...(event.type === 'locked' && { LocksBegun: 1, Lockouts: 1 }),
        ...(event.by === 'resource' && { AccountsUnderAttack: 1 }),
      };
    case 'succeeded':
      return event.earlierFailures > 0 ? { SignInsAfterFailures: 1 } : {};
    case 'unknown-address':
    case 'policy-failed':
    case 'captcha-failed':
      return { ProtectionLost: 1 };
    default:
      return {};
  }
}
