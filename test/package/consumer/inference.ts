// Compiled under strict settings against middy 6 and 7. Each expected error fails the build if a type turns to any.
import middy from '@middy/core';
import type { APIGatewayProxyEventV2 } from 'aws-lambda';
import { createLockout, createRateLimiter } from 'lambda-limiter';
import { byStatus, lockoutGuard, rateLimitGuard } from 'lambda-limiter/middy';

type LoginEvent = Omit<APIGatewayProxyEventV2, 'body'> & { body: { username: string } };

const lockout = createLockout({ name: 'login', store, secret });
const limiter = createRateLimiter({ name: 'api', store, secret, limit: 1, window: '1m' });
const outcome = byStatus({ success: [200] });

export const annotated = middy()
  .use(lockoutGuard(lockout, { resource: (event: LoginEvent) => event.body.username, outcome }))
  .handler(async (event) => {
    // @ts-expect-error
    event.body.password;
    return event.body.username.length;
  });

export const unannotated = middy<LoginEvent>()
  .use(rateLimitGuard(limiter))
  .use(lockoutGuard(lockout, { resource: (event) => event.body.username, outcome }))
  .handler(async (event) => {
    // @ts-expect-error
    event.body.password;
    return event.body.username.length;
  });

// @ts-expect-error
lockoutGuard<LoginEvent>(lockout, { resource: (event) => event.body.email, outcome });

// @ts-expect-error
(await lockout.begin({ resource: username })).settle('success');
