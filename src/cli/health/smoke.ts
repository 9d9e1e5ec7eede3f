import { randomUUID } from 'node:crypto';
import { isRecord } from '../../base/validate.js';

/** Stays under the address rule, which would otherwise lock out whoever runs the check. */
const MAX_GUESSES = 25;

/** Locks a made-up account at a running login API, and throws at the first reply that is not as it should be. */
export async function smokeTest(baseUrl: string, log: (line: string) => void): Promise<void> {
  const body = JSON.stringify({ username: `smoke-${randomUUID()}@example.invalid`, password: randomUUID() });

  async function guess(expected: number): Promise<{ reply: Record<string, unknown>; retryAfter: number }> {
    const response = await fetch(`${baseUrl.replace(/\/+$/, '')}/login`, {
      method: 'POST',
      headers: { 'Content-Type': 'application/json' },
      body,
      redirect: 'error',
      signal: AbortSignal.timeout(30_000),
    });
    const json: unknown = await response.json().catch(() => undefined);
    const reply = isRecord(json) ? json : {};
    if (response.status !== expected) {
      throw new Error(`expected ${expected} and got ${response.status} ${JSON.stringify(reply.detail ?? '')}`);
    }
    return { reply, retryAfter: Number(response.headers.get('Retry-After')) };
  }

  let left: number | undefined;
  while (left !== 0) {
    const remaining = Number((await guess(401)).reply.attemptsRemaining);
    if (!(remaining < MAX_GUESSES)) throw new Error(`no rule is enforced that locks within ${MAX_GUESSES} failures`);
    if (left !== undefined && remaining !== left - 1) {
      throw new Error(`attempts left went from ${left} to ${remaining}, so the instances do not share one count`);
    }
    left = remaining;
    log(`401, attempts left: ${left}`);
  }
  const { reply, retryAfter } = await guess(429);
  if (reply.reason !== 'locked' || !(retryAfter >= 1) || reply.retryAfterSeconds !== retryAfter) {
    throw new Error(`the 429 is not a lock with its Retry-After: ${JSON.stringify(reply)}`);
  }
  log(`429, Retry-After: ${retryAfter}`);
}
