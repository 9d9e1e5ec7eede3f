export {
  type CaptchaOptions,
  type CaptchaVerifier,
  type RecaptchaOptions,
  recaptcha,
  turnstile,
} from './adapters/captcha.js';
export type { Duration } from './base/duration.js';
export { type ErrorCode, LimiterError } from './base/errors.js';
export type { LimiterEvent } from './base/events.js';
export type { Reason, Refusal } from './base/refusal.js';
export { normalizeResource } from './identity/resource.js';
export { type RotateOptions, rotateSecret } from './identity/rotation.js';
export type { LimiterOptions } from './limiter/options.js';
export type { Attempt, Outcome } from './lockout/attempt.js';
export type { Challenge } from './lockout/challenge.js';
export type { CounterStatus } from './lockout/counter-status.js';
export {
  type AttemptRequest,
  createLockout,
  type Lockout,
  type LockoutOptions,
} from './lockout/lockout.js';
export type { Inspection, Unlocked } from './lockout/operate.js';
export { recommendedRules } from './lockout/recommended.js';
export type { RuleOptions } from './lockout/rules.js';
export type { Target } from './lockout/search.js';
export type { Settlement } from './lockout/settle.js';
export { type LivePolicy, livePolicy } from './policy/live.js';
export type { RateKey } from './rate/callers.js';
export {
  type ConcurrencyLimiter,
  type ConcurrencyLimiterOptions,
  createConcurrencyLimiter,
} from './rate/concurrency-limiter.js';
export type { TakeOptions } from './rate/pending-take.js';
export { createRateLimiter, type RateLimiter, type RateLimiterOptions } from './rate/rate-limiter.js';
export type { QuotaReport, RateDecision, SlotDecision } from './rate/status.js';
export { type JointDecision, type Take, takeAll } from './rate/take-all.js';
export { applyChange } from './store/changes.js';
export type { Change, Item, ItemKey, Page, Store, WriteResult } from './store/contract.js';
export { memoryStore } from './store/memory.js';
