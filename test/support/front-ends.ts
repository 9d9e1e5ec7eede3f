// Each front end on its real framework and adapter. `serve(guards, reply)` gives a function from a Lambda event to
// what the client receives. `reply(json, input)` gives a status, or `{ status, cookie }`. An app that meets an error
// answers with a redirect.
import { once } from 'node:events';
import { request as httpRequest } from 'node:http';
import serverlessExpress from '@codegenie/serverless-express';
import middy from '@middy/core';
import httpCors from '@middy/http-cors';
import express5 from 'express';
import express4 from 'express4';
import { Hono } from 'hono';
import { handle } from 'hono/aws-lambda';
import { cors } from 'hono/cors';
import serverlessHttp from 'serverless-http';
import { onTestFinished, vi } from 'vitest';
import * as forExpress from '../../src/express/index.js';
import * as forFetch from '../../src/fetch/index.js';
import * as forHono from '../../src/hono/index.js';
import * as forMiddy from '../../src/middy/index.js';
import { lambdaContext, received } from './events.js';

export const ORIGIN = 'https://app.example.com';

async function answer(reply, text, input) {
  const json = await new Response(text).json().catch(() => ({}));
  const given = await reply(json, input);
  const { status, cookie } = typeof given === 'number' ? { status: given } : given;
  return { status, headers: cookie ? { 'Set-Cookie': cookie } : {} };
}

export const onLambda = (handler) => async (event) => received(await handler(event, lambdaContext()));

function middyApp(guards, reply) {
  async function handler(event) {
    const { status, headers } = await answer(reply, event.body, event);
    return { statusCode: status, headers, body: '' };
  }
  const redirect = {
    onError(request) {
      request.response ??= { statusCode: 302, body: '' };
    },
  };
  // http-cors takes a VPC Lattice event for an HTTP API's, and fails on it.
  const corsFor = (event) => (event.method ? [] : [httpCors({ origin: ORIGIN, exposeHeaders: 'X-Total' })]);
  return (event) => onLambda(middy(handler).use([...corsFor(event), redirect, ...guards]))(event);
}

function honoApp(guards, reply, inputOf) {
  const app = new Hono().onError((_, c) => c.redirect('/'));
  app.use(...guards).all('*', async (c) => {
    const { status, headers } = await answer(reply, await c.req.text(), inputOf(c));
    return c.text('', status, headers);
  });
  return app;
}

/** Hono only turns events into requests here. Errors reach the guards as they do without a framework. */
function fetchApp(guards, reply) {
  const app = new Hono().onError((_, c) => c.redirect('/'));
  app.all('*', ({ req: { raw }, env: { event } }) => {
    async function handler() {
      const { status, headers } = await answer(reply, await raw.text(), raw);
      return new Response('', { status, headers });
    }
    return guards.reduceRight((inner, guard) => () => guard(raw, inner, { event }), handler)();
  });
  return onLambda(handle(app));
}

function expressApp(express, guards, reply) {
  const app = express().use(express.urlencoded({ extended: false }), express.text({ type: '*/*' }));
  app.use((_, res, next) => {
    res.set({ 'Access-Control-Allow-Origin': ORIGIN, 'Access-Control-Expose-Headers': 'X-Total' });
    next();
  });
  app.use(...guards, (req, res, next) => {
    answer(reply, typeof req.body === 'string' ? req.body : '', req).then(
      ({ status, headers }) => res.status(status).set(headers).end(),
      next,
    );
  });
  return app.use((_error, _req, res, _next) => res.redirect('/'));
}

/** Listens on loopback until the test ends. */
export async function listen(app) {
  const server = app.listen(0, '127.0.0.1');
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, 'listening');
  return server.address().port;
}

/** Not `fetch`, which would tidy the path. */
export async function sendTo(port, { body, ...options }) {
  const request = httpRequest({ host: '127.0.0.1', port, method: 'POST', agent: false, ...options });
  const [response] = await once(request.end(body ?? undefined), 'response');
  const text = Buffer.concat(await response.toArray()).toString();
  return received({ statusCode: response.statusCode, multiValueHeaders: response.headersDistinct, body: text });
}

/** Stands in for the Lambda Web Adapter, which sends the event to a server on loopback. */
export function webAdapter(app) {
  vi.stubEnv('AWS_LAMBDA_EXEC_WRAPPER', '/opt/bootstrap');
  onTestFinished(() => vi.unstubAllEnvs());
  const port = listen(app);
  return async ({ requestContext, headers, body, httpMethod, path, rawPath }) =>
    sendTo(await port, {
      method: httpMethod ?? requestContext.http.method,
      path: path ?? rawPath,
      headers: { ...headers, 'x-amzn-request-context': JSON.stringify(requestContext) },
      body,
    });
}

const inExpress = (express, adapt) => ({
  ...forExpress,
  json: async (req) => JSON.parse(typeof req.body === 'string' ? req.body : ''),
  field: (req, name) => req.body[name],
  parameter: (req, name) => req.query[name],
  method: (req) => req.method,
  reply: (statusCode, headers) => ({ statusCode, headers, body: 'mine' }),
  serve: (guards, reply) => adapt(expressApp(express, guards, reply)),
});

export const ADAPTERS = {
  'serverless-http': (app) => onLambda(serverlessHttp(app)),
  'serverless-express': (app) => onLambda(serverlessExpress({ app })),
  'the Web Adapter': webAdapter,
};

export const FRONT_ENDS = {
  middy: {
    ...forMiddy,
    takesLattice: true,
    json: async (event) => JSON.parse(event.body),
    field: (event, name) => new URLSearchParams(event.body).get(name),
    parameter: (event, name) => event.queryStringParameters[name],
    method: (event) => event.httpMethod,
    reply: (statusCode, headers) => ({ statusCode, headers, body: 'mine' }),
    serve: middyApp,
  },
  fetch: {
    ...forFetch,
    takesLattice: true,
    json: (request) => request.json(),
    field: async (request, name) => (await request.formData()).get(name),
    parameter: (request, name) => new URL(request.url).searchParams.get(name),
    method: (request) => request.method,
    reply: (status, headers) => new Response('mine', { status, headers }),
    serve: fetchApp,
  },
  Hono: {
    ...forHono,
    takesLattice: true,
    json: (c) => c.req.json(),
    field: async (c, name) => (await c.req.parseBody())[name],
    parameter: (c, name) => c.req.query(name),
    method: (c) => c.req.method,
    reply: (status, headers) => new Response('mine', { status, headers }),
    serve: (guards, reply) =>
      onLambda(handle(honoApp([cors({ origin: ORIGIN, exposeHeaders: ['X-Total'] }), ...guards], reply, (c) => c))),
  },
  'Express 4 under serverless-http': inExpress(express4, ADAPTERS['serverless-http']),
  'Express 5 under serverless-express': inExpress(express5, ADAPTERS['serverless-express']),
  'Express 5 under the Web Adapter': { ...inExpress(express5, webAdapter), lacksEvent: true },
};
