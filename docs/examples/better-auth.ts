// Better Auth with a password lockout, and with its own rate limits counted in the table.
// A guard around its HTTP handler would miss `auth.api.signInEmail`. Its hooks see both ways to sign in.
import { type BetterAuthOptions, type BetterAuthPlugin, betterAuth } from 'better-auth';
import { APIError, createAuthMiddleware, isAPIError } from 'better-auth/api';
import { type Attempt, createLockout, createRateLimiter, type LimiterOptions, type RateLimiter } from 'lambda-limiter';

// Your handler must overwrite this header with the event's source address, and pass it to `signInEmail` too.
const ADDRESS_HEADER = 'x-client-address';

export function authWithLimits(options: Omit<LimiterOptions, 'name'>, yours: BetterAuthOptions) {
  const lockout = createLockout({ ...options, name: 'login' });
  const attempts = new WeakMap<object, Attempt>();

  const before = createAuthMiddleware(async ({ path, body, headers, context }) => {
    const resource = path === '/sign-in/username' ? body?.username : body?.email;
    const attempt = await lockout.begin({ resource, ip: headers?.get(ADDRESS_HEADER) ?? undefined }).catch(() => {
      throw new APIError('BAD_REQUEST', { message: 'Invalid email or username' });
    });
    if (!attempt.allowed) {
      const wait = { 'Retry-After': String(attempt.retryAfterSeconds) };
      throw new APIError('TOO_MANY_REQUESTS', { message: 'Too many failed attempts' }, wait);
    }
    attempts.set(context, attempt);
  });
  const after = createAuthMiddleware(async ({ context }) => {
    // Better Auth asks for a verified email only after the password was right.
    const isUnverified = isAPIError(context.returned) && context.returned.body?.code === 'EMAIL_NOT_VERIFIED';
    await attempts.get(context)?.settle(context.newSession || isUnverified ? 'success' : 'failure');
  });
  // A plugin's hooks run beside your own.
  const matcher = ({ path }: { path?: string }) => path === '/sign-in/email' || path === '/sign-in/username';
  const plugin = {
    id: 'lockout',
    hooks: { before: [{ matcher, handler: before }], after: [{ matcher, handler: after }] },
  } satisfies BetterAuthPlugin;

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
    emailAndPassword: { enabled: true, ...yours.emailAndPassword },
    plugins: [plugin, ...(yours.plugins ?? [])], // first, since the two-factor plugin takes the new session away
    rateLimit: { enabled: true, ...yours.rateLimit, customStorage: { consume } },
    advanced: { ...yours.advanced, ipAddress: { ...yours.advanced?.ipAddress, ipAddressHeaders: [ADDRESS_HEADER] } },
  });
}
