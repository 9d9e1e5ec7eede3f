// Reads an Express request, under each adapter and on a plain server.
import { Socket } from 'node:net';
import type { Request } from 'express';
import { isRecord } from '../base/validate.js';
import type { ClientRequest, Connection, HeaderLines } from '../http/request.js';
import { directly, throughBalancer } from '../http/sources/connections.js';
import { readEvent } from '../http/sources/event.js';
import { toHeaderLines } from '../http/sources/headers.js';
import { at } from '../http/sources/lookup.js';
import { throughSocket, throughWebAdapter } from '../http/sources/socket.js';

/** Where there is an event, it also has the gateway's paths. */
type Origin = Connection & Partial<Pick<ClientRequest, 'paths'>>;

const TRUST_REMEDY = "set 'trust proxy' to the number of your proxies, or to their addresses";

export async function readExpress(req: Request): Promise<ClientRequest> {
  const headers = toHeaderLines(req.headers);
  // An adapter that turns an event into a request makes up its socket.
  const origin: Origin = req.socket instanceof Socket ? onServer(req, headers) : await underAdapter(req, headers);
  const [, sentPath = '', query = ''] = /^(?:\w+:\/\/[^/?]*)?([^?]*)(.*)/s.exec(req.originalUrl) ?? [];
  // As sent, as routed, and as the router that holds the guard sees it.
  const paths = new Set([...(origin.paths ?? []), sentPath, req.baseUrl + req.path, req.path]);
  const { source, client, doubt, hops, callers } = origin;
  return { source, client, doubt, hops, callers, method: req.method, paths: [...paths], query, headers };
}

function onServer(req: Request, headers: HeaderLines): Connection {
  const peer = req.socket.remoteAddress;
  const adapted = throughWebAdapter(peer, headers);
  if (adapted) return adapted;
  if (trustsAnyone(req)) {
    const problem = "'trust proxy' trusts every hop, so a client can forge its address. The socket's address counts";
    return { ...directly(peer, headers), doubt: ['FORGEABLE_ADDRESS', `${problem}; ${TRUST_REMEDY}.`] };
  }
  return req.ip === peer ? throughSocket(peer, headers, TRUST_REMEDY) : { ...directly(peer, headers), client: req.ip };
}

/** Asks about a stranger at the far end of a long chain, which also catches `() => true`. */
function trustsAnyone({ app }: Request): boolean {
  return Boolean(app.get('trust proxy fn')('203.0.113.1', 50));
}

async function underAdapter(req: Request, headers: HeaderLines): Promise<Origin> {
  // serverless-http puts the event on the request.
  const event = at(req, 'apiGateway', 'event');
  if (isRecord(event)) return readEvent(event);
  // Both adapters give the socket the event's address, and none behind an ALB.
  const peer = req.socket.remoteAddress;
  const bySocket = peer ? directly(peer, headers) : throughBalancer('alb', headers);
  const current = readEvent(await currentEvent());
  // An instance that serves several requests at once may have moved on to another.
  const isSame = (name: string): boolean => `${current.headers.get(name)}` === `${headers.get(name)}`;
  const isOwn = current.client === bySocket.client && ['x-amzn-trace-id', 'authorization', 'x-api-key'].every(isSame);
  return isOwn ? current : bySocket;
}

/** @codegenie/serverless-express keeps the event only in a global of its own. */
async function currentEvent(): Promise<unknown> {
  try {
    const adapter = await import('@codegenie/serverless-express');
    return (adapter.getCurrentInvoke ?? Object(adapter).default.getCurrentInvoke)().event;
  } catch {
    return undefined;
  }
}
