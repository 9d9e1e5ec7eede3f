// One attempt from top to bottom. It is counted before the secret is checked, and given back if the secret was right.
import type { Refusal } from '../base/refusal.js';
import { pauseUpTo } from '../base/timeout.js';
import { reportDecision } from '../limiter/context.js';
import { admitDevice, admitWithoutDevice } from './admit.js';
import { AttemptRecord, type LockoutContext, type ParsedRequest } from './attempt-record.js';
import { type Settlement, settleFailure, settleIgnored, settleSuccess } from './settle.js';

/** `'ignored'` is for attempts that never tested the secret, such as a provider's outage. */
export type Outcome = 'success' | 'failure' | 'ignored';

/** `'crashed'` counts as a failure. But the guess may have been right, so nothing is stored about it. */
export type Ending = Outcome | 'crashed';

export interface Attempt {
  readonly allowed: true;
  /** Never throws. Only the first call counts, and an attempt that is never settled stays a failure. */
  settle(outcome: Ending): Promise<Settlement>;
}

/** Between the tries of `waitIfBusy`. */
const FIRST_PAUSE_MS = 60;
const LONGEST_PAUSE_MS = 300;

/** Tries again for up to `maxWaitMs` while the answer is "busy". */
export async function beginAttempt(
  context: LockoutContext,
  request: ParsedRequest,
  maxWaitMs: number,
): Promise<Attempt | Refusal> {
  const endsAtTick = performance.now() + maxWaitMs;
  for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
    const startedAtMs = context.now();
    const attempt = new AttemptRecord(context, await context.startCalls(), request, startedAtMs);
    const refused = await admit(attempt);
    const leftMs = endsAtTick - performance.now();
    if (refused?.reason === 'busy' && leftMs >= 1) {
      await pauseUpTo(Math.min(pauseMs, leftMs));
      continue;
    }
    reportDecision(context.report, attempt.calls, attempt.hashes, refused);
    let settled: Promise<Settlement> | undefined;
    return refused ?? { allowed: true, settle: (ending) => (settled ??= settle(attempt, ending)) };
  }
}

/** Puts the attempt's ticket in each counter that applies, or returns the refusal and leaves it in none. */
async function admit(attempt: AttemptRecord): Promise<Refusal | undefined> {
  const denial = attempt.context.inForce().refusalFor(attempt.request.address, () => attempt.client.hash);
  if (denial) return denial;
  const device = attempt.findDevice();
  const asDevice = device ? await admitDevice(attempt, device) : 'not trusted';
  return asDevice === 'not trusted' ? admitWithoutDevice(attempt) : asDevice;
}

/** A failure leaves its tickets where they are, and may begin a lock. The other endings take them out. */
async function settle(attempt: AttemptRecord, ending: Ending): Promise<Settlement> {
  const { context, hashes, startedAtMs } = attempt;
  const facts = { key: hashes.key, client: hashes.client, startedAtMs, device: attempt.deviceHash() };
  attempt.calls.restartDeadline();

  if (ending === 'ignored') return settleIgnored(attempt);

  if (ending === 'success') {
    const earlierFailures = attempt.counters.find(({ isHeld }) => isHeld)?.earlierFailures() ?? 0;
    const settlement = await settleSuccess(attempt);
    context.report({ type: 'succeeded', earlierFailures, stranger: !attempt.device && !attempt.isFamiliar, ...facts });
    return settlement;
  }

  // An ending that is not known counts as a crash, so that a mistake cannot switch the lockout off.
  const wrongGuess = ending === 'failure' ? attempt.request.guess : undefined;
  const { settlement, isRepeat } = await settleFailure(attempt, wrongGuess);
  context.report({ type: 'failed', ...facts, ...(isRepeat && { repeated: true }) });
  return settlement;
}
