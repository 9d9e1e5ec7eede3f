// Powertools' parser with an envelope replaces the event by its body. So the guard goes first, while the event
// still says who the client is. The parser never returns early, so it is safe to register it after the guard.
import { ApiGatewayEnvelope } from '@aws-lambda-powertools/parser/envelopes/api-gateway';
import { ParseError } from '@aws-lambda-powertools/parser/errors';
import { JSONStringified } from '@aws-lambda-powertools/parser/helpers';
import { parser } from '@aws-lambda-powertools/parser/middleware';
import middy from '@middy/core';
import type { APIGatewayProxyEvent, APIGatewayProxyResult, Handler } from 'aws-lambda';
import { createLockout, type LimiterOptions } from 'lambda-limiter';
import { byStatus, lockoutGuard } from 'lambda-limiter/middy';
import { z } from 'zod';

const Login = z.object({ username: z.string(), password: z.string() });

export function parsedLogin(
  options: Omit<LimiterOptions, 'name'>,
  signIn: (login: z.infer<typeof Login>) => Promise<APIGatewayProxyResult>,
): Handler {
  const byItsStatus = byStatus({ success: [200] });
  const guard = lockoutGuard(createLockout({ ...options, name: 'login' }), {
    resource: (event: APIGatewayProxyEvent) => JSON.parse(event.body ?? '').username,
    // An error that is thrown before the password is checked is no failure.
    outcome: (reply) => (reply.error instanceof ParseError ? 'ignored' : byItsStatus(reply)),
  });
  return middy()
    .use(guard)
    .use(parser({ schema: JSONStringified(Login), envelope: ApiGatewayEnvelope }))
    .handler(signIn);
}
