import { call } from './api.js';
import { state, update } from './state.js';
import { noteBan, troubleIn } from './trouble.js';

export function signOut(): void {
  update({ session: undefined, notice: undefined });
}

export function endSessionIfOver(): void {
  if (state.session && state.session.endsAtMs <= Date.now()) endSession();
}

/** Asks the server whether the session still holds. */
export async function checkSession(): Promise<void> {
  endSessionIfOver();
  const { session, notice } = state;
  if (!session) return;
  const reply = await call('me', { headers: { Authorization: `Bearer ${session.bearer}` } });
  // The user may have signed out in the meantime.
  if (state.session?.bearer !== session.bearer) return;
  noteBan(reply);
  if (reply.isFromApi && reply.status === 401) return endSession();
  // A blocked network is never told whether its session holds.
  if (reply.username || reply.reason === 'denied') update({ confirmedAtMs: reply.username ? Date.now() : 0 });
  // What a link came to matters more than this check.
  const isAboutLink = [notice, state.notice].some((one) => one?.kind.startsWith('link-'));
  if (!isAboutLink) update({ notice: reply.username ? undefined : troubleIn(reply) });
}

function endSession(): void {
  const isAboutLink = state.notice?.kind === 'link-checking';
  update({ session: undefined, notice: isAboutLink ? state.notice : { kind: 'session-ended' } });
}
