// Why a person is refused, in plain words.
import type { CounterStatus, Inspection, Refusal } from '../../index.js';
import { timeLeft } from '../common/terminal.js';

const WAYS_IN = 'A trusted device or a familiar address still gets in.';

export function explain({ counters, client, familiar, denial }: Inspection): string[] {
  const isFamiliar = client !== undefined && familiar.includes(client);
  const bearsOnThem = ({ by }: CounterStatus): boolean => !isFamiliar || by === 'resource+ip' || by === 'device';
  const isRationing = counters.some(({ mode, state }) => mode === 'ration' && state !== 'open');
  const reasons = counters
    .filter((counter) => counter.state !== 'open' && counter.mode !== 'shadow' && bearsOnThem(counter))
    .filter((counter) => !isRation(counter) || (isRationing && !isFamiliar))
    .map((counter) => reasonFor(counter, client));
  if (denial) reasons.unshift(reasonForDenial(denial));
  const lines = reasons.length > 0 ? [...new Set(reasons)] : ['No rule that was looked at refuses them.'];
  if (isFamiliar && !denial)
    return [...lines, 'They have signed in from this address lately, so only the pair rule applies here.'];
  return lines;
}

function reasonForDenial({ rule, retryAfterSeconds }: Refusal): string {
  if (rule === 'ban')
    return `Refused for ${timeLeft(retryAfterSeconds)} at this address: it is banned. 'unban' lifts that.`;
  return "Refused at this address: it is on the deny list. 'policy unset deny <range>' lifts that.";
}

function isRation({ rule }: CounterStatus): boolean {
  return rule.endsWith('/ration');
}

function reasonFor(counter: CounterStatus, client: string | undefined): string {
  const { by, mode, state, maxFailures, retryAfterSeconds = 0 } = counter;
  if (state === 'busy') return 'Other attempts are in flight, so they may be told to try again in a second.';
  if (state === 'revoked') return 'One of their devices has failed too often, and now counts as a new one.';
  const wait = timeLeft(retryAfterSeconds);
  const effect = mode === 'challenge' ? `Asked for a CAPTCHA for ${wait}` : `Refused for ${wait}`;
  const where = client ? 'this address' : `the address ${counter.client ?? counter.id}`;
  switch (by) {
    case 'device':
      return `${effect} on one of their trusted devices: it sent ${maxFailures} wrong passwords.`;
    case 'resource+ip':
      return isRation(counter)
        ? `${effect} at ${where}: the account is under attack, and that address has used its ${maxFailures} tries.`
        : `${effect} at ${where}: it sent ${maxFailures} wrong passwords for this account.`;
    case 'ip':
      return `${effect} at this address: it sent ${maxFailures} wrong passwords, for any accounts. ${WAYS_IN}`;
    case 'resource':
      return mode === 'ration'
        ? `The account has had ${maxFailures} wrong passwords. For ${wait}, each new address gets only a few tries.`
        : `${effect} at any new address: the account has had ${maxFailures} wrong passwords. ${WAYS_IN}`;
  }
}
