export type { CallerKey } from '../http/caller.js';
export type { AddressSource } from '../http/client-address.js';
export type { Limits } from '../http/limit-table.js';
export { byStatus, type Reply, type StatusOutcomes } from '../http/outcome.js';
export {
  type LockoutGuard,
  type LockoutGuardOptions,
  lockoutGuard,
  type RateLimitGuardOptions,
  rateLimitGuard,
} from './guards.js';
export type { Guard } from './wrapper.js';
