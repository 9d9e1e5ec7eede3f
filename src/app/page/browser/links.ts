import { post, type Reply } from './api.js';
import { fields } from './dom.js';
import { type LinkResult, lockOn, locksWith, state, update } from './state.js';
import { noteBan, troubleIn } from './trouble.js';

export async function askForLink(): Promise<void> {
  if (state.asking && !state.asking.trouble) return;
  const { name } = state;
  update({ asking: { name } });
  const reply = await post('unlock-link', { username: name });
  noteBan(reply);
  const { limit, windowSeconds } = reply;
  if (!limit || !windowSeconds) return update({ asking: { name, trouble: troubleIn(reply) } });
  // The answer belongs to this lock, and goes with it.
  const lock = lockOn(state, name);
  update({ asking: undefined, locks: locksWith(name, lock && { ...lock, asked: { limit, windowSeconds } }) });
}

/** Opens the link in the page's address, if there is one. */
export async function openLink(): Promise<void> {
  if (!location.hash.startsWith('#unlock')) return;
  update({ notice: { kind: 'link-checking' } });
  const notice = await redeem(location.hash.replace(/^#unlock=?/, ''));
  // A link that may yet work stays in the address, so that a reload tries it again.
  const mayYetWork = ['link-delayed', 'link-paused', 'link-not-kept'].includes(notice.kind);
  if (!mayYetWork) history.replaceState(null, '', location.pathname + location.search);
  if (notice.kind !== 'link-trusted') return update({ notice });
  update({ notice, name: notice.account, locks: locksWith(notice.account), asking: undefined });
  fields.password.focus();
}

async function redeem(token: string): Promise<LinkResult> {
  if (token === '') return { kind: 'link-broken' };
  let reply = await post('unlock', { token });
  // Only a second request shows whether the browser has kept the cookie from the first.
  if (reply.username && !reply.wasTrusted) reply = await post('unlock', { token });
  noteBan(reply);
  return resultOf(reply);
}

function resultOf(reply: Reply): LinkResult {
  const { isFromApi, status, reason, username: account, wasTrusted, retryAfterSeconds = 0 } = reply;
  if (account) return { kind: wasTrusted ? 'link-trusted' : 'link-not-kept', account };
  if (reason === 'locked') return { kind: 'link-paused', endsAtMs: Date.now() + retryAfterSeconds * 1000 };
  if (isFromApi && status === 200) return { kind: 'link-unchecked' };
  if (isFromApi && (status === 400 || status === 404)) return { kind: reason === 'void' ? 'link-dead' : 'link-broken' };
  return { kind: 'link-delayed', trouble: troubleIn(reply) };
}
