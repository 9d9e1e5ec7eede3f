// Every sentence of the page, as pure functions of the state and the time.
import { isSameName, type Lock, lockOn, type Notice, type State, type Trouble, type Verdict } from './state.js';

export interface Message {
  readonly text: string;
  readonly isError: boolean;
}

const NO_MESSAGE: Message = { text: '', isError: false };

/** What the server said longer ago than this, or before the page was opened, is only remembered. */
const FRESH_MS = 60_000;

/** A wait this short would be over before its message had been read. */
const MOMENT_SECONDS = 5;

/** How long the page says that a wait is over. */
const OVER_FOR_MS = 600_000;

const error = (text: string): Message => ({ text, isError: true });
const plain = (text: string): Message => ({ text, isError: false });

/** The lock on the name in the form, while it lasts. A ban that lasts longer makes its wait beside the point. */
export function runningLock(state: State, nowMs: number): Lock | undefined {
  const lock = lockOn(state, state.name);
  return lock && lock.endsAtMs > Math.max(nowMs, state.banEndsAtMs ?? 0) ? lock : undefined;
}

/** Support can lift a lock or a ban at any time. */
export function mayBeLifted(toldAtMs: number | undefined, { openedAtMs }: State, nowMs: number): boolean {
  return toldAtMs === undefined || toldAtMs < openedAtMs || nowMs - toldAtMs > FRESH_MS;
}

export function sessionText(
  { confirmedAtMs }: State,
  nowMs: number,
): { readonly title: string; readonly lead: string } {
  if (nowMs - confirmedAtMs < FRESH_MS) return { title: 'You are signed in', lead: 'Signed in as' };
  return { title: 'We cannot check your session', lead: 'You last signed in as' };
}

export function messageOf(state: State, nowMs: number): Message {
  const { notice, banEndsAtMs = 0, session } = state;
  if (state.isSigningIn) return NO_MESSAGE;
  const told = notice && noticeText(notice, state, nowMs);
  if (told) return told;
  if (banEndsAtMs > nowMs) return error(banText(state, nowMs, !session && runningLock(state, nowMs) !== undefined));
  const ends = [
    banEndsAtMs,
    lockOn(state, state.name)?.endsAtMs ?? 0,
    notice && 'endsAtMs' in notice ? notice.endsAtMs : 0,
  ];
  const sinceEndMs = nowMs - Math.max(...ends);
  return !session && sinceEndMs >= 0 && sinceEndMs < OVER_FOR_MS ? plain('You can try again now.') : NO_MESSAGE;
}

export function lockText({ siteWide }: Lock): { readonly title: string; readonly cause: string } {
  if (!siteWide) return { title: 'Too many failed attempts', cause: 'Sign-in from here is paused for now.' };
  return {
    title: 'New sign-ins are paused',
    cause:
      'This site is getting unusual traffic, so everyone on a new device has to wait. It is not about your account.',
  };
}

/** What the lock's banner says about a mailed link. */
export function mailText(state: State, lock: Lock, nowMs: number): string {
  const { asking } = state;
  if (asking && isSameName(asking.name, lock.name)) {
    return asking.trouble ? (troubleText(asking.trouble, state, nowMs) ?? '') : 'Asking…';
  }
  if (!lock.asked) return '';
  const { limit, windowSeconds } = lock.asked;
  return (
    `If ${lock.name.trim()} has an email address, we try to send it a link, at most ${count(limit, 'time')} in ` +
    `${roughly(windowSeconds)}. Open the newest in this browser within an hour. If none arrives, look in your spam ` +
    'folder, or contact support.'
  );
}

/** A clock up to a day, and words above that. */
export function countdownText(seconds: number): string {
  if (seconds > 86_400) return roughly(seconds);
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  const pad = (part: number): string => String(part).padStart(2, '0');
  return `${hours > 0 ? `${hours}:${pad(minutes)}` : minutes}:${pad(seconds % 60)}`;
}

/** Returns undefined once the notice's cause is over. */
function noticeText(notice: Notice, state: State, nowMs: number): Message | undefined {
  if ('name' in notice) return verdictText(notice, state, nowMs);
  const firstStep = state.session ? 'If it was for another account, sign out. Then try to sign in' : 'Try to sign in';
  const nextStep = ` ${firstStep}, and ask for a new one if you are locked out.`;
  switch (notice.kind) {
    case 'session-ended':
      return plain('Your session has ended. Sign in again.');
    case 'captcha-missing':
      return error('The security check did not load. Check your connection and any ad blocker, then reload the page.');
    case 'captcha-broken':
      return error('The security check ran into a problem. Reload the page and try again.');
    case 'link-checking':
      return plain('Checking your link…');
    case 'link-broken':
      return error(`This link has expired or is incomplete.${nextStep}`);
    case 'link-dead':
      return error(`This link no longer works.${nextStep}`);
    case 'link-paused': {
      if (notice.endsAtMs <= nowMs) return plain('Your link works again. Reload this page to use it.');
      const wait = roughly((notice.endsAtMs - nowMs) / 1000);
      return error(`This link is paused after too many wrong passwords. Open it again in ${wait}.`);
    }
    case 'link-unchecked':
      return plain('Try to sign in now. If you are still locked out, ask for a new link.');
    case 'link-not-kept':
      return error(
        `This browser did not keep the cookie for ${notice.account}. Allow cookies here, then reload the page.`,
      );
    case 'link-trusted':
      return plain(trustedText(notice.account, state));
    case 'banned':
      // `messageOf` tells of a ban, whether or not this tab heard of it.
      return undefined;
    case 'link-delayed': {
      const cause = troubleText(notice.trouble, state, nowMs);
      return error(`${cause ? `${cause} Then reload` : 'Reload'} this page to use your link.`);
    }
    default: {
      const text = troubleText(notice, state, nowMs);
      return text ? error(text) : undefined;
    }
  }
}

