export interface Reply {
  /** Zero if no reply came. */
  readonly status: number;
  /** False for a reply that a proxy made, whose status says nothing about the account. */
  readonly isFromApi: boolean;
  readonly reason?: string;
  readonly banned?: boolean;
  readonly siteWide?: boolean;
  readonly retryAfterSeconds?: number;
  readonly attemptsRemaining?: number;
  readonly token?: string;
  readonly expiresIn?: number;
  readonly username?: string;
  readonly wasTrusted?: boolean;
  readonly limit?: number;
  readonly windowSeconds?: number;
}

export async function call(route: string, init: RequestInit): Promise<Reply> {
  // The page may be at /prod or /prod/, and a relative URL would lose the stage in the first.
  const url = `${location.origin}${location.pathname.replace(/\/*$/, '/')}${route}`;
  const response = await fetch(url, { ...init, signal: AbortSignal.timeout(30_000) }).catch(() => undefined);
  if (!response) return { status: 0, isFromApi: false };
  const body = await response.json().catch(() => undefined);
  // Each of the API's errors repeats its status in its body.
  const isFromApi = response.ok ? body !== undefined : body?.status === response.status;
  return { ...body, status: response.status, isFromApi };
}

export function post(route: string, body: object): Promise<Reply> {
  return call(route, { method: 'POST', headers: { 'Content-Type': 'application/json' }, body: JSON.stringify(body) });
}
