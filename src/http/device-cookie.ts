import { DEVICE_LIFETIME_MS } from '../identity/keyring.js';
import { withoutAccountOf, withSpareDevice } from '../lockout/devices.js';
import type { Lockout } from '../lockout/lockout.js';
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

/** Adds the grant's token to those that a browser holds. Returns undefined if that token no longer works. */
export async function redeem(
  lockout: Lockout,
  held: string | undefined,
  { resource, device }: Grant,
): Promise<{ readonly cookie: string; readonly wasTrusted: boolean } | undefined> {
  const [works, wasTrusted] = await Promise.all([
    lockout.isTrusted({ resource, device }),
    lockout.isTrusted({ resource, device: held }),
  ]);
  if (!works) return undefined;
  // A token that works is kept, because it may have more tries left than the link's.
  const tokens = wasTrusted && held ? held : withSpareDevice(withoutAccountOf(held, device), device);
  return { cookie: deviceCookie(lockout.name, tokens), wasTrusted };
}
