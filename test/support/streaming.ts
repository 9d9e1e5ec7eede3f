// Each front end behind a real socket, with a handler that streams. `serve(guard, reply)` gives a request listener.
// `reply()` gives `{ status, headers, body }`, where the body is text or a web stream.
import { Readable, Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { getRequestListener } from '@hono/node-server';
import middy6 from '@middy/core';
import express5 from 'express';
import express4 from 'express4';
import { Hono } from 'hono';
import { streamHandle } from 'hono/aws-lambda';
import middy7 from 'middy7';
import { executionModeStreamifyResponse } from 'middy7/StreamifyResponse';
import { onTestFinished, vi } from 'vitest';
import * as forExpress from '../../src/express/index.js';
import * as forFetch from '../../src/fetch/index.js';
import * as forHono from '../../src/hono/index.js';
import * as forMiddy from '../../src/middy/index.js';
import { httpApiEvent, lambdaContext } from './events.js';

/** AWS does not interrupt a streamed reply whose client has left. The rest of it is taken and thrown away. */
function takingAll(res) {
  const write = (chunk, _, done) => (res.destroyed ? done() : res.write(chunk, () => done()));
  return new Writable({
    write,
    final: (done) => res.end(() => {}) | done(),
    destroy: (error, done) => done(error && void res.destroy()),
  });
}

/** Stands in for Lambda's response streaming. `create()` builds the handler, once that global is there. */
export function onStreamingLambda(create, toStream = (res) => res) {
  const from = (res, { statusCode, headers }) => toStream(res.writeHead(statusCode, headers));
  vi.stubGlobal('awslambda', { streamifyResponse: (handler) => handler, HttpResponseStream: { from } });
  onTestFinished(() => vi.unstubAllGlobals());
  const handler = create();
  return (req, res) => handler(httpApiEvent({ path: req.url }), res, lambdaContext()).catch(() => res.destroy());
}

const toResponse = ({ status, headers, body }) => new Response(body, { status, headers });
const toNodeStream = (body) => (typeof body === 'string' ? body : Readable.fromWeb(body, { highWaterMark: 1 }));
const onNode = (fetch) => getRequestListener(fetch, { overrideGlobalObjects: false });
const honoApp = (guard, reply) => new Hono().use(guard).all('*', async () => toResponse(await reply()));

const inExpress = (express) => ({
  ...forExpress,
  seesEarlyHangUp: true,
  serve: (guard, reply) =>
    express().use(guard, async (_, res) => {
      const { status, headers, body } = await reply();
      res.status(status).set(headers ?? {});
      if (typeof body === 'string') res.send(body);
      else await pipeline(toNodeStream(body), res).catch(() => {});
    }),
});

const inMiddy = (middy, options, toBody) => ({
  ...forMiddy,
  serve: (guard, reply) =>
    onStreamingLambda(() =>
      middy(options)
        .use(guard)
        .handler(async () => {
          const { status, headers, body } = await reply();
          return { statusCode: status, headers, body: toBody(body) };
        }),
    ),
});

export const STREAMING_FRONT_ENDS = {
  'Express 4': inExpress(express4),
  'Express 5': inExpress(express5),
  fetch: {
    ...forFetch,
    seesEarlyHangUp: true,
    serve: (guard, reply) =>
      onNode((request) => guard(request, async () => toResponse(await reply()), { ip: '192.0.2.1' })),
  },
  'Hono on Node': { ...forHono, seesEarlyHangUp: true, serve: (guard, reply) => onNode(honoApp(guard, reply).fetch) },
  'Hono on Lambda': {
    ...forHono,
    runsOn: true,
    serve: (guard, reply) => onStreamingLambda(() => streamHandle(honoApp(guard, reply)), takingAll),
  },
  // Node 24 neither reads nor destroys a source that is piped into a closed stream. Lambda's stream is always open.
  'middy 6, with a Node stream': {
    ...inMiddy(middy6, { streamifyResponse: true }, toNodeStream),
    needsOpenStream: true,
  },
  'middy 7, with a web stream': inMiddy(middy7, { executionMode: executionModeStreamifyResponse }, (body) => body),
};
