import type { Logger } from '@aws-lambda-powertools/logger';
import { Metrics } from '@aws-lambda-powertools/metrics';
import type { LimiterEvent } from '../base/events.js';
import { check, fields, label, withMethod } from '../base/validate.js';
import { METRIC_NAMESPACE, METRICS, type MetricName, measure } from './metrics.js';

export interface PowertoolsOptions {
  /** Your function's logger, so that the lines carry its request id. */
  readonly logger: Pick<Logger, 'debug' | 'info' | 'warn' | 'error'>;
  /** The metrics' `service` dimension. Give LimiterMonitoring the same. */
  readonly service: string;
}

const optionsSchema = fields({ logger: withMethod('warn', 'give a Powertools Logger'), service: label });

/**
 * An `onEvent` that logs each event and publishes its metrics at once, so there is nothing to flush.
 *
 * @example
 * const onEvent = powertoolsEvents({ logger: new Logger(), service: 'shop' });
 */
export function powertoolsEvents(options: PowertoolsOptions): (event: LimiterEvent) => void {
  check(optionsSchema, options, 'INVALID_OPTIONS');
  const { logger, service } = options;
  const metrics = new Metrics({ namespace: METRIC_NAMESPACE, serviceName: service });

  return (event) => {
    const { level, message = event.type, ...details } = event as LimiterEvent & { readonly message?: string };
    logger[level](message, details);

    const values = Object.entries(measure(event)) as [MetricName, number][];
    const dimensionValues = { limiter: event.limiter, rule: 'rule' in event ? event.rule : '' };
    // One log line has one set of dimensions.
    for (const dimensions of new Set(values.map(([name]) => METRICS[name].join()))) {
      for (const [name, value] of values.filter(([name]) => METRICS[name].join() === dimensions)) {
        metrics.addMetric(name, name === 'StoreLatency' ? 'Milliseconds' : 'Count', value);
      }
      for (const [name, value] of Object.entries(dimensionValues)) {
        if (dimensions.includes(name)) metrics.addDimension(name, value);
      }
      metrics.publishStoredMetrics();
    }
  };
}
