import middy, { type MiddyfiedHandler } from '@middy/core';
import httpCors from '@middy/http-cors';
import httpSecurityHeaders from '@middy/http-security-headers';
import type { APIGatewayProxyEvent } from 'aws-lambda';
import { refusalProblem } from '../../http/problem.js';
import type { HttpResponse } from '../../http/response.js';
import { rateLimitGuard } from '../../middy/index.js';
import type { Middleware } from '../../middy/types.js';
import { createRateLimiter, type RateLimiter } from '../../rate/rate-limiter.js';
import type { NamedQuota, Route } from './routes.js';
import type { Runtime } from './runtime.js';

export type ApiHandler<Event = APIGatewayProxyEvent> = MiddyfiedHandler<Event, HttpResponse>;

// Left on, it is sent empty. The middleware's types lack the option.
const SECURITY_HEADERS: object = { reportingEndpoints: false };

export function unavailable(): HttpResponse {
  return refusalProblem({ reason: 'unavailable', retryAfterSeconds: 5 });
}

export function json(body: object): HttpResponse {
  const headers = { 'Content-Type': 'application/json', 'Cache-Control': 'no-store' };
  return { statusCode: 200, headers, body: JSON.stringify(body) };
}

/** The middleware that every JSON route has outside its guards. */
export function apiHandler<Event>(
  { logger, settings }: Runtime,
  handler: (event: Event) => Promise<HttpResponse>,
): ApiHandler<Event> {
  const wrapped = middy<Event, HttpResponse>(handler).before(({ context }) => logger.addContext(context));
  wrapped.use(httpSecurityHeaders(SECURITY_HEADERS));
  if (settings.corsOrigin) {
    const exposeHeaders = 'Retry-After, RateLimit, RateLimit-Policy';
    wrapped.use(httpCors({ origin: settings.corsOrigin, credentials: true, exposeHeaders }));
  }
  return wrapped.onError((request) => {
    if (request.response) return;
    logger.error('The request failed', { error: request.error });
    request.response = unavailable();
  });
}

/** Enforces a route's exact limits, as the route table declares them. */
export function limitGuard<Event>(
  { quota, services = {} }: Route,
  { limiterOptions, settings }: Runtime,
  key?: (event: Event) => string | undefined,
): Middleware<unknown> {
  const limiter = (options: NamedQuota): RateLimiter => createRateLimiter({ ...limiterOptions, ...options });
  const callers = Object.fromEntries(Object.entries(services).map(([name, options]) => [name, limiter(options)]));
  return rateLimitGuard(
    { callers, default: quota ? limiter(quota) : [] },
    { key, address: settings.address },
  ) as Middleware<unknown>;
}
