// What a guard adds to a request, over the store in memory. Each front end is called with a Lambda event.
import middy from '@middy/core';
import express from 'express';
import { Hono } from 'hono';
import { handle } from 'hono/aws-lambda';
import { createLockout, createRateLimiter, memoryStore } from 'lambda-limiter';
import * as forExpress from 'lambda-limiter/express';
import * as forFetch from 'lambda-limiter/fetch';
import * as forHono from 'lambda-limiter/hono';
import * as forMiddy from 'lambda-limiter/middy';
import serverless from 'serverless-http';
import { lambdaContext, restEvent } from '../support/events.js';
import { addressNumber, inTurn, SECRET } from '../support/world.js';
import { median } from './engine.js';

const [ROUNDS, REQUESTS, CLIENTS] = [7, 2000, 100];

const reply = () => new Response('ok');

/** Each builds a handler from a list of no guard or one. */
const FRONT_ENDS = {
  middy: [forMiddy, (guards) => middy(async () => ({ statusCode: 200 })).use(guards)],
  Express: [forExpress, (guards) => serverless(express().use(...guards, (_, res) => res.end('ok')))],
  Hono: [forHono, (guards) => handle(new Hono().post('*', ...guards, reply))],
  fetch: [
    forFetch,
    ([guard = (_, handler) => handler()]) =>
      async (event) =>
        (await guard(new Request('http://app/login', { method: 'POST' }), reply, { event })).text(),
  ],
};

async function microsecondsOf(handler) {
  const cpuAtStart = process.cpuUsage();
  for (let n = 0; n < REQUESTS; n++) await handler(restEvent({ ip: addressNumber(n % CLIENTS) }), lambdaContext());
  const { user, system } = process.cpuUsage(cpuAtStart);
  return (user + system) / REQUESTS;
}

export async function overheadOfGuards() {
  const rows = [];
  for (const [name, [{ rateLimitGuard, lockoutGuard, byStatus }, build]] of Object.entries(FRONT_ENDS)) {
    const shared = { name: 'bench', store: memoryStore(), secret: SECRET, onEvent() {} };
    const handlers = [
      [],
      [rateLimitGuard(createRateLimiter({ ...shared, limit: 1e9, window: '1m' }))],
      [lockoutGuard(createLockout(shared), { resource: () => 'alice', outcome: byStatus({ success: [200] }) })],
    ].map(build);
    const rounds = await inTurn(ROUNDS, () => inTurn(3, (side) => microsecondsOf(handlers[side])));
    const [bare, rate, lockout] = [0, 1, 2].map((side) => median(rounds.map((round) => round[side])));
    rows.push([name, ...[bare, rate - bare, lockout - bare].map(Math.round)]);
  }
  return rows;
}
