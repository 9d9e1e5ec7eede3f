// Ends an attempt in each of its counters. Nothing here throws.
import { toWaitSeconds } from '../base/duration.js';
import { timeOf } from '../counters/tickets/ticket.js';
import { lockAsStranger } from './admit.js';
import type { AttemptRecord } from './attempt-record.js';
import { generationOf, hasUsedUpFamiliarity, signInRecord } from './familiar.js';
import { noteWrongGuess } from './guesses.js';
import type { Remaining, RuleCounter } from './rule-counter.js';
import { isShared, isWide } from './rules.js';
import { deviceTokenFor } from './trust.js';

export interface Settlement {
  /** Failures left before an enforced rule locks. Absent when no rule is enforced. */
  readonly attemptsRemaining?: number;
  /** Present when this failure began a lock. */
  readonly retryAfterSeconds?: number;
  /** The rule whose lock this failure began. It is for you, and not for the client. */
  readonly rule?: string;
  /** Present if that wait is for a rule by `'site'`, and so says nothing about this account or address. */
  readonly siteWide?: true;
  /** On success with `trustDevices`: a token for the client to send with later attempts. */
  readonly device?: string;
}

/** `wrongGuess` is given only if it is known to be wrong, so that nothing derived from a right one is ever stored. */
export async function settleFailure(
  attempt: AttemptRecord,
  wrongGuess: string | undefined,
): Promise<{ settlement: Settlement; isRepeat: boolean }> {
  const isRepeat = checkForRepeat(attempt, wrongGuess);
  const [pair] = attempt.counters;
  const [settlement] = await Promise.all([
    // Only the rules that are `distinct` wait for that answer.
    settleEach(attempt, async (counter) =>
      counter.rule.distinct && (await isRepeat) ? giveBack(attempt, counter) : keepFailure(attempt, counter),
    ),
    attempt.isFamiliar && !pair?.rule.distinct && isRepeat.then((repeats) => (repeats ? pair?.excuse() : undefined)),
  ]);
  if (await isRepeat) return { settlement, isRepeat: true };
  return {
    settlement: endsTrust(attempt, settlement) ? await withWaitAsStranger(attempt, settlement) : settlement,
    isRepeat: false,
  };
}

/** A success also forgives its own pair's earlier failures under the rules that many users share. */
export async function settleSuccess(attempt: AttemptRecord): Promise<Settlement> {
  const { context, request, startedAtMs } = attempt;
  const forgiven = ticketsOfPair(attempt);
  const [settlement, device] = await Promise.all([
    settleEach(attempt, (counter) => succeed(attempt, counter, forgiven)),
    context.trustsDevices ? deviceTokenFor(context, attempt.revocation, request, startedAtMs) : undefined,
    attempt.device && succeedAtAddress(attempt),
  ]);
  return device ? { device, ...settlement } : settlement;
}

export function settleIgnored(attempt: AttemptRecord): Promise<Settlement> {
  return settleEach(attempt, (counter) => giveBack(attempt, counter));
}

/** A familiar address skips the wide rules, but their `distinct` still says whether a repeat may end its familiarity. */
async function checkForRepeat(attempt: AttemptRecord, wrongGuess: string | undefined): Promise<boolean> {
  const counting = attempt.counters.filter(
    (counter) => counter.isHeld || counter.rule.mode === 'shadow' || counter.wasFilledByOthers(),
  );
  const skipped = attempt.isFamiliar ? attempt.context.inForce().limits.filter(isWide) : [];
  const distinct = [...counting.map(({ rule }) => rule), ...skipped].filter((rule) => rule.distinct);
  if (wrongGuess === undefined || distinct.length === 0) return false;
  return noteWrongGuess(attempt, wrongGuess, Math.max(...distinct.map(({ windowMs }) => windowMs)));
}

async function keepFailure(attempt: AttemptRecord, counter: RuleCounter): Promise<Remaining | undefined> {
  if (counter.isHeld) return keepAndReport(attempt, counter);
  if (counter.rule.mode === 'shadow') {
    await counter.reserveAfterwards();
    reportShadow(attempt, counter);
    return counter.isHeld ? keepAndReport(attempt, counter) : undefined;
  }
  if (!counter.wasFilledByOthers()) return undefined;
  // A ration or a CAPTCHA let this attempt past a counter that others had filled. Its failure has to trip the rule, or
  // an attacker could guess unreported while holding the last place with an attempt that never counts.
  const again = attempt.counterUnder(counter.rule);
  await again.reserveAfterwards();
  return again.isHeld || again.wasFilledByOthers() ? keepAndReport(attempt, again) : undefined;
}

