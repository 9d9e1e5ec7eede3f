import { showCaptcha, takeAnswer, widget } from './captcha.js';
import { byId } from './dom.js';
import { hideLock, isLockShown, showLock } from './lock-banner.js';

interface ReplyBody {
  readonly token?: string;
  readonly username?: string;
  readonly detail?: string;
  readonly reason?: string;
  readonly attemptsRemaining?: number;
  readonly retryAfterSeconds?: number;
}

interface Reply extends ReplyBody {
  readonly status: number;
}

const username = byId<HTMLInputElement>('username');
const password = byId<HTMLInputElement>('password');
const submit = byId<HTMLButtonElement>('submit');
const message = byId('message');
let isSending = false;

async function call(route: string, init: RequestInit): Promise<Reply> {
  // The page may be at /prod or /prod/, and a relative URL would lose the stage in the first.
  const url = `${location.origin}${location.pathname.replace(/\/*$/, '/')}${route}`;
  const response = await fetch(url, { ...init, signal: AbortSignal.timeout(30_000) }).catch(() => undefined);
  const body: ReplyBody | undefined = await response?.json().catch(() => undefined);
  return { ...body, status: response?.status ?? 0 };
}

function say(text: string, tone: 'error' | 'plain' = 'error'): void {
  message.textContent = text;
  message.className = tone;
}

function pause(title: string, detail: string, seconds: number): void {
  submit.disabled = true;
  showLock(title, detail, seconds, () => {
    submit.disabled = false;
    say('You can try again now.', 'plain');
    password.focus();
  });
}

function showLocked(seconds: number): void {
  pause('Too many failed attempts', 'Sign-in is locked for now, to keep this account safe.', seconds);
}

function askForCaptcha(): void {
  showCaptcha(() => say('The security check could not be loaded. Check your connection and try again.'));
}

function showWrongPassword({ attemptsRemaining: left, retryAfterSeconds }: Reply): void {
  password.value = '';
  if (retryAfterSeconds) {
    showLocked(retryAfterSeconds);
    return;
  }
  password.setAttribute('aria-invalid', 'true');
  password.focus();
  say(`Wrong username or password.${left === undefined ? '' : ` ${left} attempt${left === 1 ? '' : 's'} left.`}`);
}

function showRefusal({ reason, retryAfterSeconds = 60 }: Reply): void {
  if (reason === 'busy') {
    say('Another sign-in is in progress. Try again in a moment.', 'plain');
  } else if (reason === 'denied') {
    say('Sign-in is not available from your network.');
  } else if (reason === 'challenge' && widget) {
    say('Complete the security check, then sign in again.', 'plain');
    askForCaptcha();
  } else if (reason === 'locked' || reason === 'challenge') {
    showLocked(retryAfterSeconds);
  } else {
    pause('Too many requests', 'Your network is sending more requests than we accept.', retryAfterSeconds);
  }
}

function showSignedIn(name: string | undefined): void {
  byId('who').textContent = name ?? '';
  byId('signed-out').hidden = name !== undefined;
  byId('signed-in').hidden = name === undefined;
  document.title = name === undefined ? 'Sign in' : 'Signed in';
  password.value = '';
  (name === undefined ? username : byId('welcome')).focus();
}

async function signIn(): Promise<void> {
  say('');
  password.removeAttribute('aria-invalid');
  const body = JSON.stringify({ username: username.value, password: password.value, captcha: takeAnswer() });
  const reply = await call('login', { method: 'POST', headers: { 'Content-Type': 'application/json' }, body });
  if (reply.status === 200) {
    const me = await call('me', { headers: { Authorization: `Bearer ${reply.token}` } });
    showSignedIn(me.username ?? username.value);
  } else if (reply.status === 401) {
    showWrongPassword(reply);
  } else if (reply.status === 429) {
    showRefusal(reply);
  } else if (reply.detail && (reply.status === 400 || reply.status === 403)) {
    say(reply.detail);
  } else {
    say('Sign-in is unavailable right now. Try again shortly.');
  }
}

byId('form').addEventListener('submit', async (event) => {
  event.preventDefault();
  // Not `disabled`, which would take the focus away from a keyboard user.
  if (isSending) return;
  isSending = true;
  submit.textContent = 'Signing in…';
  await signIn();
  submit.textContent = 'Sign in';
  isSending = false;
});

// A lock belongs to one account, and the user may have another.
username.addEventListener('input', () => {
  if (!isLockShown()) return;
  hideLock();
  submit.disabled = false;
});

byId('reveal').addEventListener('click', () => {
  password.type = password.type === 'password' ? 'text' : 'password';
  byId('reveal').textContent = password.type === 'password' ? 'Show' : 'Hide';
});

byId('sign-out').addEventListener('click', () => showSignedIn(undefined));

if (widget?.always) askForCaptcha();
