import { DEVICE_LIFETIME_MS } from '../lockout/devices.js';
import { at, headerValues } from './event.js';

export interface DeviceCookie {
  read(event: unknown): string | undefined;
  serialize(token: string): string;
}

export function deviceCookie(lockoutName: string): DeviceCookie {
  // __Host- keeps a sibling subdomain from planting or overwriting it.
  const prefix = `__Host-${lockoutName.replace(/[^\w-]/g, '_')}-device=`;
  return {
    read: (event) =>
      [at(event, 'cookies'), headerValues(event, 'cookie')]
        .flat()
        .flatMap((line) => (typeof line === 'string' ? line.split(';') : []))
        .map((pair) => pair.trim())
        .find((pair) => pair.startsWith(prefix))
        ?.slice(prefix.length),
    serialize: (token) =>
      `${prefix}${token}; Max-Age=${DEVICE_LIFETIME_MS / 1000}; Path=/; Secure; HttpOnly; SameSite=Strict`,
  };
}
