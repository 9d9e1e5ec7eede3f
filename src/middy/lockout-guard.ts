import { deviceCookie, devicesIn, type Grant, redeem } from '../http/device-cookie.js';
import { at } from '../http/event.js';
import { type LockoutCheckOptions, lockoutCheck, type Pass, settleEarly, toStatus } from '../http/lockout-check.js';
import { withDevice } from '../lockout/devices.js';
import type { Lockout } from '../lockout/lockout.js';
import type { Outcome, Settlement } from '../lockout/settlement.js';
import { answerer, Rejection, toIncoming } from './rejection.js';
import { httpResponseOf, isBareResult, withCookie } from './response.js';
import type { GuardedEvent, Middleware, MiddyRequest, ParsedHttpEvent } from './types.js';

export interface LockoutGuardOptions<Event> extends LockoutCheckOptions<Event, unknown> {}

export interface LockoutGuard<Event> extends Middleware<Event> {
  /** Settles early, from inside the handler, for a reply that says how many attempts remain. */
  settle(event: Event, outcome: Outcome): Promise<Settlement>;
  /** The Set-Cookie value for a token from `lockout.trust()`. It keeps the other tokens in the event's cookie. */
  deviceCookie(event: unknown, device: string): string;
  redeem(event: unknown, grant: Grant): Promise<string | undefined>;
}

/**
 * Refuses a locked client before the handler runs, and counts the handler's failures. Register it last: a later
 * middleware that returns early would leave the attempt counted.
 *
 * @example
 * middy(signIn)
 *   .use(httpJsonBodyParser())
 *   .use(lockoutGuard(lockout, { resource: (event) => event.body.username, outcome: byStatus({ success: [200] }) }));
 */
export function lockoutGuard<Event = ParsedHttpEvent>(
  lockout: Lockout,
  options: LockoutGuardOptions<Event>,
): LockoutGuard<GuardedEvent<Event>> {
  const admit = lockoutCheck(lockout, options);
  const { answer, observe } = answerer();
  // Not request.internal, which middy 6 can share between invocations. Hooks know the request, handlers the event.
  const passed = new WeakMap<object, { readonly pass: Pass; readonly event: Event }>();

  async function before(request: MiddyRequest<Event>): Promise<void> {
    const { event } = request;
    const pass = await admit(toIncoming(request));
    if ('problem' in pass) throw new Rejection(pass);
    passed.set(request, { pass, event }).set(Object(event), { pass, event });
  }

  async function after(request: MiddyRequest<Event>): Promise<void> {
    const { response } = request;
    const { pass, event } = passed.get(request) ?? {};
    observe(response);
    const statusCode = isBareResult(event, response) ? 200 : toStatus(at(response, 'statusCode'));
    const cookie = await pass?.finish({ statusCode, response });
    const http = cookie && httpResponseOf(event, response);
    if (http) request.response = withCookie(event, http, cookie);
  }

  async function onError(request: MiddyRequest<Event>): Promise<void> {
    const { error } = request;
    const { pass, event = request.event } = passed.get(request) ?? {};
    // If another guard stopped the request, the handler never saw the secret.
    if (answer(request, event)) await pass?.settle('ignored');
    else await pass?.finish({ statusCode: toStatus(at(error, 'statusCode')), error });
  }

  const guard: LockoutGuard<Event> = {
    before,
    after,
    onError,
    settle: (event, outcome) => settleEarly(passed.get(Object(event))?.pass, outcome),
    deviceCookie: (event, device) => deviceCookie(lockout.name, withDevice(devicesIn(lockout.name, event), device)),
    redeem: async (event, grant) => (await redeem(lockout, devicesIn(lockout.name, event), grant))?.cookie,
  };
  return guard as LockoutGuard<unknown>;
}
