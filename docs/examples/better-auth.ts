// Better Auth with a password lockout, and with its own rate limits counted in the table.
// A guard around its HTTP handler would miss `auth.api.signInEmail`. Its hooks see both ways to sign in.
import { type BetterAuthOptions, betterAuth } from 'better-auth';
import { APIError, createAuthMiddleware } from 'better-auth/api';
import { type Attempt, createLockout, createRateLimiter, type LimiterOptions, type RateLimiter } from 'lambda-limiter';

// Your handler must overwrite this header with the event's source address, and pass it to `signInEmail` too.
const ADDRESS_HEADER = 'x-client-address';

export function authWithLimits(options: Omit<LimiterOptions, 'name'>, yours: BetterAuthOptions) {
  const lockout = createLockout({ ...options, name: 'login' });
  const attempts = new WeakMap<object, Attempt>();

  const before = createAuthMiddleware(async ({ path, body, headers, context }) => {
    if (path !== '/sign-in/email') return;
    const request = { resource: body?.email, ip: headers?.get(ADDRESS_HEADER) ?? undefined };
    const attempt = await lockout.begin(request).catch(() => {
      throw new APIError('BAD_REQUEST', { message: 'Invalid email' });
    });
    if (!attempt.allowed) {
      const wait = { 'Retry-After': String(attempt.retryAfterSeconds) };
      throw new APIError('TOO_MANY_REQUESTS', { message: 'Too many failed attempts' }, wait);
    }
    attempts.set(context, attempt);
  });
  const after = createAuthMiddleware(async ({ context }) => {
    await attempts.get(context)?.settle(context.returned instanceof Error ? 'failure' : 'success');
  });

  // Better Auth names a window and a maximum for each path.
  const limiters = new Map<number, RateLimiter>();
  async function consume(key: string, { window, max }: { window: number; max: number }) {
    const limiter =
      limiters.get(window) ?? createRateLimiter({ ...options, name: 'auth', limit: max, window: `${window}s` });
    limiters.set(window, limiter);
    const decision = await limiter.take(key, { limit: max });
    return { allowed: decision.allowed, retryAfter: decision.allowed ? null : decision.retryAfterSeconds };
  }

  return betterAuth({
    ...yours,
    emailAndPassword: { enabled: true },
    hooks: { before, after },
    rateLimit: { enabled: true, customStorage: { consume } },
    advanced: { ipAddress: { ipAddressHeaders: [ADDRESS_HEADER] } },
  });
}
