// POST /links/{id}, with the link's password as the body. Ids such as aB3 and Ab3 are different links.
import middy from '@middy/core';
import type { APIGatewayProxyEvent, APIGatewayProxyResult, Handler } from 'aws-lambda';
import { createLockout, type LimiterOptions } from 'lambda-limiter';
import { byStatus, lockoutGuard } from 'lambda-limiter/middy';

export function linkHandler(
  options: Omit<LimiterOptions, 'name'>,
  targetOf: (id: string, password: string) => Promise<string | undefined>,
): Handler<APIGatewayProxyEvent, APIGatewayProxyResult> {
  const lockout = createLockout({ ...options, name: 'link', caseSensitive: true });
  const idOf = (event: APIGatewayProxyEvent): string => event.pathParameters?.id ?? '';

  async function open(event: APIGatewayProxyEvent): Promise<APIGatewayProxyResult> {
    const target = await targetOf(idOf(event), event.body ?? '');
    return target ? { statusCode: 303, headers: { Location: target }, body: '' } : { statusCode: 403, body: '' };
  }

  return middy(open).use(lockoutGuard(lockout, { resource: idOf, outcome: byStatus({ success: [303] }) }));
}
