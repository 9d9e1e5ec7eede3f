export type { CallerKey } from './caller.js';
export type { AddressSource } from './client-address.js';
export type { Limits } from './limit-table.js';
export { type LockoutGuard, type LockoutGuardOptions, lockoutGuard } from './lockout-guard.js';
export { byStatus, type Reply, type StatusOutcomes } from './outcome.js';
export { type RateLimitGuardOptions, rateLimitGuard } from './rate-limit-guard.js';
