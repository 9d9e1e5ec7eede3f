// Decides whether an attempt may go ahead, and reserves its ticket in each counter that applies.
import { longest, type Reason, type Refusal, refusal } from '../base/refusal.js';
import { reasonFor } from '../counters/calls/store-calls.js';
import { AttemptRecord } from './attempt-record.js';
import { deviceRule, rationRule } from './derived-rules.js';
import type { Device } from './devices.js';
import { isFamiliarTo } from './familiar.js';
import { revokedAt } from './revocation.js';
import type { RuleCounter } from './rule-counter.js';
import { DEVICE_RULE, isWide } from './rules.js';

const REREAD_OPEN_AFTER_MS = 5 * 60_000;

/**
 * Counts the attempt against its device alone. Returns the refusal, or undefined if the attempt may go ahead. A token
 * that is revoked or used up is not trusted.
 */
export async function admitDevice(
  attempt: AttemptRecord,
  device: Device,
): Promise<Refusal | undefined | 'not trusted'> {
  // A revocation is for good, so one that this instance has seen needs no second look.
  if (revokedAt(attempt.revocation.known()) > device.generation) return 'not trusted';
  const counter = attempt.counterUnder(deviceRule(attempt.context.inForce().limits), device.id);
  attempt.counters = [counter];

  // The revocation is read beside the reservation, so it costs no time.
  const [revocation, refused] = await Promise.all([checkRevocation(attempt, device), reserveAndChallenge(attempt)]);
  if (!refused && !revocation) {
    attempt.device = device;
    return undefined;
  }
  await withdraw(attempt);
  if (revocation === 'revoked' || counter.verdict.state === 'revoked') return 'not trusted';
  if (refused?.reason === 'locked' && counter.isOnLastStrike())
    return longest([refused, await lockAsStranger(attempt)]);
  return refused ?? revocation;
}

/** Counts the attempt under the lockout's rules. Returns the refusal, or undefined if the attempt may go ahead. */
export async function admitWithoutDevice(attempt: AttemptRecord): Promise<Refusal | undefined> {
  attempt.counters = attempt.countersForStranger();
  const refused = await reserveAndChallenge(attempt);
  if (refused) await withdraw(attempt);
  return refused;
}

/**
 * The lock that this client's next attempt would meet with no device token. A client that is losing its trust has to be
 * told that wait, because it may be far longer than the lock of its device or its pair.
 */
export async function lockAsStranger({
  context,
  calls,
  request,
  startedAtMs,
}: AttemptRecord): Promise<Refusal | undefined> {
  const next = new AttemptRecord(context, calls, request, startedAtMs);
  const counters = await lookAtAll(next, next.countersForStranger().filter(canRefuse));
  return longest(counters.map((counter) => refusalBy(next, counter)));
}

/** Returns a refusal if the revocation cannot be read. */
async function checkRevocation(attempt: AttemptRecord, device: Device): Promise<'revoked' | Refusal | undefined> {
  try {
    return (await attempt.revokedAtMs()) > device.generation ? 'revoked' : undefined;
  } catch (error) {
    return refusal(reasonFor(error), DEVICE_RULE);
  }
}

async function reserveAndChallenge(attempt: AttemptRecord): Promise<Refusal | undefined> {
  const counters = attempt.counters.filter(canRefuse);
  // A likely refusal is found by reading. If each repeat of it were a write, the owner's key would get hot.
  const seemsClosed = counters.some((counter) => counter.seemsClosed());
  const knownLock = seemsClosed && (await confirmLock(attempt, counters));
  if (knownLock) return knownLock;
  if (seemsClosed || attempt.request.challenge.isAlwaysAsked) {
    const foreseen = await refusalFrom(attempt, await lookAtAll(attempt, counters));
    if (foreseen) return foreseen;
  }
  return refusalFrom(attempt, await reserveAll(attempt, counters));
}

/** Reads the counters that were closed. An open one could only lengthen the wait, so it is read just now and then. */
async function confirmLock(attempt: AttemptRecord, counters: readonly RuleCounter[]): Promise<Refusal | undefined> {
  if (!counters.some((counter) => counter.rule.mode === 'enforce' && counter.seemsClosed())) return undefined;
  const worthReading = counters.filter(
    (counter) =>
      counter.seemsClosed() ||
      attempt.mayBeFamiliarUnder(counter.rule) ||
      !counter.tickets.recent(REREAD_OPEN_AFTER_MS),
  );
  return longest((await lookAtAll(attempt, worthReading)).map((counter) => refusalBy(attempt, counter)));
}

/** A shadow rule is left until the settlement. A device's rule is not, because a device can be used up in any mode. */
function canRefuse({ rule }: RuleCounter): boolean {
  return rule.mode !== 'shadow' || rule.by === 'device';
}

