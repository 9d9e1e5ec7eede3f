// What the guards and `takeAll` need of a limiter beyond its public methods.
import type { Report } from '../base/events.js';
import { isRecord, must, type Schema } from '../base/validate.js';

const INTERNALS: unique symbol = Symbol.for('lambda-limiter.internals');

export interface Internals {
  readonly kind: 'lockout' | 'rate';
  readonly report: Report;
}

/** They are not enumerable, so a copy of the limiter is refused instead of having its own methods bypassed. */
export function withInternals<Limiter extends object>(limiter: Limiter, internals: Internals): Limiter {
  return Object.defineProperty(limiter, INTERNALS, { value: internals });
}

/** For a limiter that `madeBy` has accepted. */
export function internalsOf<T extends Internals>(limiter: object): T {
  return Reflect.get(limiter, INTERNALS);
}

export function madeBy<Limiter>(factory: string, kind: Internals['kind']): Schema<Limiter> {
  const isOurs = (value: unknown): boolean => isRecord(value) && INTERNALS in value && internalsOf(value).kind === kind;
  return must(isOurs, `give the result of ${factory}() itself, and in a test give that a memoryStore()`);
}
