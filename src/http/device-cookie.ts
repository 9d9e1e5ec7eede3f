import { DEVICE_LIFETIME_MS, withDevice } from '../lockout/devices.js';
import { at, headerValues } from './event.js';

// __Host- keeps a sibling subdomain from planting or overwriting it.
function prefixFor(lockoutName: string): string {
  return `__Host-${lockoutName.replace(/[^\w-]/g, '_')}-device=`;
}

/** The device tokens that the request's cookie holds. */
export function devicesIn(lockoutName: string, event: unknown): string | undefined {
  const prefix = prefixFor(lockoutName);
  return [at(event, 'cookies'), headerValues(event, 'cookie')]
    .flat()
    .flatMap((line) => (typeof line === 'string' ? line.split(';') : []))
    .map((pair) => pair.trim())
    .find((pair) => pair.startsWith(prefix))
    ?.slice(prefix.length);
}

/** The Set-Cookie value that adds `device` to the tokens that the request came with. */
export function deviceCookie(lockoutName: string, device: string, event: unknown): string {
  const value = withDevice(devicesIn(lockoutName, event), device);
  return `${prefixFor(lockoutName)}${value}; Max-Age=${DEVICE_LIFETIME_MS / 1000}; Path=/; Secure; HttpOnly; SameSite=Strict`;
}
