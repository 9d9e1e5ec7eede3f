// A Hono app on Lambda, with a rate limit on every route and a lockout on one.
import { Hono } from 'hono';
import { handle } from 'hono/aws-lambda';
import { createLockout, createRateLimiter, type LimiterOptions } from 'lambda-limiter';
import { byStatus, lockoutGuard, rateLimitGuard } from 'lambda-limiter/hono';

export function honoHandler(
  options: Omit<LimiterOptions, 'name'>,
  passwordIsRight: (username: string, password: string) => Promise<boolean>,
): ReturnType<typeof handle> {
  const limit = rateLimitGuard(createRateLimiter({ ...options, name: 'api', limit: 100, window: '1m' }), {
    when: (c) => c.req.method !== 'OPTIONS',
  });
  const lock = lockoutGuard(createLockout({ ...options, name: 'login' }), {
    resource: async (c) => (await c.req.json()).username,
    outcome: byStatus({ success: [200], ignored: [429] }),
  });

  const app = new Hono().use(limit);
  app.post('/login', lock, async (c) => {
    const { username, password } = await c.req.json();
    return (await passwordIsRight(username, password)) ? c.json({ username }) : c.json({}, 401);
  });
  return handle(app);
}
