import { isWithin } from './duration.js';
import type { EventBody, Level, LimiterEvent } from './events.js';

const LEVELS: Readonly<Record<EventBody['type'], Level>> = {
  allowed: 'debug',
  refused: 'debug',
  succeeded: 'debug',
  'would-refuse': 'info',
  recovered: 'info',
  'policy-changed': 'info',
  locked: 'warn',
  tripped: 'warn',
  contended: 'warn',
  'cleanup-failed': 'warn',
  degraded: 'error',
  'unknown-address': 'error',
  'captcha-failed': 'error',
  'policy-failed': 'error',
};

const REPEAT_TROUBLE_AFTER_MS = 30_000;

export function logEvent(event: LimiterEvent): void {
  if (event.level !== 'debug') console[event.level](JSON.stringify(event));
}

/** Returns false for an event that was held back as a repeat. */
export type Report = (event: EventBody) => boolean;

export function createReporter(limiter: string, onEvent: (event: LimiterEvent) => unknown, now: () => number): Report {
  const reportedAtMs = new Map<string, number>();
  let hasWarnedOfListener = false;

  function warnOfListener(error: unknown): void {
    if (hasWarnedOfListener) return;
    hasWarnedOfListener = true;
    const message = `onEvent threw ${error instanceof Error ? error.name : 'a value'}; its events are being lost.`;
    console.warn(JSON.stringify({ level: 'warn', limiter, message }));
  }

  return (event) => {
    // Trouble would otherwise be reported on every request for as long as it lasts.
    if ('message' in event) {
      const kind = `${event.type} ${/^[A-Z_]+:/.exec(event.message)}`;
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
