// Stops a botnet by locking the account, and mails its owner a way back in.
import { createLockout, type LimiterOptions } from 'lambda-limiter';
import { byStatus, lockoutGuard } from 'lambda-limiter/fetch';

interface App {
  signIn(request: Request): Promise<Response>;
  /** Keeps `device` for an hour under a random code, and mails the owner, if there is one, a link with that code. */
  mailLink(username: string, device: string): Promise<void>;
  deviceFor(code: string): Promise<string | undefined>;
}

export function accountRoutes(options: Omit<LimiterOptions, 'name'>, app: App) {
  const account = { by: 'resource', maxFailures: 100, window: '1h', lockFor: '1h', mode: 'enforce' } as const;
  const lockout = createLockout({
    ...options,
    name: 'login',
    trustDevices: true,
    rules: { pair: { by: 'resource+ip' }, account },
  });
  const usernameIn = async (request: Request): Promise<string> =>
    ((await request.json()) as { username: string }).username;
  const guard = lockoutGuard(lockout, {
    resource: usernameIn,
    outcome: byStatus({ success: [200] }),
    async onLocked({ rule }, request) {
      const resource = await usernameIn(request);
      // The token is made now, and not when the link is opened, so that opening it again brings no new guesses.
      if (rule === 'account') await app.mailLink(resource, await lockout.trust({ resource }));
    },
  });

  return {
    login: (request: Request, ip: string) => guard(request, () => app.signIn(request), { ip }),
    async openLink(request: Request, code: string) {
      const device = await app.deviceFor(code);
      if (!device) return new Response(null, { status: 400 });
      return new Response(null, { status: 204, headers: { 'Set-Cookie': guard.deviceCookie(request, device) } });
    },
    afterPasswordReset: (resource: string) => lockout.unlock({ resource }, { revokeDevices: true }),
  };
}
