// One function serves a whole site. Only its sign-in form is guarded, and every answer to that form is a redirect.
import middy from '@middy/core';
import type { APIGatewayProxyEvent, APIGatewayProxyResult, Handler } from 'aws-lambda';
import { createLockout, type LimiterOptions } from 'lambda-limiter';
import { lockoutGuard } from 'lambda-limiter/middy';

const redirect = (Location: string): APIGatewayProxyResult => ({ statusCode: 303, headers: { Location }, body: '' });

export function site(
  options: Omit<LimiterOptions, 'name'>,
  passwordIsRight: (username: string, password: string) => Promise<boolean>,
): Handler<APIGatewayProxyEvent, APIGatewayProxyResult> {
  const field = (event: APIGatewayProxyEvent, name: string): string =>
    new URLSearchParams(Buffer.from(event.body ?? '', event.isBase64Encoded ? 'base64' : 'utf8').toString()).get(
      name,
    ) ?? '';

  const guard = lockoutGuard(createLockout({ ...options, name: 'login' }), {
    route: 'POST /login', // also /login/ and /LOGIN, which many routers take for the same
    resource: (event: APIGatewayProxyEvent) => field(event, 'username'),
    // Both answers have one status, so the handler settles a success itself. Anything else is a failure.
    outcome: () => 'failure',
    onRefused: ({ retryAfterSeconds }) => redirect(`/login?wait=${retryAfterSeconds}`),
  });

  async function route(event: APIGatewayProxyEvent): Promise<APIGatewayProxyResult> {
    const isSignIn = event.httpMethod === 'POST' && /^\/login\/?$/i.test(event.path);
    if (!isSignIn) return { statusCode: 200, body: 'Another page' };
    if (!(await passwordIsRight(field(event, 'username'), field(event, 'password')))) return redirect('/login?wrong');
    await guard.settle(event, 'success');
    return redirect('/account');
  }

  return middy(route).use(guard);
}
