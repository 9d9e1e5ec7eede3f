import type { Logger } from '@aws-lambda-powertools/logger';
import type { LimiterEvent } from '../base/events.js';
import { publishMetrics } from '../base/metrics.js';
import { check, fields, label, withMethod } from '../base/validate.js';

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

  return (event) => {
    const { level, message = event.type, ...details } = event as LimiterEvent & { readonly message?: string };
    logger[level](message, details);
    publishMetrics(event, service);
  };
}
