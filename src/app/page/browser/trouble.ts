// What any reply says about the network that this browser is on.
import type { Reply } from './api.js';
import { type Trouble, update } from './state.js';

/** Every route checks for a ban first, so any answer of the API's own shows whether there is one. */
export function noteBan({ isFromApi, status, reason, banned, retryAfterSeconds = 0 }: Reply): void {
  // The gateway and WAF also refuse for the rate, before the API has seen the request.
  const wasChecked = isFromApi && status < 500 && reason !== 'rate';
  if (banned) update({ banEndsAtMs: Date.now() + retryAfterSeconds * 1000, banToldAtMs: Date.now() });
  else if (wasChecked) update({ banEndsAtMs: undefined, banToldAtMs: undefined });
}

export function troubleIn({ status, reason, banned, retryAfterSeconds: seconds = 60 }: Reply): Trouble {
  if (status === 0) return { kind: 'offline' };
  if (reason === 'denied') return { kind: banned ? 'banned' : 'denied' };
  if (status === 429) return { kind: 'too-many-requests', seconds, endsAtMs: Date.now() + seconds * 1000 };
  return { kind: 'server-error' };
}
