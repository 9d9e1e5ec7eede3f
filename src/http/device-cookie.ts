import { DEVICE_LIFETIME_MS } from '../identity/keyring.js';
import { internalsOf } from '../limiter/internals.js';
import { withoutAccountOf, withSpareDevice } from '../lockout/devices.js';
import type { Lockout, LockoutInternals } from '../lockout/lockout.js';
import type { HeaderLines } from './request.js';

// __Host- keeps a sibling subdomain from planting or overwriting it.
function prefixFor(lockoutName: string): string {
  return `__Host-${lockoutName.replace(/[^\w-]/g, '_')}-device=`;
}

/** The device tokens that the request's cookie holds. */
export function devicesIn(lockoutName: string, headers: HeaderLines): string | undefined {
  const prefix = prefixFor(lockoutName);
  return (headers.get('cookie') ?? [])
    .flatMap((line) => line.split(';'))
    .map((pair) => pair.trim())
    .find((pair) => pair.startsWith(prefix))
    ?.slice(prefix.length);
}

/** The Set-Cookie value that holds these tokens. */
export function deviceCookie(lockoutName: string, tokens: string): string {
  const attributes = `Max-Age=${DEVICE_LIFETIME_MS / 1000}; Path=/; Secure; HttpOnly; SameSite=Strict`;
  return `${prefixFor(lockoutName)}${tokens}; ${attributes}`;
}

/** A token from `lockout.trust()`, and the account that it was made for. */
export interface Grant {
  readonly resource: string;
  readonly device: string;
}

export interface Redeemed {
  /** Absent if the grant's token does not work now. */
  readonly cookie?: string;
  /** Present if that token is only locked for a time. */
  readonly retryAfterSeconds?: number;
  /** The browser held a token that works. */
  readonly wasTrusted: boolean;
}

/** Adds the grant's token to those that a browser holds, unless one of those has as many tries left. */
export async function redeem(
  lockout: Lockout,
  held: string | undefined,
  { resource, device }: Grant,
): Promise<Redeemed> {
  const { tokenState } = internalsOf<LockoutInternals>(lockout);
  const [offered, own] = await Promise.all([tokenState({ resource, device }), tokenState({ resource, device: held })]);
  const wasTrusted = own.triesLeft > 0;
  if (offered.triesLeft === 0) return { wasTrusted, retryAfterSeconds: offered.retryAfterSeconds };
  const tokens =
    held && own.triesLeft >= offered.triesLeft ? held : withSpareDevice(withoutAccountOf(held, device), device);
  return { wasTrusted, cookie: deviceCookie(lockout.name, tokens) };
}
