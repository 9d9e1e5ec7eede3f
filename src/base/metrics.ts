import type { LimiterEvent } from './events.js';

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
      };
    case 'succeeded':
      return event.earlierFailures > 0 ? { SignInsAfterFailures: 1 } : {};
    case 'unknown-address':
    case 'policy-failed':
    case 'captcha-failed':
    case 'mail-failed':
      return { ProtectionLost: 1 };
    default:
      return {};
  }
}

/** Prints the event's metrics in CloudWatch's embedded format, so there is no call to make and nothing to flush. */
export function publishMetrics(event: LimiterEvent, service: string): void {
  const values = Object.entries(measure(event)) as [MetricName, number][];
  const dimensionValues = { limiter: event.limiter, rule: 'rule' in event ? event.rule : '' };
  // One line has one set of dimensions.
  for (const dimensions of new Set(values.map(([name]) => METRICS[name].join()))) {
    const metrics = values.filter(([name]) => METRICS[name].join() === dimensions);
    const labels = {
      service,
      ...Object.fromEntries(Object.entries(dimensionValues).filter(([name]) => dimensions.includes(name))),
    };
    const Metrics = metrics.map(([Name]) => ({ Name, Unit: Name === 'StoreLatency' ? 'Milliseconds' : 'Count' }));
    const CloudWatchMetrics = [{ Namespace: METRIC_NAMESPACE, Dimensions: [Object.keys(labels)], Metrics }];
    const line = { _aws: { Timestamp: Date.now(), CloudWatchMetrics }, ...labels, ...Object.fromEntries(metrics) };
    // Not console.log, which Lambda puts a prefix or an envelope around.
    process.stdout.write(`${JSON.stringify(line)}\n`);
  }
}
