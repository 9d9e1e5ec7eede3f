// Express shows an error only to the error handlers after it, and their reply may look like a success. To see it
// from the front, the router's layers are wrapped, once. A request that no guard watches passes through unchanged.
import type { ServerResponse } from 'node:http';
import type { Request } from 'express';
import { afterHolds } from './hold.js';

const WATCHERS: unique symbol = Symbol.for('lambda-limiter.error-watchers');
const IS_WRAPPED: unique symbol = Symbol.for('lambda-limiter.is-wrapped');

type Watcher = (error: unknown) => void;
type Watched = Request & { [WATCHERS]?: readonly Watcher[] };
type Next = (error?: unknown) => void;

/** Tells `watcher` of each error that is thrown or passed to `next` from now on, perhaps more than once. */
export function watchErrors(req: Watched, watcher: Watcher): void {
  // Express 4 has `_router`, and throws if asked for `router`.
  const router = Reflect.get(req.app, '_router') ?? req.app.router;
  wrapLayers(Object.getPrototypeOf(router.stack[0]));
  req[WATCHERS] = [...(req[WATCHERS] ?? []), watcher];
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
