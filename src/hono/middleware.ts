// The way in and out for Hono.
import type { Context, MiddlewareHandler, Next } from 'hono';
import type { Check, Incoming, Pass, Stop } from '../http/guard.js';
import type { Reply } from '../http/outcome.js';
import type { Body, ClientRequest } from '../http/request.js';
import { sharedStateOf } from '../http/shared-state.js';
import { at, statusIn, textAt } from '../http/sources/probe.js';
import { throughSocket, throughWebAdapter } from '../http/sources/socket.js';
import { readRequest } from '../http/web/request.js';
import { completed, decorated, replyOf, withHeaders } from '../http/web/response.js';
import { SpareBody } from '../http/web/spare-body.js';

export function toMiddleware<C extends Context>(check: Check<C, Response>): MiddlewareHandler {
  return async (context, next) => {
    const incoming = new HonoIncoming(context as C);
    const result = await check(incoming).finally(() => incoming.restoreBody());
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
  readonly mayComeTwice = true;
  readonly #spare: SpareBody;
  /** Present while a callback may have a copy in its place. */
  #raw: Request | undefined;

  constructor(readonly original: C) {
    this.request = readContext(original);
    // Not on the Request, which other middleware may replace.
    this.shared = sharedStateOf(original);
    this.#raw = original.req.raw;
    this.#spare = new SpareBody(this.#raw);
  }

  input(): C {
    if (this.#raw) this.original.req.raw = this.#spare.copy();
    return this.original;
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

function readContext({ req, env }: Context): ClientRequest {
  // Hono's Lambda adapter gives the event, and its Node server the socket.
  const peer = textAt(env, 'incoming', 'socket', 'remoteAddress');
  const request = readRequest(
    req.raw,
    at(env, 'event'),
    (headers) => throughWebAdapter(peer, headers) ?? throughSocket(peer, headers, 'give the guard an address option'),
  );
  return { ...request, paths: [...new Set([...request.paths, req.path, pathInOwnApp(req)])] };
}

/** The path as the sub-app that holds the guard sees it, without its `basePath` or the prefix that it is mounted at. */
function pathInOwnApp(req: Context['req']): string {
  const prefix = req.matchedRoutes[req.routeIndex]?.basePath ?? '';
  const depth = prefix.split('/').filter(Boolean).length;
  const ownSegments = req.path.split('/').slice(1 + depth);
  return `/${ownSegments.join('/')}`;
}

async function serve({ original: c, request }: Incoming<Context>, pass: Pass, next: Next): Promise<void> {
  try {
    await next();
  } catch (error) {
    await pass.finish({ statusCode: statusIn(error), error });
    throw error;
  }
  const cookie = await pass.finish(replyIn(c));
  if (c.finalized) replaceResponse(c, decorated(request, c.res, pass, cookie));
}

/** By now `onError` has turned a thrown error into a response, which says nothing of the password. */
function replyIn(c: Context): Reply {
  if (c.error) return { statusCode: statusIn(c.error), error: c.error };
  return c.finalized ? replyOf(c.res) : { statusCode: undefined, error: new Error('The handler gave no response.') };
}

async function refuse({ original: c, request, shared }: Incoming<Context>, stop: Stop<Response>): Promise<void> {
  const { problem } = stop;
  const reply = await stop.ownReply?.();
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
