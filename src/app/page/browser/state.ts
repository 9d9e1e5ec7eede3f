// All that the page knows. It changes only through `update`, and the page is drawn from it alone.

export interface Session {
  readonly bearer: string;
  readonly username: string;
  readonly endsAtMs: number;
}

/** The server's answer to a request for a link. It is the same for any name. */
export interface MailAllowance {
  readonly limit: number;
  readonly windowSeconds: number;
}

export interface Lock {
  readonly name: string;
  readonly endsAtMs: number;
  readonly seconds: number;
  /** When the server last said so. */
  readonly toldAtMs?: number;
  /** Sign-ins from new devices are paused for everyone, so the lock says nothing about this name. */
  readonly siteWide?: boolean;
  /** Present once a link has been asked for during this lock. */
  readonly asked?: MailAllowance;
}

/** A reply that says nothing about the user's own input. */
export type Trouble =
  | { readonly kind: 'offline' | 'server-error' | 'denied' | 'banned' }
  | { readonly kind: 'too-many-requests'; readonly seconds: number; readonly endsAtMs: number };

/** What came of an attempt to sign in as `name`. */
export interface Verdict {
  readonly kind:
    | 'wrong'
    | 'locked'
    | 'still-locked'
    | 'disabled'
    | 'busy'
    | 'invalid'
    | 'challenge'
    | 'challenge-failed';
  readonly name: string;
  readonly attemptsLeft?: number;
}

/** What came of opening a mailed link. */
export type LinkResult =
  | { readonly kind: 'link-checking' | 'link-broken' | 'link-dead' | 'link-unchecked' }
  | { readonly kind: 'link-trusted' | 'link-not-kept'; readonly account: string }
  | { readonly kind: 'link-paused'; readonly endsAtMs: number }
  | { readonly kind: 'link-delayed'; readonly trouble: Trouble };

export type Notice =
  Trouble | Verdict | LinkResult | { readonly kind: 'session-ended' | 'captcha-missing' | 'captcha-broken' };

/** What the browser's tabs have in common. It outlasts a reload. */
interface Shared {
  readonly session?: Session;
  readonly locks: readonly Lock[];
  readonly banEndsAtMs?: number;
  readonly banToldAtMs?: number;
  /** Counts the replies to sign-ins, so that other tabs know when their last one is out of date. */
  readonly attempts: number;
}

export interface State extends Shared {
  /** The name in the form. */
  readonly name: string;
  /** The last thing that happened in this tab. */
  readonly notice?: Notice;
  readonly openedAtMs: number;
  /** When the session was last known to hold. */
  readonly confirmedAtMs: number;
  readonly isSigningIn?: boolean;
  readonly isPasswordShown?: boolean;
  /** A request for a link that is under way, or that failed. */
  readonly asking?: { readonly name: string; readonly trouble?: Trouble };
}

const SHARED_KEY = 'sign-in';
const NAME_KEY = 'sign-in-name';

export let state: State = {
  ...readShared(),
  name: stored(() => sessionStorage.getItem(NAME_KEY)) ?? '',
  openedAtMs: Date.now(),
  confirmedAtMs: Date.now(),
};

let onChange = (): void => {};

export function watch(listener: () => void): void {
  onChange = listener;
  listener();
}

export function update(changes: Partial<State>): void {
  const before = JSON.stringify(sharedPartOf(state));
  state = changed(changes);
  const after = JSON.stringify(sharedPartOf(state));
  if (after !== before) stored(() => localStorage.setItem(SHARED_KEY, after));
  // A reload puts a locked name back into the form, so that its countdown goes on.
  stored(() => sessionStorage.setItem(NAME_KEY, lockOn(state, state.name) ? state.name : ''));
  onChange();
}

/** A session that begins or ends, in any tab, hides the password for whoever types next. */
function changed(changes: Partial<State>): State {
  const next = { ...state, ...changes };
  const isSameSession = next.session?.bearer === state.session?.bearer;
  return isSameSession ? next : { ...next, isPasswordShown: false, confirmedAtMs: Date.now() };
}

export function isSameName(a: string, b: string): boolean {
  const [first, second] = [a, b].map((name) => name.normalize('NFKC').trim().toLowerCase());
  return first === second;
}

/** The lock may have ended. */
export function lockOn({ locks }: State, name: string): Lock | undefined {
  return locks.find((lock) => isSameName(lock.name, name));
}

/** The locks that have not ended, with this name's replaced by `lock` or left out. */
export function locksWith(name: string, lock?: Lock): Lock[] {
  const others = state.locks.filter((other) => !isSameName(other.name, name) && other.endsAtMs > Date.now());
  return lock ? [...others, lock] : others;
}

function sharedPartOf({ session, locks, banEndsAtMs, banToldAtMs, attempts }: Shared): Shared {
  return { session, locks, banEndsAtMs, banToldAtMs, attempts };
}

function readShared(): Shared {
  return sharedPartOf({
    locks: [],
    attempts: 0,
    ...stored(() => JSON.parse(localStorage.getItem(SHARED_KEY) ?? '{}')),
  });
}

/** A browser that blocks storage throws. The page then forgets on a reload, and works all the same. */
function stored<T>(use: () => T): T | undefined {
  try {
    return use();
  } catch {
    return undefined;
  }
}

// Another tab has heard from the server, so what this one last heard is out of date.
addEventListener('storage', ({ key }) => {
  if (key !== SHARED_KEY && key !== null) return;
  const shared = readShared();
  const isOutdated = shared.attempts !== state.attempts || shared.session?.bearer !== state.session?.bearer;
  state = changed({ ...shared, notice: isOutdated ? undefined : state.notice });
  onChange();
});
