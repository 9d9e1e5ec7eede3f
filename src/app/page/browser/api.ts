export interface Reply {
  /** Zero if no reply came. */
  readonly status: number;
  readonly token?: string;
  readonly expiresIn?: number;
  readonly username?: string;
  readonly reason?: string;
  readonly attemptsRemaining?: number;
  readonly retryAfterSeconds?: number;
}

export async function call(route: string, init: RequestInit): Promise<Reply> {
  // The page may be at /prod or /prod/, and a relative URL would lose the stage in the first.
  const url = `${location.origin}${location.pathname.replace(/\/*$/, '/')}${route}`;
  const response = await fetch(url, { ...init, signal: AbortSignal.timeout(30_000) }).catch(() => undefined);
  const body = await response?.json().catch(() => undefined);
  return { ...body, status: response?.status ?? 0 };
}

export function post(route: string, body: object): Promise<Reply> {
  return call(route, { method: 'POST', headers: { 'Content-Type': 'application/json' }, body: JSON.stringify(body) });
}

/** For a reply that says nothing about the user's own input. */
export function trouble({ status, reason, retryAfterSeconds = 60 }: Reply): string {
  if (status === 0) return 'We could not reach the server. Check your connection and try again.';
  if (reason === 'denied') return 'Your network is blocked. Try another network, or contact support.';
  if (status !== 429) return 'Something went wrong on our side. Try again in a moment.';
  const minutes = Math.ceil(retryAfterSeconds / 60);
  return `Too many requests came from your network. Try again in ${minutes === 1 ? 'a minute' : `${minutes} minutes`}.`;
}
