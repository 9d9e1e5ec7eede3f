// The way in and out for Express.
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Request, Response } from 'express';
import { type Admitted, type Guard, type Refused, UNGUARDED } from '../http/guard.js';
import type { Incoming } from '../http/incoming.js';
import { headersFor, isResponse, toReply } from '../http/own-reply.js';
import { addCookie, addHeaders, type ReplyHeaders } from '../http/reply-headers.js';
import type { HttpResponse } from '../http/response.js';
import { sharedStateOf } from '../http/shared-state.js';
import { holdReply } from './hold.js';
import { inReading } from './reading.js';
import { finishWithReply } from './reply-end.js';
import { readExpress } from './request.js';

/** In Node's own types, so that Express still infers a route's parameters for the handlers after it. */
export type Middleware = (req: IncomingMessage, res: ServerResponse, next: (error?: unknown) => void) => void;

export function toMiddleware<Req extends Request>(guard: Guard<Req>): Middleware {
  async function admit(req: Req, res: Response): Promise<boolean> {
    const incoming = await toIncoming(req);
    const result = await guard(incoming);
    if ('problem' in result) {
      await refuse(incoming, res, result);
      return false;
    }
    if (result !== UNGUARDED) serve(incoming, res, result);
    return true;
  }
  return (req, res, next) => {
    const wasReadable = req.readable;
    // Express 4 does nothing with a promise.
    admit(req as Req, res as Response).then((mayPass) => mayPass && passOn(req, wasReadable, next), next);
  };
}

/** serverless-express marks the body as read once any middleware waits, and a later body parser would skip it. */
function passOn(req: IncomingMessage, wasReadable: boolean, next: () => void): void {
  const wasMarked = wasReadable && !req.readable && !req.readableEnded && !req.destroyed;
  if (wasMarked) {
    req.readable = true;
    // Express's own 404 then listens to the socket, which that adapter only makes up.
    req.socket.on ??= () => req.socket;
    req.socket.removeListener ??= () => req.socket;
  }
  next();
  if (wasMarked) req.readable = false;
}

async function toIncoming<Req extends Request>(req: Req): Promise<Incoming<Req>> {
  return {
    request: await readExpress(req),
    shared: sharedStateOf(req),
    original: req,
    input: () => req,
    inReading: (reading, run) => inReading(req, reading, run),
    hasReadBody: () => true,
    body: async () => (Buffer.isBuffer(req.body) ? req.body.toString() : (req.body ?? undefined)),
  };
}

function serve<Req extends Request>(
  { original: req, request }: Incoming<Req>,
  res: Response,
  admitted: Admitted,
): void {
  function decorate(cookie?: string): void {
    addHeaders(request, headersOf(res), admitted.headers());
    if (cookie) addCookie(request, headersOf(res), cookie);
  }
  // Now as well as later, for a reply that is streamed.
  if (!res.headersSent) decorate();
  if (admitted.finishesAt) finishWithReply(req, res, admitted, decorate);
}

async function refuse<Req>({ request, shared }: Incoming<Req>, res: Response, refused: Refused): Promise<void> {
  const { problem } = refused;
  // `onRefused` may send its reply itself, through `req.res`.
  let hasReplied = false;
  holdReply(
    res,
    () => true,
    async () => {
      hasReplied = true;
      shared.stoppedWith = res.statusCode;
      const headers = headersFor(res.statusCode, problem);
      for (const name of ['Retry-After', 'Cache-Control']) {
        if (res.hasHeader(name)) headers[name] = String(res.getHeader(name));
      }
      return () => addHeaders(request, headersOf(res), headers);
    },
  );
  const own = await refused.ownReply?.();
  if (hasReplied || own === res) return;
  const reply = toReply(own, problem) ?? problem;
  if (isResponse(reply)) await sendResponse(res, reply);
  else send(res, reply);
}

function send(res: Response, { statusCode, headers = {}, body }: HttpResponse): void {
  res.statusCode = statusCode;
  for (const [name, value] of Object.entries(headers)) res.setHeader(name, value);
  res.end(body);
}

async function sendResponse(res: Response, response: globalThis.Response): Promise<void> {
  res.statusCode = response.status;
  for (const [name, value] of response.headers) res.appendHeader(name, value);
  res.end(Buffer.from(await response.arrayBuffer()));
}

function headersOf(res: Response): ReplyHeaders {
  return {
    get: (name) => res.getHeader(name)?.toString(),
    has: (name) => res.hasHeader(name),
    set: (name, value) => res.setHeader(name, value),
    append: (name, value) => res.append(name, value),
  };
}
