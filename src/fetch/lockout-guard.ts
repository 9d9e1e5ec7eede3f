import { deviceCookie, devicesIn, type Grant, redeem } from '../http/device-cookie.js';
import { at } from '../http/event.js';
import { type LockoutCheckOptions, lockoutCheck, type Pass, settleEarly, toStatus } from '../http/lockout-check.js';
import { withDevice } from '../lockout/devices.js';
import type { Lockout } from '../lockout/lockout.js';
import type { Outcome, Settlement } from '../lockout/settlement.js';
import { type Guard, responseTo, toIncoming, wasStopped } from './exchange.js';

export interface LockoutGuardOptions extends LockoutCheckOptions<Request, Response> {}

export interface LockoutGuard extends Guard {
  /** Settles early, from inside the handler, for a reply that says how many attempts remain. */
  settle(request: Request, outcome: Outcome): Promise<Settlement>;
  /** The Set-Cookie value for a token from `lockout.trust()`. It keeps the other tokens in the request's cookie. */
  deviceCookie(request: Request, device: string): string;
  redeem(request: Request, grant: Grant): Promise<string | undefined>;
}

/**
 * Refuses a locked client before the handler runs, and counts the handler's failures.
 *
 * @example
 * const guard = lockoutGuard(lockout, {
 *   resource: async (request) => (await request.json()).username,
 *   outcome: byStatus({ success: [200] }),
 * });
 * const response = await guard(request, () => signIn(request), { event });
 */
export function lockoutGuard(lockout: Lockout, options: LockoutGuardOptions): LockoutGuard {
  const admit = lockoutCheck(lockout, options);
  const passed = new WeakMap<Request, Pass>();

  const guard: Guard = async (request, handler, origin) => {
    const pass = await admit(toIncoming(request, origin));
    if ('problem' in pass) return responseTo(request, pass);
    passed.set(request, pass);
    let response: Response;
    try {
      response = await handler();
    } catch (error) {
      await pass.finish({ statusCode: toStatus(at(error, 'statusCode') ?? at(error, 'status')), error });
      throw error;
    }
    // If a guard further in stopped the request, the handler never saw the secret.
    if (wasStopped(request, response)) await pass.settle('ignored');
    const cookie = await pass.finish({
      statusCode: response.status,
      // A copy, so that `outcome` can read the body without taking it from the client.
      get response() {
        return response.clone();
      },
    });
    if (!cookie) return response;
    const copy = new Response(response.body, response);
    copy.headers.append('Set-Cookie', cookie);
    return copy;
  };

  return Object.assign(guard, {
    settle: (request: Request, outcome: Outcome) => settleEarly(passed.get(request), outcome),
    deviceCookie: ({ headers }: Request, device: string) =>
      deviceCookie(lockout.name, withDevice(devicesIn(lockout.name, { headers: Object.fromEntries(headers) }), device)),
    redeem: async ({ headers }: Request, grant: Grant) =>
      (await redeem(lockout, devicesIn(lockout.name, { headers: Object.fromEntries(headers) }), grant))?.cookie,
  });
}
