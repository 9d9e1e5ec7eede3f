import type { LimiterEvent } from './events.js';

export const METRIC_NAMESPACE = 'LambdaLimiter';

const BY_RULE = ['limiter', 'rule'] as const;
const BY_LIMITER = ['limiter'] as const;
const IN_TOTAL = [] as const;
const DIMENSION_SETS = [BY_RULE, BY_LIMITER, IN_TOTAL];

/** Each metric's dimensions, beside `service`. All are names from code or policy, so all are bounded. */
export const METRICS = {
  Allowed: BY_LIMITER,
  Refused: BY_RULE,
  WouldRefuse: BY_RULE,
  LocksBegun: BY_RULE,
  Failures: BY_LIMITER,
  SignInsAfterFailures: BY_LIMITER,
  Degraded: BY_LIMITER,
  StoreLatency: BY_LIMITER,
  // An alarm cannot search, so these sum over every limiter and rule, including those that a policy adds later.
  ProtectionLost: IN_TOTAL,
  Lockouts: IN_TOTAL,
  AccountsUnderAttack: IN_TOTAL,
  SiteUnderAttack: IN_TOTAL,
} as const satisfies Record<string, readonly ('limiter' | 'rule')[]>;

/** LimiterMonitoring sets it on each connected function, to the `service` that its alarms watch. */
export const METRICS_VARIABLE = 'LIMITER_METRICS_SERVICE';

export type MetricName = keyof typeof METRICS;

function measure(event: LimiterEvent): Partial<Record<MetricName, number>> {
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
        ...(event.by === 'site' && { SiteUnderAttack: 1 }),
      };
    case 'failed':
      return { Failures: 1 };
    case 'succeeded':
      return event.earlierFailures > 0 ? { SignInsAfterFailures: 1 } : {};
    case 'unknown-address':
    case 'policy-failed':
    case 'bad-secret':
    case 'captcha-failed':
    case 'mail-failed':
      return { ProtectionLost: 1 };
    default:
      return {};
  }
}

/** Prints the event's metrics in CloudWatch's embedded format, so there is no call to make and nothing to flush. */
export function publishMetrics(event: LimiterEvent, service: string): void {
  const values = measure(event);
  const names = Object.keys(values) as MetricName[];
  const labels = { limiter: event.limiter, rule: 'rule' in event ? event.rule : '' };
  // One line has one set of dimensions.
  for (const dimensions of DIMENSION_SETS) {
    const inLine = names.filter((name) => METRICS[name] === dimensions);
    if (inLine.length === 0) continue;
    const declaration = {
      Namespace: METRIC_NAMESPACE,
      Dimensions: [['service', ...dimensions]],
      Metrics: inLine.map((Name) => ({ Name, Unit: Name === 'StoreLatency' ? 'Milliseconds' : 'Count' })),
    };
    const line = {
      _aws: { Timestamp: Date.now(), CloudWatchMetrics: [declaration] },
      service,
      ...Object.fromEntries(dimensions.map((dimension) => [dimension, labels[dimension]])),
      ...Object.fromEntries(inLine.map((name) => [name, values[name]])),
    };
    // Not console.log, which Lambda puts a prefix or an envelope around.
    process.stdout.write(`${JSON.stringify(line)}\n`);
  }
}
