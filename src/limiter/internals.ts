// A guard accepts anything that has a limiter's public methods, such as a stub or a wrapper. From our own limiters
// it can get more. That is kept on the method and not on the limiter, so a wrapper's method is never bypassed.
import type { Report } from '../base/events.js';

const INTERNALS: unique symbol = Symbol.for('lambda-limiter.internals');

export interface Internals {
  readonly report: Report;
}

export function withInternals<Method extends object, T extends Internals>(method: Method, internals: T): Method {
  return Object.assign(method, { [INTERNALS]: internals });
}

export function internalsOf<T extends Internals>(method: object): T | undefined {
  return Reflect.get(method, INTERNALS);
}
