// Meters a paid API: a burst limit and a monthly quota from the customer's plan, and a cost known only afterwards.
import middy from '@middy/core';
import type { APIGatewayProxyEvent, APIGatewayProxyResult, Handler } from 'aws-lambda';
import { createRateLimiter, type LimiterOptions } from 'lambda-limiter';
import { rateLimitGuard } from 'lambda-limiter/middy';

export function meteredApi(
  options: Omit<LimiterOptions, 'name'>,
  monthlyTokensOf: (customer: string) => Promise<number>,
  complete: (prompt: string) => Promise<{ text: string; tokens: number }>,
): Handler<APIGatewayProxyEvent, APIGatewayProxyResult> {
  const burst = createRateLimiter({ ...options, name: 'burst', limit: 10, window: '1s' });
  const monthly = createRateLimiter({ ...options, name: 'tokens', limit: 10_000, window: 'calendar-month' });
  const customerOf = (event: APIGatewayProxyEvent): string => event.requestContext.identity.apiKeyId ?? '';

  async function answer(event: APIGatewayProxyEvent): Promise<APIGatewayProxyResult> {
    const { text, tokens } = await complete(event.body ?? '');
    // The guard has charged one token, so that a spent quota is refused. This may overdraw it.
    await monthly.adjust(customerOf(event), tokens - 1);
    return { statusCode: 200, body: text };
  }

  return middy(answer).use(
    rateLimitGuard<APIGatewayProxyEvent>(
      [burst, { limiter: monthly, limit: (event) => monthlyTokensOf(customerOf(event)) }],
      { key: customerOf },
    ),
  );
}
