import { isWithin } from './duration.js';
import type { EventBody, Level, LimiterEvent, Report, WarningCode } from './events.js';
import { METRICS_VARIABLE, publishMetrics } from './metrics.js';
import { isRecord, show } from './validate.js';

const LEVELS: Readonly<Record<EventBody['type'], Level>> = {
  allowed: 'debug',
  refused: 'debug',
  failed: 'info',
  succeeded: 'info',
  unlocked: 'info',
  'would-refuse': 'info',
  recovered: 'info',
  'policy-changed': 'info',
  locked: 'warn',
  tripped: 'warn',
  contended: 'warn',
  'cleanup-failed': 'warn',
  'refresh-failed': 'warn',
  misconfigured: 'warn',
  'callback-failed': 'error',
  degraded: 'error',
  'unknown-address': 'error',
  'captcha-failed': 'error',
  'policy-failed': 'error',
  'bad-secret': 'error',
  'mail-failed': 'error',
};

const REPEAT_TROUBLE_AFTER_MS = 30_000;
const MAX_WARNINGS = 100;

export function logEvent(event: LimiterEvent): void {
  if (event.level !== 'debug') console[event.level](JSON.stringify(event));
  const service = process.env[METRICS_VARIABLE];
  if (service) publishMetrics(event, service);
}

export function createReporter(limiter: string, onEvent: (event: LimiterEvent) => unknown, now: () => number): Report {
  const reportedAtMs = new Map<string, number>();
  const warnings = new Set<string>();
  let hasWarnedOfListener = false;

  function warnOfListener(error: unknown): void {
    if (hasWarnedOfListener) return;
    hasWarnedOfListener = true;
    const message = `onEvent threw ${error instanceof Error ? error.name : 'a value'}; its events are being lost.`;
    console.warn(JSON.stringify({ level: 'warn', limiter, message }));
  }

  return (event) => {
    if (event.type === 'misconfigured') {
      if (warnings.has(event.message) || warnings.size >= MAX_WARNINGS) return false;
      warnings.add(event.message);
    } else if ('message' in event) {
      // Trouble would otherwise be reported on every request for as long as it lasts.
      const kind = `${event.type} ${'callback' in event ? event.callback : /^[A-Z_]+:/.exec(event.message)}`;
      if (isWithin(REPEAT_TROUBLE_AFTER_MS, reportedAtMs.get(kind), now())) return false;
      reportedAtMs.set(kind, now());
    }
    try {
      const result = onEvent({ level: LEVELS[event.type], limiter, ...event });
      if (result instanceof Promise) result.catch(warnOfListener);
    } catch (error) {
      warnOfListener(error);
    }
    return true;
  };
}

export function warn(report: Report, code: WarningCode, message: string): void {
  report({ type: 'misconfigured', code, message: `${code}: ${message}` });
}

/** For the options of a single call, where refusing an unknown one would fail a live request. */
export function warnOfUnknownOptions(report: Report, method: string, options: unknown, known: readonly string[]): void {
  for (const name of Object.keys(isRecord(options) ? options : {})) {
    if (known.includes(name)) continue;
    warn(report, 'UNKNOWN_OPTION', `${show(name)} is not an option of ${method}; use one of ${known.join(', ')}.`);
  }
}
