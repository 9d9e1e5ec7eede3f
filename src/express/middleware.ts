// The way in and out for Express.
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Request, Response } from 'express';
import { type Check, FREE_PASS, headersFor, type Incoming, type Pass, type Stop } from '../http/guard.js';
import { addCookie, addHeaders, type ReplyHeaders } from '../http/reply-headers.js';
import { type HttpResponse, isHttpResponse } from '../http/response.js';
import { sharedStateOf } from '../http/shared-state.js';
import { statusIn } from '../http/sources/probe.js';
import { whenStreamIsCut } from './cut-short.js';
import { watchErrors } from './errors.js';
import { holdReply, type Moment } from './hold.js';
import { readExpress } from './request.js';

/** In Node's own types, so that Express still infers a route's parameters for the handlers after it. */
export type Middleware = (req: IncomingMessage, res: ServerResponse, next: (error?: unknown) => void) => void;

/** `settlesAt` is `'start'` for a guard that may set a cookie, and `'end'` for one that waits for a whole stream. */
export function toMiddleware<Req extends Request>(check: Check<Req, unknown>, settlesAt: Moment): Middleware {
  async function admit(req: Req, res: Response): Promise<boolean> {
    const incoming = await toIncoming(req);
    const result = await check(incoming);
    if ('problem' in result) {
      await refuse(incoming, res, result);
      return false;
    }
    if (result !== FREE_PASS) watchReply(incoming, res, result, settlesAt);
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
    mayComeTwice: true,
    hasReadBody: () => true,
    body: async () => (Buffer.isBuffer(req.body) ? req.body.toString() : (req.body ?? undefined)),
  };
}

function watchReply({ original: req, request }: Incoming<Request>, res: Response, pass: Pass, moment: Moment): void {
  let error: unknown;
  const finish = (): Promise<string | undefined> =>
    pass.finish(
      error === undefined ? { statusCode: res.statusCode, response: res } : { statusCode: statusIn(error), error },
    );
  const abandon = (): void => void pass.abandon();

  // Now as well as later, for a reply that is streamed.
  if (!res.headersSent) addHeaders(request, headersOf(res), pass.headers());
  holdReply(res, moment, async () => {
    const cookie = await finish();
    return () => {
      addHeaders(request, headersOf(res), pass.headers());
      if (cookie) addCookie(request, headersOf(res), cookie);
    };
  });

  res.once('close', () => {
    // Express closes the connection on an error in the middle of a reply, and so does a stream that fails.
    error ??= res.errored ?? undefined;
    if (error !== undefined) void finish();
    else if (moment === 'start') abandon();
  });
  whenStreamIsCut(res, abandon);
  watchErrors(req, (thrown) => {
    error ??= thrown;
    // The hang-up itself may have caused it, so it must not make the call free.
    if (res.destroyed) abandon();
  });
}

async function refuse({ request, shared }: Incoming<Request>, res: Response, stop: Stop<unknown>): Promise<void> {
  const { problem } = stop;
  // `onRefused` may send its reply itself, through `req.res`.
  let hasReplied = false;
  holdReply(res, 'start', async () => {
    hasReplied = true;
    shared.stoppedWith = res.statusCode;
    const headers = headersFor(res.statusCode, problem);
    for (const name of ['Retry-After', 'Cache-Control']) {
      if (res.hasHeader(name)) headers[name] = String(res.getHeader(name));
    }
    return () => addHeaders(request, headersOf(res), headers);
  });
  const own = await stop.ownReply?.();
  if (hasReplied || own === res) return;
  if (own instanceof globalThis.Response) await sendResponse(res, own);
  else send(res, isHttpResponse(own) ? own : problem);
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
