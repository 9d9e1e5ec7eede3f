// Makes the document show the state.
import { byId, fields, settings } from './dom.js';
import { isSameName, type State } from './state.js';
import {
  countdownText,
  lockText,
  type Message,
  mailText,
  mayBeLifted,
  messageOf,
  runningLock,
  sessionText,
} from './words.js';

/** Above this, waiting is no real answer, so the banner names the other ways in. */
const LONG_LOCK_SECONDS = 3600;

export function draw(state: State, nowMs: number): void {
  const { session, notice, isPasswordShown } = state;
  const { title, lead } = sessionText(state, nowMs);
  drawSection(session !== undefined);
  setText('welcome', title);
  Object.assign(byId('who-lead').firstChild ?? {}, { textContent: `${lead} ` });
  setText('who', session?.username ?? '');
  if (fields.username.value !== state.name) fields.username.value = state.name;
  fields.password.type = isPasswordShown ? 'text' : 'password';
  fields.password.ariaInvalid = notice?.kind === 'wrong' && isSameName(notice.name, state.name) ? 'true' : null;
  setText('reveal', isPasswordShown ? 'Hide' : 'Show');
  setText('submit', state.isSigningIn ? 'Signing in…' : 'Sign in');
  drawLock(state, nowMs);
  drawMessage(session ? 'session-message' : 'message', messageOf(state, nowMs));
  setText(session ? 'message' : 'session-message', '');
}

function drawSection(isSignedIn: boolean): void {
  if (byId('signed-in').hidden !== isSignedIn) return;
  byId('signed-in').hidden = !isSignedIn;
  byId('signed-out').hidden = isSignedIn;
  document.title = isSignedIn ? 'Signed in' : 'Sign in';
  fields.password.value = '';
  byId(isSignedIn ? 'welcome' : 'username').focus();
}

function drawLock(state: State, nowMs: number): void {
  const lock = runningLock(state, nowMs);
  if (!lock && fields.lock.contains(document.activeElement)) fields.password.focus();
  fields.lock.hidden = !lock;
  drawMessage('link-message', { text: lock ? mailText(state, lock, nowMs) : '', isError: false });
  if (!lock) return;
  const { title, cause } = lockText(lock);
  setText('lock-title', title);
  setText('lock-cause', cause);
  // From the clock and not by counting ticks, which a background tab slows down.
  const left = Math.ceil((lock.endsAtMs - nowMs) / 1000);
  setText('countdown', countdownText(left));
  Object.assign(byId('lock-progress'), { max: lock.seconds, value: left });
  byId('maybe-lifted').hidden = !mayBeLifted(lock.toldAtMs, state, nowMs);
  byId('other-ways').hidden = lock.seconds <= LONG_LOCK_SECONDS && !lock.siteWide;
  byId('link').hidden = !settings.hasMail;
}

function drawMessage(id: string, { text, isError }: Message): void {
  const element = byId(id);
  element.classList.toggle('error', isError);
  if (element.textContent === text) return;
  // A wait that only counts down is neither read out again nor scrolled to.
  const withoutWait = (words: string | null): string | undefined =>
    words?.replace(/\d+ (second|minute|hour|day)s?( and )?/g, '');
  const isNew = withoutWait(element.textContent) !== withoutWait(text);
  element.ariaLive = isNew ? 'polite' : 'off';
  element.textContent = text;
  if (isNew && text) element.scrollIntoView({ block: 'nearest' });
}

/** Writing the same text again would make a screen reader repeat it. */
function setText(id: string, text: string): void {
  const element = byId(id);
  if (element.textContent !== text) element.textContent = text;
}
