export {
  type CaptchaOptions,
  type CaptchaVerifier,
  type RecaptchaOptions,
  recaptcha,
  turnstile,
} from './core/captcha.js';
export type { Duration } from './core/duration.js';
export { type ErrorCode, LimiterError } from './core/errors.js';
export type { LimiterEvent } from './core/events.js';
export {
  type Attempt,
  type AttemptRequest,
  type Challenge,
  createLockout,
  type Lockout,
  type LockoutOptions,
} from './core/lockout/lockout.js';
export type { CounterStatus, Inspection, Target, Unlocked } from './core/lockout/operate.js';
export type { Outcome, Settlement } from './core/lockout/reservation.js';
export type { RuleOptions } from './core/lockout/rules.js';
export type { LimiterOptions } from './core/options.js';
export { type LivePolicy, livePolicy } from './core/policy/live.js';
export type { RateDecision } from './core/rate/charge.js';
export {
  createRateLimiter,
  type RateKey,
  type RateLimiter,
  type RateLimiterOptions,
  type TakeOptions,
} from './core/rate/rate-limiter.js';
export type { Reason, Refusal } from './core/refusal.js';
export { normalizeResource } from './core/resource.js';
export type { Change, Item, ItemKey, Page, Store, WriteResult } from './core/store.js';
export { memoryStore } from './stores/memory.js';
