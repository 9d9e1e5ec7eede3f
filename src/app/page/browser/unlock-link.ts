import { post, trouble } from './api.js';
import { byId, say } from './dom.js';
import { showLock } from './lock-banner.js';
import { memory, remember } from './memory.js';
import { signOut } from './session.js';

const button = byId('send-link');
const username = byId<HTMLInputElement>('username');
const tell = (text: string): void => say(text, 'plain', 'link-message');
let isSending = false;

async function askForLink(): Promise<void> {
  if (isSending) return;
  isSending = true;
  const name = username.value;
  tell('Sending…');
  const reply = await post('unlock-link', { username: name });
  const sent = `If ${name.trim()} has an email address, a link is on its way. Open it in this browser within an hour.`;
  tell(reply.status === 202 ? sent : trouble(reply));
  isSending = false;
}

async function openLink(): Promise<void> {
  const token = /^#unlock=(.+)/.exec(location.hash)?.[1];
  if (!token) return;
  if (memory.session) signOut();
  say('Checking your link…', 'plain');
  const reply = await post('unlock', { token });
  // After any other reply the token stays in the address, so that a reload tries it again.
  if (reply.status !== 204 && reply.status !== 400) return say(`${trouble(reply)} Reload this page to use your link.`);
  history.replaceState(null, '', location.pathname + location.search);
  if (reply.status === 400)
    return say('This link has expired or is incomplete. Try to sign in, and ask for a new one.');
  remember({ locks: [] });
  showLock();
  say('This browser is now trusted. Sign in with your password.', 'plain');
  byId(username.value ? 'password' : 'username').focus();
}

export function offerUnlockLinks(): void {
  byId('link').hidden = false;
  button.addEventListener('click', askForLink);
  username.addEventListener('input', () => isSending || tell(''));
  addEventListener('hashchange', openLink);
  openLink();
}
