// Express shows an error only to the error handlers after it, whose reply may look like a success. Nor does it say when
// a handler has ended. To see both, the router's layers are wrapped, once. Requests with no guard pass through unchanged.
import type { ServerResponse } from 'node:http';
import type { Request } from 'express';
import { afterHolds } from './hold.js';

const WATCHERS: unique symbol = Symbol.for('lambda-limiter.watchers');
const IS_WRAPPED: unique symbol = Symbol.for('lambda-limiter.is-wrapped');
const WAS_SEARCHED: unique symbol = Symbol.for('lambda-limiter.was-searched');

/** A router, a route, or a handler that may be either. */
interface Stack {
  readonly stack?: readonly { readonly handle: Stack }[];
  [WAS_SEARCHED]?: true;
}

export interface Watcher {
  /** Is told of each error that is thrown or passed to `next`, perhaps more than once. */
  onError(error: unknown): void;
  /**
   * Is told when any middleware or handler starts. It returns a function to call once that has no work left but what a
   * hang-up would stop: its promise has settled, or it has returned and listens for the hang-up.
   */
  onHandler(): () => void;
}

type Handler = (req: Watched, res: ServerResponse, next: Next) => unknown;
type Watched = Request & { [WATCHERS]?: readonly Watcher[] };
type Next = (error?: unknown) => void;

export function watchLayers(req: Watched, watcher: Watcher): void {
  if (!req[WATCHERS]) {
    wrapEveryCopy(routerOf(req.app));
    wrapRoutesOnArrival(req);
  }
  req[WATCHERS] = [...(req[WATCHERS] ?? []), watcher];
}

/** Express 4 has `_router`, and throws if asked for `router`. */
function routerOf(app: object): Stack | undefined {
  return 'lazyrouter' in app ? Reflect.get(app, '_router') : Reflect.get(app, 'router');
}

/** Each copy of Express has its own class of layer, and a router from one copy may be mounted in an app from another. */
function wrapEveryCopy(router: Stack | undefined): void {
  if (!router?.stack || router[WAS_SEARCHED]) return;
  router[WAS_SEARCHED] = true;
  for (const layer of router.stack) {
    wrapLayers(Object.getPrototypeOf(layer));
    wrapEveryCopy(layer.handle.stack ? layer.handle : routerOf(layer.handle));
  }
}

/** A mounted app cannot be found from its parent. But every router sets `req.route` just before it runs a route. */
function wrapRoutesOnArrival(req: Request): void {
  let route: Stack | undefined;
  function set(next: Stack | undefined): void {
    route = next;
    if (route?.stack?.[0]) wrapLayers(Object.getPrototypeOf(route.stack[0]));
  }
  set(req.route);
  Object.defineProperty(req, 'route', { get: () => route, set, enumerable: true, configurable: true });
}

function wrapLayers(layer: Record<PropertyKey, unknown>): void {
  if (layer[IS_WRAPPED]) return;
  layer[IS_WRAPPED] = true;
  const [onRequest, onError] =
    'handleRequest' in layer ? ['handleRequest', 'handleError'] : ['handle_request', 'handle_error'];
  const handleRequest = layer[onRequest] as (req: Watched, res: unknown, next: Next) => unknown;
  const handleError = layer[onError] as (error: unknown, req: Watched, res: unknown, next: Next) => unknown;

  layer[onRequest] = function (this: { handle: Handler }, req: Watched, res: ServerResponse, next: Next): unknown {
    // Four parameters mark an error handler, which Express skips here.
    if (!req[WATCHERS] || this.handle.length > 3) return handleRequest.call(this, req, res, next);
    const noting: Next = (error) => {
      note(req, error);
      // Express closes the connection on an error that follows the reply, so a held reply has to leave first.
      afterHolds(res, () => next(error));
    };
    return handleRequest.call(Object.create(this, { handle: { value: watched(this.handle) } }), req, res, noting);
  };
  // `res.render` and its like pass their errors to the router directly.
  layer[onError] = function (this: unknown, error: unknown, req: Watched, res: unknown, next: Next): unknown {
    note(req, error);
    return handleError.call(this, error, req, res, next);
  };
}

function watched(handle: Handler): Handler {
  return (req, res, next) => {
    const callbacks = (req[WATCHERS] ?? []).map((watcher) => watcher.onHandler());
    function noteEnd(): void {
      for (const callback of callbacks) callback();
    }
    const countListeners = (): number => req.listenerCount('close') + res.listenerCount('close');
    const listenersBefore = countListeners();
    const result = handle(req, res, next);
    // A rejection is noted as an error.
    if (result instanceof Promise) return result.then(noteEnd);
    if (countListeners() > listenersBefore) noteEnd();
    return result;
  };
}

function note(req: Watched, error: unknown): void {
  if (!error || error === 'route' || error === 'router') return;
  for (const watcher of req[WATCHERS] ?? []) watcher.onError(error);
}
