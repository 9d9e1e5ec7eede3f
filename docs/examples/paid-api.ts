// Sells a model's tokens. Each call reserves the most that it can use, and is then settled at what it did use.
import middy from '@middy/core';
import type { APIGatewayProxyEvent, APIGatewayProxyResult, Handler } from 'aws-lambda';
import { createConcurrencyLimiter, createRateLimiter, type LimiterOptions } from 'lambda-limiter';
import { rateLimitGuard } from 'lambda-limiter/middy';

const MAX_TOKENS = 1000;

export function meteredApi(
  options: Omit<LimiterOptions, 'name'>,
  planOf: (customer: string) => Promise<{ tokens: number; renewsAt: Date }>,
  complete: (prompt: string, maxTokens: number) => Promise<{ text: string; tokens: number }>,
): Handler<APIGatewayProxyEvent, APIGatewayProxyResult> {
  const inFlight = createConcurrencyLimiter({ ...options, name: 'calls', limit: 3, maxHold: '30s' });
  const tokens = createRateLimiter({ ...options, name: 'tokens', limit: 10_000, window: 'calendar-month' });
  const customerOf = (event: APIGatewayProxyEvent): string => event.requestContext.identity.apiKeyId ?? '';
  const used = new WeakMap<APIGatewayProxyEvent, number>();

  async function answer(event: APIGatewayProxyEvent): Promise<APIGatewayProxyResult> {
    const completion = await complete(event.body ?? '', MAX_TOKENS);
    used.set(event, completion.tokens);
    return { statusCode: 200, body: completion.text };
  }

  const guard = rateLimitGuard<APIGatewayProxyEvent>(
    [inFlight, { limiter: tokens, limit: async (event) => (await planOf(customerOf(event))).tokens }],
    {
      key: customerOf,
      resetsAt: async (event) => (await planOf(customerOf(event))).renewsAt,
      cost: () => MAX_TOKENS,
      finalCost: (_reply, event) => used.get(event) ?? 0, // a call that failed is free
    },
  );
  return middy(answer).use(guard);
}
