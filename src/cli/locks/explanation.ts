// Puts an inspection into plain words. The verdict is the lockout's own, and no rule is applied here.
import type { CounterStatus, Inspection, Refusal } from '../../index.js';
import { timeLeft } from '../common/terminal.js';

const WAYS_IN = 'A trusted device or a familiar address still gets in.';

export function explain(inspection: Inspection): string[] {
  const { refusal, counters, client, familiar, denial } = inspection;
  const closed = counters.filter(({ state }) => state !== 'open');
  const unknown = longestFirst(closed.filter(({ unknownRule }) => unknownRule));
  // A shorter wait under a known rule may not be the true one.
  const isInDoubt = (unknown[0]?.retryAfterSeconds ?? 0) > (refusal?.retryAfterSeconds ?? 0);
  if (isInDoubt) return [...(denial ? [reasonForDenial(denial)] : []), ...unknown.map(describeUnknown)];

  const known = closed.filter(({ unknownRule }) => !unknownRule);
  const lines = [
    ...(refusal ? [reasonForRefusal(refusal, known, client)] : []),
    ...known.flatMap((counter) => describeBeyondVerdict(counter, inspection) ?? []),
    ...unknown.map(describeUnknown),
  ];
  const isFamiliar = client !== undefined && familiar.includes(client) && !denial;
  return [
    ...(lines.length > 0 ? new Set(lines) : ['No rule that was looked at refuses them.']),
    ...(isFamiliar ? ['They have signed in from this address lately, so only the pair rule applies here.'] : []),
  ];
}

function longestFirst(counters: readonly CounterStatus[]): CounterStatus[] {
  return counters.toSorted((a, b) => (b.retryAfterSeconds ?? 0) - (a.retryAfterSeconds ?? 0));
}

function describeUnknown({ rule, retryAfterSeconds = 0 }: CounterStatus): string {
  const lock = `A lock of ${timeLeft(retryAfterSeconds)} is stored under the rule '${rule}'`;
  return `${lock}. That rule is not known here, so it may or may not refuse them; describe it in --limiters.`;
}

function reasonForRefusal(refusal: Refusal, counters: readonly CounterStatus[], client: string | undefined): string {
  const { reason, rule, retryAfterSeconds } = refusal;
  if (reason === 'denied') return reasonForDenial(refusal);
  // A rule in ration mode refuses through the address's ration.
  const counter = counters.find((one) => one.mode !== 'ration' && [rule, `${rule}/ration`].includes(one.rule));
  if (reason === 'busy' || !counter || counter.state === 'busy') {
    const effect = reason === 'challenge' ? 'asked for a CAPTCHA' : 'told to try again in a second';
    return `Other attempts are in flight, so they may be ${effect}.`;
  }
  return describeLock({ ...counter, retryAfterSeconds }, client);
}

function reasonForDenial({ rule, retryAfterSeconds }: Refusal): string {
  if (rule === 'ban')
    return `Refused for ${timeLeft(retryAfterSeconds)} at this address: it is banned. 'unban' lifts that.`;
  return "Refused at this address: it is on the deny list. 'policy unset deny <range>' lifts that.";
}

/** The verdict is for one attempt. Other devices and addresses can be locked too, and a rule can have tripped. */
function describeBeyondVerdict(counter: CounterStatus, { client, counters, familiar }: Inspection): string | undefined {
  const { by, mode, state, rule, maxFailures, retryAfterSeconds = 0 } = counter;
  const wait = timeLeft(retryAfterSeconds);
  if (state === 'revoked') return 'One of their devices has failed too often, and now counts as a new one.';
  if (state !== 'locked') return undefined;
  if (by === 'site' && mode === 'shadow') {
    return `Strangers have sent ${maxFailures} wrong passwords across the site. The rule only reports, for ${wait} more.`;
  }
  if (mode === 'ration' && !familiar.includes(client ?? '')) {
    return `The account has had ${maxFailures} wrong passwords. For ${wait}, each new address gets only a few tries.`;
  }
  const isElsewhere = by === 'device' || (by === 'resource+ip' && !client);
  const isUnusedRation =
    rule.endsWith('/ration') && !counters.some((one) => one.mode === 'ration' && one.state !== 'open');
  return isElsewhere && mode !== 'shadow' && !isUnusedRation ? describeLock(counter, client) : undefined;
}

function describeLock(counter: CounterStatus, client: string | undefined): string {
  const { by, mode, rule, maxFailures, retryAfterSeconds = 0 } = counter;
  const wait = timeLeft(retryAfterSeconds);
  const effect = mode === 'challenge' ? `Asked for a CAPTCHA for ${wait}` : `Refused for ${wait}`;
  const where = client ? 'this address' : `the address ${counter.client ?? counter.id}`;
  switch (by) {
    case 'device':
      return `${effect} on one of their trusted devices: it sent ${maxFailures} wrong passwords.`;
    case 'resource+ip':
      return rule.endsWith('/ration')
        ? `${effect} at ${where}: the account is under attack, and that address has used its ${maxFailures} tries.`
        : `${effect} at ${where}: it sent ${maxFailures} wrong passwords for this account.`;
    case 'ip':
      return `${effect} at this address: it sent ${maxFailures} wrong passwords, for any accounts. ${WAYS_IN}`;
    case 'resource':
      return `${effect} at any new address: the account has had ${maxFailures} wrong passwords. ${WAYS_IN}`;
    case 'site':
      return `${effect} at any new address: strangers have sent ${maxFailures} wrong passwords across the site. ${WAYS_IN}`;
  }
}
