import { post, type Reply, trouble } from './api.js';
import { showCaptcha, takeAnswer } from './captcha.js';
import { byId, say, settings } from './dom.js';
import { isSameName, setLock } from './lock-banner.js';
import { openSession, showPassword, signOut } from './session.js';
import { offerUnlockLinks } from './unlock-link.js';

const username = byId<HTMLInputElement>('username');
const password = byId<HTMLInputElement>('password');
const submit = byId('submit');
let isSending = false;

/** `name` is the one that was sent. The form may hold another by now. */
function showFailure(reply: Reply, name: string, hadAnswer: boolean): void {
  const { status, reason, attemptsRemaining: left, retryAfterSeconds } = reply;
  const isInForm = isSameName(name, username.value);
  const forName = isInForm ? '' : ` for ${name.trim()}`;
  const asksForCaptcha = reason === 'challenge' && settings.widget !== undefined;
  const isLocked =
    status === 401 ? !!retryAfterSeconds : reason === 'locked' || (reason === 'challenge' && !asksForCaptcha);
  if (status === 401 && isInForm) password.value = '';
  if (status === 401 || isLocked) setLock(name, retryAfterSeconds);

  if (isLocked && isInForm) {
    byId('lock').focus();
  } else if (isLocked) {
    say(`Too many failed attempts${forName}. Try that name again later.`);
  } else if (status === 401) {
    say(
      `Wrong username or password${forName}.${left === undefined ? '' : ` ${left} attempt${left === 1 ? '' : 's'} left.`}`,
    );
    if (isInForm) password.setAttribute('aria-invalid', 'true');
    if (isInForm) password.focus();
  } else if (asksForCaptcha) {
    if (hadAnswer) say('The security check was not accepted. Complete it once more, then sign in again.');
    else say('Complete the security check, then sign in again.', 'plain');
    showCaptcha();
  } else if (reason === 'busy') {
    say(`Another sign-in${forName} is in progress. Try again in a moment.`, 'plain');
  } else if (status === 400) {
    say('The username or password is blank or too long. Check both and try again.');
  } else if (status === 403) {
    say(`The account${forName} is disabled. Contact support to have it enabled.`);
  } else {
    say(trouble(reply));
  }
}

async function signIn(): Promise<void> {
  say('');
  password.removeAttribute('aria-invalid');
  const [name, captcha] = [username.value, takeAnswer()];
  const reply = await post('login', { username: name, password: password.value, captcha });
  if (reply.status !== 200 || !reply.token) return showFailure(reply, name, captcha !== undefined);
  setLock(name);
  await openSession({ token: reply.token, username: name, endsAtMs: Date.now() + (reply.expiresIn ?? 900) * 1000 });
}

// The button is never disabled. That would take the focus from a keyboard user, and support may lift a lock early.
byId('form').addEventListener('submit', async (event) => {
  event.preventDefault();
  if (isSending) return;
  isSending = true;
  submit.textContent = 'Signing in…';
  await signIn();
  submit.textContent = 'Sign in';
  isSending = false;
});

byId('reveal').addEventListener('click', () => showPassword(password.type === 'password'));
byId('sign-out').addEventListener('click', () => signOut());

if (settings.hasMail) offerUnlockLinks();
else byId('link').remove();
if (settings.widget?.always) showCaptcha();
