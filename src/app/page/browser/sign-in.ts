import { post, type Reply } from './api.js';
import { showCaptcha, takeAnswer } from './captcha.js';
import { fields, settings } from './dom.js';
import { isSameName, type Lock, lockOn, locksWith, type State, state, update, type Verdict } from './state.js';
import { noteBan, troubleIn } from './trouble.js';

/** Waits are whole seconds, so two replies about one lock give slightly different ends. */
const SAME_LOCK_MS = 3000;

export async function signIn(): Promise<void> {
  if (state.isSigningIn) return;
  const { name } = state;
  const password = fields.password.value;
  const captcha = takeAnswer();
  update({ isSigningIn: true, notice: undefined });
  const reply = await post('login', { username: name, password, captcha });
  noteBan(reply);
  update({ isSigningIn: false, attempts: state.attempts + 1, ...changesAfter(reply, name, captcha !== undefined) });

  const kind = state.notice?.kind;
  if (kind === 'challenge' || kind === 'challenge-failed') showCaptcha();
  // The user may have begun to type something else meanwhile.
  if (!isSameName(name, state.name) || fields.password.value !== password) return;
  if (reply.status === 401) fields.password.value = '';
  if (kind === 'wrong') fields.password.focus();
  if (kind === 'locked') fields.lock.focus();
}

function changesAfter(reply: Reply, name: string, hadAnswer: boolean): Partial<State> {
  const { token, expiresIn = 0, username = name, retryAfterSeconds = 0, attemptsRemaining, siteWide } = reply;
  if (reply.status === 200 && token) {
    return { session: { bearer: token, username, endsAtMs: Date.now() + expiresIn * 1000 }, locks: locksWith(name) };
  }
  const kind = verdictIn(reply, hadAnswer);
  if (!kind) return { notice: troubleIn(reply) };
  // Neither of these shows whether the name is locked.
  if (kind === 'busy' || kind === 'invalid') return { notice: { kind, name } };
  if (kind !== 'locked') return { notice: { kind, name, attemptsLeft: attemptsRemaining }, locks: locksWith(name) };

  const toldAtMs = Date.now();
  const lock: Lock = {
    name,
    toldAtMs,
    endsAtMs: toldAtMs + retryAfterSeconds * 1000,
    seconds: retryAfterSeconds,
    siteWide,
  };
  const known = lockOn(state, name);
  const isKnown = known && reply.status === 429 && Math.abs(known.endsAtMs - lock.endsAtMs) < SAME_LOCK_MS;
  return isKnown
    ? { notice: { kind: 'still-locked', name }, locks: locksWith(name, { ...known, toldAtMs }) }
    : { notice: { kind, name }, locks: locksWith(name, lock) };
}

function verdictIn(reply: Reply, hadAnswer: boolean): Verdict['kind'] | undefined {
  const { status, reason, isFromApi, retryAfterSeconds } = reply;
  // With no widget to solve, a challenge lasts as long as a lock would.
  if (reason === 'challenge' && settings.widget) return hadAnswer ? 'challenge-failed' : 'challenge';
  if (reason === 'challenge' || reason === 'locked') return 'locked';
  if (reason === 'busy' || reason === 'disabled') return reason;
  if (isFromApi && status === 401) return retryAfterSeconds ? 'locked' : 'wrong';
  return isFromApi && status === 400 ? 'invalid' : undefined;
}
