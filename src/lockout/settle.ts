// Ends an attempt in each of its counters. Nothing here throws.
import { toWaitSeconds } from '../base/duration.js';
import type { AttemptRecord } from './attempt-record.js';
import { generationOf, signInRecord } from './familiar.js';
import { noteWrongGuess } from './guesses.js';
import type { Remaining, RuleCounter } from './rule-counter.js';
import { deviceTokenFor } from './trust.js';

export interface Settlement {
  /** Failures left before an enforced rule locks. Absent when no rule is enforced. */
  readonly attemptsRemaining?: number;
  /** Present when this failure began a lock. */
  readonly retryAfterSeconds?: number;
  /** The rule whose lock this failure began. It is for you, and not for the client. */
  readonly rule?: string;
  /** On success with `trustDevices`: a token for the client to send with later attempts. */
  readonly device?: string;
}

/** `wrongGuess` is given only if it is known to be wrong, so that nothing derived from a right one is ever stored. */
export async function settleFailure(
  attempt: AttemptRecord,
  wrongGuess: string | undefined,
): Promise<{ settlement: Settlement; isRepeat: boolean }> {
  const isRepeat = checkForRepeat(attempt, wrongGuess);
  // Only the rules that are `distinct` wait for that answer.
  const settlement = await settleEach(attempt, async (counter) =>
    counter.rule.distinct && (await isRepeat) ? giveBack(attempt, counter) : keepFailure(attempt, counter),
  );
  return { settlement, isRepeat: await isRepeat };
}

export async function settleSuccess(attempt: AttemptRecord): Promise<Settlement> {
  const { context, request, startedAtMs } = attempt;
  const [settlement, device] = await Promise.all([
    settleEach(attempt, (counter) => succeed(attempt, counter)),
    context.trustsDevices ? deviceTokenFor(context, attempt.revocation, request, startedAtMs) : undefined,
    attempt.device && rememberAddress(attempt),
  ]);
  return device ? { ...settlement, device } : settlement;
}

export function settleIgnored(attempt: AttemptRecord): Promise<Settlement> {
  return settleEach(attempt, (counter) => giveBack(attempt, counter));
}

async function checkForRepeat(attempt: AttemptRecord, wrongGuess: string | undefined): Promise<boolean> {
  const distinct = attempt.counters.filter(({ rule, isHeld }) => rule.distinct && (isHeld || rule.mode === 'shadow'));
  if (wrongGuess === undefined || distinct.length === 0) return false;
  return noteWrongGuess(attempt, wrongGuess, Math.max(...distinct.map(({ rule }) => rule.windowMs)));
}

/** Under a shadow rule, a failure gets its ticket only now. */
async function keepFailure(attempt: AttemptRecord, counter: RuleCounter): Promise<Remaining | undefined> {
  if (counter.rule.mode === 'shadow') {
    await counter.reserveAfterwards();
    reportShadow(attempt, counter);
  }
  if (!counter.isHeld) return undefined;
  const remaining = await counter.keep(attempt.context.now());
  if (remaining.beganLock && remaining.lockedUntilMs) reportLock(attempt, counter, remaining.lockedUntilMs);
  return remaining;
}

async function succeed(attempt: AttemptRecord, counter: RuleCounter): Promise<Remaining | undefined> {
  if (counter.isHeld) return counter.succeed(await signInFor(attempt, counter));
  if (counter.rule.mode !== 'shadow') return undefined;
  await counter.lookAfterwards();
  reportShadow(attempt, counter);
  if (counter.rule.clearOnSuccess && counter.verdict.state === 'open') await counter.succeed();
  return undefined;
}

async function giveBack(attempt: AttemptRecord, counter: RuleCounter): Promise<Remaining | undefined> {
  if (counter.isHeld) return counter.giveBack();
  if (counter.rule.mode !== 'shadow') return undefined;
  await counter.lookAfterwards();
  reportShadow(attempt, counter);
  return undefined;
}

/** A trusted device has no ticket under the pair rule, so its sign-in is recorded there by a write of its own. */
async function rememberAddress(attempt: AttemptRecord): Promise<void> {
  const rule = attempt.context.inForce().limits.find(({ remembersSignIns }) => remembersSignIns);
  const counter = rule && attempt.counterUnder(rule);
  const signIn = counter && (await signInFor(attempt, counter));
  if (signIn) await counter.remember(signIn);
}

/** What a success records in this counter to make its address familiar. Undefined if it is to record nothing. */
async function signInFor(attempt: AttemptRecord, { rule, item }: RuleCounter): Promise<string | undefined> {
  if (!attempt.mayBeFamiliarUnder(rule)) return undefined;
  const revokedAtMs = await attempt.revokedAtMs().catch(() => 0);
  return signInRecord(attempt.ticket, Math.max(revokedAtMs, generationOf(item)));
}

/** Settles all the counters at once, and sums up what the enforced ones say. */
async function settleEach(
  { counters, context }: AttemptRecord,
  settle: (counter: RuleCounter) => Promise<Remaining | undefined>,
): Promise<Settlement> {
  const results = await Promise.all(counters.map(settle));
  const enforced = counters.flatMap(({ rule, tickets }, index) => {
    const remaining = results[index];
    return remaining && rule.mode === 'enforce' && tickets.isEnforced ? { ...remaining, rule: rule.name } : [];
  });
  if (enforced.length === 0) return {};
  const longestLockFirst = enforced.toSorted((a, b) => (b.lockedUntilMs ?? 0) - (a.lockedUntilMs ?? 0));
  const lockedUntilMs = longestLockFirst[0]?.lockedUntilMs;
  const rule = longestLockFirst.find(({ beganLock }) => beganLock)?.rule;
  return {
    attemptsRemaining: Math.max(0, Math.min(...enforced.map(({ failuresLeft }) => failuresLeft))),
    ...(lockedUntilMs && { retryAfterSeconds: toWaitSeconds(lockedUntilMs - context.now()) }),
    ...(rule && { rule }),
  };
}

function reportShadow({ context, hashes }: AttemptRecord, { rule, verdict }: RuleCounter): void {
  if (verdict.state === 'locked')
    context.report({ type: 'would-refuse', rule: rule.name, reason: 'locked', ...hashes });
}

function reportLock({ context, hashes }: AttemptRecord, { rule }: RuleCounter, untilMs: number): void {
  const lock = { rule: rule.name, by: rule.by, retryAfterSeconds: toWaitSeconds(untilMs - context.now()) };
  context.report({ type: rule.mode === 'enforce' ? 'locked' : 'tripped', ...lock, ...hashes });
}
