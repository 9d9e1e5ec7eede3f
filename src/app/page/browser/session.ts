import { call } from './api.js';
import { byId, say } from './dom.js';
import { memory, remember, type Session } from './memory.js';

const password = byId<HTMLInputElement>('password');

export function showPassword(isShown: boolean): void {
  password.type = isShown ? 'text' : 'password';
  byId('reveal').textContent = isShown ? 'Hide' : 'Show';
}

function show(session: Session | undefined): void {
  remember({ session });
  byId('who').textContent = session?.username ?? '';
  byId('signed-out').hidden = !!session;
  byId('signed-in').hidden = !session;
  document.title = session ? 'Signed in' : 'Sign in';
  password.value = '';
  showPassword(false);
  say('', 'plain', 'session-message');
  byId(session ? 'welcome' : 'username').focus();
}

export function signOut(message: string = ''): void {
  show(undefined);
  say(message, 'plain');
}

function expire(): void {
  signOut('Your session has ended. Sign in again.');
}

/** Shows the session, after asking the server whose it is and whether it still holds. */
export async function openSession(session: Session): Promise<void> {
  if (session.endsAtMs <= Date.now()) return expire();
  remember({ session });
  const { status, username } = await call('me', { headers: { Authorization: `Bearer ${session.token}` } });
  // The user may have signed out in the meantime.
  if (memory.session !== session) return;
  if (status === 401) return expire();
  show({ ...session, username: username ?? session.username });
  if (status !== 200)
    say('We could not load your account details. Reload the page to try again.', 'error', 'session-message');
}

setInterval(() => memory.session && memory.session.endsAtMs <= Date.now() && expire(), 1000);

if (memory.session) {
  show(memory.session);
  openSession(memory.session);
}
