// A Hono app on Lambda, with a rate limit on every route and a lockout on one.
import { Hono, type MiddlewareHandler } from 'hono';
import { handle, type LambdaEvent } from 'hono/aws-lambda';
import { createLockout, createRateLimiter, type LimiterOptions } from 'lambda-limiter';
import { byStatus, type Guard, lockoutGuard, rateLimitGuard } from 'lambda-limiter/fetch';

type Env = { Bindings: { event: LambdaEvent } };

const use =
  (guard: Guard): MiddlewareHandler<Env> =>
  async (c, next) => {
    c.res = await guard(c.req.raw, () => next().then(() => c.res), { event: c.env.event });
  };

export function honoHandler(
  options: Omit<LimiterOptions, 'name'>,
  passwordIsRight: (username: string, password: string) => Promise<boolean>,
): ReturnType<typeof handle> {
  const limit = rateLimitGuard(createRateLimiter({ ...options, name: 'api', limit: 100, window: '1m' }), {
    when: (request) => request.method !== 'OPTIONS',
  });
  const lock = lockoutGuard(createLockout({ ...options, name: 'login' }), {
    resource: async (request) => ((await request.json()) as { username?: string }).username,
    outcome: byStatus({ success: [200] }),
  });

  const app = new Hono<Env>().use(use(limit));
  app.post('/login', use(lock), async (c) => {
    const { username, password } = await c.req.json();
    return (await passwordIsRight(username, password)) ? c.json({ username }) : c.json({}, 401);
  });
  return handle(app);
}
