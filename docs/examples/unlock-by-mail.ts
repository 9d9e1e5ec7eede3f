// Stops a botnet by locking the account, and mails its owner a way back in.
import { createLockout, type LimiterOptions, normalizeResource } from 'lambda-limiter';
import { byStatus, lockoutGuard } from 'lambda-limiter/fetch';

interface App {
  signIn(request: Request): Promise<Response>;
  /** Keeps `grant` for an hour under a random code, and mails the owner, if there is one, a link with that code. */
  mailLink(username: string, grant: string): Promise<void>;
  /** The grant that is kept under this code. */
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
  // A token is good only for the spelling that it was made for, so every spelling becomes the normal one.
  const usernameIn = async (request: Request): Promise<string> =>
    normalizeResource(((await request.json()) as { username?: string }).username);
  const guard = lockoutGuard(lockout, {
    resource: usernameIn,
    outcome: byStatus({ success: [200] }),
    async onLocked({ rule }, request) {
      if (rule !== 'account') return;
      const resource = await usernameIn(request);
      // The token is made now, and not when the link is opened, so that opening it again brings no new guesses.
      await app.mailLink(resource, JSON.stringify({ resource, device: await lockout.trust({ resource }) }));
    },
  });

  return {
    login: (request: Request, ip: string) => guard(request, () => app.signIn(request), { ip }),
    async openLink(request: Request, code: string) {
      const grant = await app.deviceFor(code);
      // There is no cookie for a link that is revoked, locked or used up.
      const cookie = grant && (await guard.redeem(request, JSON.parse(grant)));
      if (!cookie) return new Response('This link no longer works.', { status: 400 });
      return new Response(null, { status: 204, headers: { 'Set-Cookie': cookie } });
    },
    afterPasswordReset: (resource: string) => lockout.unlock({ resource }, { revokeDevices: true }),
  };
}
