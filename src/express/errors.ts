// Express shows an error only to the error handlers after it, and their reply may look like a success. To see it
// from the front, the router's layers are wrapped, once. A request that no guard watches passes through unchanged.
import type { ServerResponse } from 'node:http';
import type { Request } from 'express';
import { afterHolds } from './hold.js';

const WATCHERS: unique symbol = Symbol.for('lambda-limiter.error-watchers');
const IS_WRAPPED: unique symbol = Symbol.for('lambda-limiter.is-wrapped');
const WAS_SEARCHED: unique symbol = Symbol.for('lambda-limiter.was-searched');

/** A router, a route, or a handler that may be either. */
interface Stack {
  readonly stack?: readonly { readonly handle: Stack }[];
  [WAS_SEARCHED]?: true;
}

type Watcher = (error: unknown) => void;
type Watched = Request & { [WATCHERS]?: readonly Watcher[] };
type Next = (error?: unknown) => void;

/** Tells `watcher` of each error that is thrown or passed to `next` from now on, perhaps more than once. */
export function watchErrors(req: Watched, watcher: Watcher): void {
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

  layer[onRequest] = function (this: unknown, req: Watched, res: ServerResponse, next: Next): unknown {
    const noting: Next = (error) => {
      note(req, error);
      // Express closes the connection on an error that follows the reply, so a held reply has to leave first.
      afterHolds(res, () => next(error));
    };
    return handleRequest.call(this, req, res, req[WATCHERS] ? noting : next);
  };
  // `res.render` and its like pass their errors to the router directly.
  layer[onError] = function (this: unknown, error: unknown, req: Watched, res: unknown, next: Next): unknown {
    note(req, error);
    return handleError.call(this, error, req, res, next);
  };
}

function note(req: Watched, error: unknown): void {
  if (!error || error === 'route' || error === 'router') return;
  for (const watcher of req[WATCHERS] ?? []) watcher(error);
}