async function keepAndReport(attempt: AttemptRecord, counter: RuleCounter): Promise<Remaining> {
  const remaining = await counter.keep(attempt.context.now());
  if (remaining.beganLock && remaining.lockedUntilMs) reportLock(attempt, counter, remaining.lockedUntilMs);
  return remaining;
}

/** Whether this failure was the last that its device or its familiar address is allowed. */
function endsTrust({ device, isFamiliar, counters: [narrowest] }: AttemptRecord, settlement: Settlement): boolean {
  if (!narrowest) return false;
  if (device) return settlement.retryAfterSeconds !== undefined && narrowest.isOnLastStrike();
  return isFamiliar && hasUsedUpFamiliarity(narrowest.item);
}

async function withWaitAsStranger(attempt: AttemptRecord, settlement: Settlement): Promise<Settlement> {
  const { retryAfterSeconds = 0, siteWide } = (await lockAsStranger(attempt)) ?? {};
  if (retryAfterSeconds <= (settlement.retryAfterSeconds ?? 0)) return settlement;
  return { ...settlement, attemptsRemaining: 0, retryAfterSeconds, ...(siteWide && { siteWide }) };
}

/** An attempt has the same ticket in every counter, so the pair's counters list what a success forgives elsewhere. */
async function ticketsOfPair(attempt: AttemptRecord): Promise<string[]> {
  const pairs = attempt.counters.filter(({ rule }) => rule.by === 'resource+ip');
  await Promise.all(pairs.map((pair) => lookIfShadow(attempt, pair)));
  return pairs.flatMap((pair) => pair.ticketsSeen());
}

async function succeed(
  attempt: AttemptRecord,
  counter: RuleCounter,
  ofPair: Promise<string[]>,
): Promise<Remaining | undefined> {
  // `ticketsOfPair` looks at the pair's counters.
  const [tickets] = await Promise.all([ofPair, counter.rule.by !== 'resource+ip' && lookIfShadow(attempt, counter)]);
  const forgiven = isShared(counter.rule) ? tickets : [];
  if (counter.isHeld) return counter.succeed(forgiven, await signInFor(attempt, counter));
  // Taking tickets out of a counter that has tripped would lift its lock.
  if (counter.rule.mode === 'shadow' && counter.verdict.state === 'open') await counter.succeed(forgiven);
  return undefined;
}

/** A trusted device has no ticket at its address. Its success still makes the address familiar, and forgives there. */
async function succeedAtAddress(attempt: AttemptRecord): Promise<void> {
  const counters = attempt.countersForStranger();
  const pair = counters.find(({ rule }) => rule.by === 'resource+ip');
  const shared = counters.filter(({ rule }) => isShared(rule));
  if (!pair) return;
  const signIn = await signInFor(attempt, pair);
  if (signIn) await pair.remember(signIn);
  else if (shared.length > 0) await pair.lookAfterwards();

  async function forgiveIn(counter: RuleCounter, tickets: readonly string[]): Promise<void> {
    if (!tickets.some((ticket) => timeOf(ticket) > attempt.startedAtMs - counter.rule.windowMs)) return;
    await counter.lookAfterwards();
    if (counter.verdict.state === 'open') await counter.forgive(tickets);
  }
  await Promise.all(shared.map((counter) => forgiveIn(counter, pair.ticketsSeen())));
}

async function giveBack(attempt: AttemptRecord, counter: RuleCounter): Promise<Remaining | undefined> {
  if (counter.isHeld) return counter.giveBack();
  await lookIfShadow(attempt, counter);
  return undefined;
}

/** Only a failure gets a ticket under a shadow rule. Any other attempt looks whether the rule would have refused it. */
async function lookIfShadow(attempt: AttemptRecord, counter: RuleCounter): Promise<void> {
  if (counter.rule.mode !== 'shadow') return;
  await counter.lookAfterwards();
  reportShadow(attempt, counter);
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
    return remaining && rule.mode === 'enforce' && tickets.isEnforced ? { rule, ...remaining } : [];
  });
  if (enforced.length === 0) return {};
  const longestLockFirst = enforced.toSorted((a, b) => (b.lockedUntilMs ?? 0) - (a.lockedUntilMs ?? 0));
  const [longest] = longestLockFirst;
  const lockedUntilMs = longest?.lockedUntilMs;
  const rule = longestLockFirst.find(({ beganLock }) => beganLock)?.rule.name;
  return {
    attemptsRemaining: Math.max(0, Math.min(...enforced.map(({ failuresLeft }) => failuresLeft))),
    ...(lockedUntilMs && { retryAfterSeconds: toWaitSeconds(lockedUntilMs - context.now()) }),
    ...(lockedUntilMs && longest.rule.by === 'site' && { siteWide: true }),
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