function verdictText({ kind, name, attemptsLeft }: Verdict, state: State, nowMs: number): Message | undefined {
  const isInForm = isSameName(name, state.name);
  const forName = isInForm ? '' : ` for ${name.trim()}`;
  const lock = lockOn(state, name);
  const waitMs = (lock?.endsAtMs ?? 0) - nowMs;
  switch (kind) {
    case 'wrong':
      return error(
        `Wrong username or password${forName}.${attemptsLeft === undefined ? '' : ` ${count(attemptsLeft, 'attempt')} left.`}`,
      );
    case 'locked':
    case 'still-locked':
      if (waitMs <= 0) return undefined;
      if (!isInForm && lock)
        return error(`${lockText(lock).title}${forName}. Try that name again in ${roughly(waitMs / 1000)}.`);
      // The banner says the rest.
      return kind === 'locked' ? NO_MESSAGE : error('Sign-in is still paused, so that password was not checked.');
    case 'disabled':
      return error(`The account${forName} is disabled. Contact support to have it enabled.`);
    case 'busy':
      return plain(`Another sign-in${forName} is in progress. Try again in a moment.`);
    case 'invalid':
      return error('The username or password is blank or too long. Check both and try again.');
    case 'challenge':
      return plain('Complete the security check, then sign in again.');
    case 'challenge-failed':
      return error('The security check was not accepted. Complete it once more, then sign in again.');
  }
}

/** Returns undefined once the wait is over. */
function troubleText(trouble: Trouble, state: State, nowMs: number): string | undefined {
  switch (trouble.kind) {
    case 'offline':
      return 'We could not reach the server. Check your connection and try again.';
    case 'server-error':
      return 'Something went wrong on our side. Try again in a moment.';
    case 'denied':
      return 'Your network is blocked. Try another network, or contact support.';
    case 'banned':
      return (state.banEndsAtMs ?? 0) > nowMs ? banText(state, nowMs, false) : undefined;
    case 'too-many-requests':
      if (trouble.seconds <= MOMENT_SECONDS) return 'Too many requests right now. Try again in a moment.';
      if (trouble.endsAtMs <= nowMs) return undefined;
      return `Too many requests right now. Try again in ${roughly((trouble.endsAtMs - nowMs) / 1000)}.`;
  }
}

/** With `hasBanner`, a lock's banner already shows a longer wait. */
function banText(state: State, nowMs: number, hasBanner: boolean): string {
  const { banEndsAtMs = 0, banToldAtMs } = state;
  const wait = roughly((banEndsAtMs - nowMs) / 1000);
  if (mayBeLifted(banToldAtMs, state, nowMs)) {
    const was = `Your network was blocked${hasBanner ? ' too' : `, with ${wait} to go`}.`;
    return `${was} That may have been lifted since, so you can try now.`;
  }
  if (hasBanner) return 'Your network is blocked for now too.';
  return `Your network is blocked for now. Try again in ${wait}, or from another network.`;
}

function trustedText(account: string, { session }: State): string {
  const trusted = `This browser is now trusted for ${account}.`;
  if (!session) return `${trusted} Sign in with your password.`;
  return isSameName(session.username, account) ? trusted : `${trusted} Sign out to sign in to that account.`;
}

/** Rounded up, so that nobody is told to come back too early. */
function roughly(seconds: number): string {
  if (seconds <= 59) return count(Math.ceil(seconds), 'second');
  const minutes = Math.ceil(seconds / 60);
  if (minutes < 24 * 60) return inTwoUnits(minutes, 'minute', 60, 'hour');
  return inTwoUnits(Math.ceil(minutes / 60), 'hour', 24, 'day');
}

function inTwoUnits(total: number, small: string, smallInLarge: number, large: string): string {
  const [larges, smalls] = [Math.floor(total / smallInLarge), total % smallInLarge];
  return [larges > 0 && count(larges, large), smalls > 0 && count(smalls, small)].filter(Boolean).join(' and ');
}

function count(number: number, noun: string): string {
  return `${number} ${noun}${number === 1 ? '' : 's'}`;
}
