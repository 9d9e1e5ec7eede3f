export type { CallerKey } from '../http/caller.js';
export type { AddressSource } from '../http/client-address.js';
export type { Limits } from '../http/limit-table.js';
export { byStatus, type Reply, type StatusOutcomes } from '../http/outcome.js';
export type { Guard } from './exchange.js';
export { type LockoutGuard, type LockoutGuardOptions, lockoutGuard } from './lockout-guard.js';
export { type RateLimitGuardOptions, rateLimitGuard } from './rate-limit-guard.js';