/** Finds the locks without a write, and returns the counters whose verdicts decide. */
async function lookAtAll(attempt: AttemptRecord, counters: readonly RuleCounter[]): Promise<RuleCounter[]> {
  const [narrowest] = counters;
  const found = await lookAndKeepAnswered(counters);
  // A wide lock refuses only a stranger, and it takes the narrowest counter to tell who is one.
  if (!narrowest || !found.includes(narrowest)) return [];
  const hasClosedWide = found.some(({ rule, verdict }) => isWide(rule) && verdict.state !== 'open');
  const mayBeFamiliar = hasClosedWide && (await isFamiliar(attempt, narrowest).catch(() => true));
  if (mayBeFamiliar) return found.filter(({ rule }) => !isWide(rule));
  return [...found, ...(await lookAndKeepAnswered(rationsFor(attempt, found)))];
}

/**
 * Reserves in the narrowest counter before the wider ones, so that a locked client spends nothing of those. Returns
 * the counters whose verdicts decide.
 */
async function reserveAll(attempt: AttemptRecord, counters: readonly RuleCounter[]): Promise<RuleCounter[]> {
  const [narrowest] = counters;
  if (!narrowest) return [];
  attempt.isFamiliar = await reserveNarrowest(attempt, narrowest);
  if (attempt.isFamiliar) attempt.counters = attempt.counters.filter(({ rule }) => !isWide(rule));
  const wider = attempt.counters.filter((counter) => counter !== narrowest && canRefuse(counter));

  const refused = refusalBy(attempt, narrowest);
  if (refused) {
    // Another rule may be locked for longer, and only the longest wait is true.
    const others = refused.reason === 'locked' ? await lookAndKeepAnswered(wider) : [];
    return [narrowest, ...others, ...(await lookAndKeepAnswered(rationsFor(attempt, others)))];
  }
  await Promise.all(wider.map((counter) => counter.reserve()));
  const rations = rationsFor(attempt, [narrowest, ...wider]);
  attempt.counters = [...attempt.counters, ...rations];
  attempt.isRationed = rations.length > 0;
  await Promise.all(rations.map((ration) => ration.reserve()));
  return [narrowest, ...wider, ...rations];
}

/** The reply also shows whether the address is familiar, which this returns. */
async function reserveNarrowest(attempt: AttemptRecord, counter: RuleCounter): Promise<boolean> {
  // `isFamiliar` may need this read, which costs no time if it runs beside the reservation.
  if (attempt.mayBeFamiliarUnder(counter.rule)) attempt.revokedAtMs().catch(() => {});
  // Only a device's rule can be in shadow mode here.
  await (counter.rule.mode === 'shadow' ? counter.look() : counter.reserve());
  try {
    return await isFamiliar(attempt, counter);
  } catch (error) {
    if (counter.verdict.state === 'open') counter.verdict = { state: reasonFor(error) };
    return false;
  }
}

/** Goes by the counter as the attempt last saw it. Throws if the revocation cannot be read. */
async function isFamiliar(attempt: AttemptRecord, { rule, item }: RuleCounter): Promise<boolean> {
  if (!attempt.mayBeFamiliarUnder(rule) || !item.signIn) return false;
  return isFamiliarTo(attempt.ticket, item, await attempt.revokedAtMs());
}

/** Leaves out a counter that is only busy or cannot be read, for the reservation to find out about. */
async function lookAndKeepAnswered(counters: readonly RuleCounter[]): Promise<RuleCounter[]> {
  await Promise.all(counters.map((counter) => counter.look()));
  return counters.filter(({ verdict }) => verdict.state !== 'busy' && verdict.state !== 'unavailable');
}

/** This address's ration, for each rule in ration mode that has no room. */
function rationsFor(attempt: AttemptRecord, counters: readonly RuleCounter[]): RuleCounter[] {
  const { limits } = attempt.context.inForce();
  return counters
    .filter(({ rule, verdict }) => rule.mode === 'ration' && (verdict.state === 'locked' || verdict.state === 'busy'))
    .map(({ rule, verdict }) => attempt.counterUnder(rationRule(rule, limits, verdict.untilMs)));
}

/** The challenge is put last, so that a locked client causes no call to the CAPTCHA's provider. */
async function refusalFrom(attempt: AttemptRecord, counters: readonly RuleCounter[]): Promise<Refusal | undefined> {
  const refused = longest(counters.map((counter) => refusalBy(attempt, counter)));
  if (refused) return refused;
  const tripped = counters.find(({ rule, verdict }) => rule.mode === 'challenge' && verdict.state !== 'open');
  const asked = tripped && refusalFor('challenge', attempt, tripped);
  return attempt.request.challenge.refusalFor(asked, attempt.calls);
}

function refusalBy(attempt: AttemptRecord, counter: RuleCounter): Refusal | undefined {
  const { state } = counter.verdict;
  if (state === 'revoked') return refusalFor('locked', attempt, counter);
  if (state === 'open' || (counter.rule.mode !== 'enforce' && state !== 'unavailable')) return undefined;
  return refusalFor(state, attempt, counter);
}

function refusalFor(reason: Reason, { context }: AttemptRecord, { rule, verdict }: RuleCounter): Refusal {
  const refused = refusal(reason, rule.name, verdict.untilMs && verdict.untilMs - context.now());
  return rule.by === 'site' ? { ...refused, siteWide: true } : refused;
}

async function withdraw({ counters }: AttemptRecord): Promise<void> {
  await Promise.all(counters.map(({ tickets }) => tickets.withdraw()));
}
