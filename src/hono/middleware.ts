// The way in and out for Hono.
import type { ServerResponse } from 'node:http';
import type { Context, MiddlewareHandler, Next } from 'hono';
import type { Admitted, Guard, Refused } from '../http/guard.js';
import type { Incoming, Reading } from '../http/incoming.js';
import { failedWith } from '../http/outcome.js';
import type { Body, ClientRequest } from '../http/request.js';
import { newSharedState, SHARED_STATE, sharedStateOf, whileSharing } from '../http/shared-state.js';
import { at, textAt } from '../http/sources/lookup.js';
import { throughSocket, throughWebAdapter } from '../http/sources/socket.js';
import { readRequest, requestInReading } from '../http/web/request.js';
import { completed, finishResponse, ownResponse, withHeaders } from '../http/web/response.js';
import { SpareBody } from '../http/web/spare-body.js';

export function toMiddleware<C extends Context>(guard: Guard<C>): MiddlewareHandler {
  return async (context, next) => {
    const incoming = new HonoIncoming(context as C);
    const result = await guard(incoming).finally(() => incoming.restoreBody());
    await ('problem' in result ? refuse(incoming, result) : serve(incoming, result, next));
  };
}

/**
 * Callbacks read the body through Hono's cache, which the handler then shares. They fill it from a copy, so that
 * the raw body is still there for `bodyLimit`, or for a library that takes `c.req.raw`.
 */
class HonoIncoming<C extends Context> implements Incoming<C> {
  readonly request: ClientRequest;
  readonly shared: Incoming<C>['shared'];
  readonly #spare: SpareBody;
  /** Present while a callback may have a copy in its place. */
  #raw: Request | undefined;

  constructor(readonly original: C) {
    this.request = readContext(original);
    // Not on the Request, which other middleware may replace.
    this.shared = sharedStateOf(original, () => Reflect.get(carrierOf(original), SHARED_STATE) ?? newSharedState());
    this.#raw = original.req.raw;
    this.#spare = new SpareBody(this.#raw);
  }

  input(): C {
    if (this.#raw) this.original.req.raw = this.#spare.copy();
    return this.original;
  }

  async inReading<T>(reading: Reading, run: (c: C) => Promise<T>): Promise<T> {
    const { req } = this.original;
    const { raw, bodyCache } = req;
    req.raw = requestInReading(this.#spare.copy(), reading);
    if (reading.body !== undefined) req.bodyCache = {};
    try {
      return await run(this.original);
    } finally {
      Object.assign(req, { raw, bodyCache });
    }
  }

  restoreBody(): void {
    if (this.#raw) this.original.req.raw = this.#raw;
    this.#raw = undefined;
  }

  hasReadBody(): boolean {
    return this.#spare.wasRead || this.#isCached();
  }

  body(): Promise<Body> {
    const { req } = this.original;
    if (this.#spare.wasRead || !this.#isCached()) return this.#spare.text();
    return req.bodyCache.formData ? req.formData() : req.text();
  }

  #isCached(): boolean {
    return Object.keys(this.original.req.bodyCache).length > 0;
  }
}

/** What an app that is mounted in this one, and has a Context of its own, also gets. */
function carrierOf({ req, env }: Context): object {
  return Object(at(env, 'incoming') ?? req.raw);
}

function readContext({ req, env }: Context): ClientRequest {
  // Hono's Lambda adapter gives the event, and its Node server the socket.
  const peer = textAt(env, 'incoming', 'socket', 'remoteAddress');
  const request = readRequest(
    req.raw,
    at(env, 'event'),
    (headers) => throughWebAdapter(peer, headers) ?? throughSocket(peer, headers, 'give the guard an address option'),
  );
  return { ...request, paths: [...new Set([...request.paths, req.path, ...pathsInOwnApp(req)])] };
}

/**
 * The path as the sub-app that holds the guard sees it, without the prefix that it is mounted at. Of nested mounts, Hono
 * before 4.12 names only the outermost, so the prefix may end anywhere from there to the end of the guard's own pattern.
 */
function pathsInOwnApp(req: Context['req']): string[] {
  const { basePath = '', path = '' } = req.matchedRoutes[req.routeIndex] ?? {};
  const depthOf = (pattern: string): number => pattern.split('/').filter((part) => part && part !== '*').length;
  if (depthOf(basePath) === 0) return [];
  const segments = req.path.split('/').slice(1);
  const paths: string[] = [];
  for (let depth = depthOf(basePath); depth <= depthOf(path); depth++)
    paths.push(`/${segments.slice(depth).join('/')}`);
  return paths;
}

async function serve<C extends Context>(
  { original: c, request, shared }: Incoming<C>,
  admitted: Admitted,
  next: Next,
): Promise<void> {
  const hangUp = admitted.finishesAt === 'end' ? hangUpSignal(c) : undefined;
  try {
    await whileSharing(carrierOf(c), shared, next);
  } catch (error) {
    await admitted.finish(failedWith(error, hangUp?.aborted));
    throw error;
  }
  // By now `onError` has turned a thrown error into a response, which says nothing of the password or the cost.
  const error = c.error ?? (c.finalized ? undefined : new Error('The handler gave no response.'));
  if (error) await admitted.finish(failedWith(error, hangUp?.aborted));
  if (c.finalized) replaceResponse(c, await finishResponse(request, c.res, admitted, hangUp));
}

/** Hono's Node server makes a request's signal only on first use, so that misses an earlier hang-up. */
function hangUpSignal({ req, env }: Context): AbortSignal {
  const outgoing = at(env, 'outgoing') as ServerResponse | undefined;
  if (!outgoing?.once) return req.raw.signal;
  const controller = new AbortController();
  if (outgoing.destroyed) controller.abort();
  outgoing.once('close', () => outgoing.writableFinished || controller.abort());
  return controller.signal;
}

async function refuse<C extends Context>(
  { original: c, request, shared }: Incoming<C>,
  refused: Refused,
): Promise<void> {
  const { problem } = refused;
  const reply = await ownResponse(refused);
  // Assigning keeps the headers that outer middleware has set so far.
  c.res = reply ? new Response(reply.body, reply) : c.newResponse(problem.body, problem.statusCode);
  shared.stoppedWith = c.res.status;
  replaceResponse(c, reply ? completed(request, c.res, problem) : withHeaders(request, c.res, problem.headers));
}

/** Assigning alone would copy the old response's headers over the new one's, its cookies too. */
function replaceResponse(c: Context, response: Response): void {
  if (response === c.res) return;
  c.res = undefined;
  c.res = response;
}
