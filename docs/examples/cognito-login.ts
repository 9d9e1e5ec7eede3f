// A login backed by a Cognito user pool. Give the app client only ADMIN_USER_PASSWORD_AUTH, which needs IAM
// credentials: with a public flow, an attacker can call Cognito directly and never meet this lockout.
// Cognito also locks a user by itself, from any address, after five failures and for up to about 15 minutes.
// This lockout cannot prevent that, but it does not count Cognito's refusal as a wrong password.
import {
  AdminInitiateAuthCommand,
  type CognitoIdentityProviderClient,
} from '@aws-sdk/client-cognito-identity-provider';
import middy from '@middy/core';
import type { APIGatewayProxyEvent, APIGatewayProxyResult, Handler } from 'aws-lambda';
import { createLockout, type LimiterOptions } from 'lambda-limiter';
import { byStatus, lockoutGuard } from 'lambda-limiter/middy';

// Only errors that say nothing about the password. Any other is a 401, and counts.
const OUTAGES = ['InternalErrorException', 'TooManyRequestsException'];

export function cognitoLogin(
  options: Omit<LimiterOptions, 'name'>,
  cognito: CognitoIdentityProviderClient,
  pool: { readonly UserPoolId: string; readonly ClientId: string },
): Handler<APIGatewayProxyEvent, APIGatewayProxyResult> {
  const bodyOf = (event: APIGatewayProxyEvent): { username: string; password: string } => JSON.parse(event.body ?? '');
  const guard = lockoutGuard(createLockout({ ...options, name: 'login' }), {
    resource: (event: APIGatewayProxyEvent) => bodyOf(event).username,
    outcome: byStatus({ success: [200], ignored: [429, 503] }),
  });

  async function signIn(event: APIGatewayProxyEvent): Promise<APIGatewayProxyResult> {
    const { username: USERNAME, password: PASSWORD } = bodyOf(event);
    try {
      const { AuthenticationResult, ChallengeName, Session } = await cognito.send(
        new AdminInitiateAuthCommand({
          ...pool,
          AuthFlow: 'ADMIN_USER_PASSWORD_AUTH',
          AuthParameters: { USERNAME, PASSWORD },
        }),
      );
      return { statusCode: 200, body: JSON.stringify(AuthenticationResult ?? { ChallengeName, Session }) };
    } catch (error) {
      if (OUTAGES.includes((error as Error).name)) return { statusCode: 503, body: '' };
      if ((error as Error).message.includes('Password attempts exceeded')) {
        return { statusCode: 429, headers: { 'Retry-After': '60' }, body: '' };
      }
      const { attemptsRemaining } = await guard.settle(event, 'failure');
      return { statusCode: 401, body: JSON.stringify({ attemptsRemaining }) };
    }
  }

  return middy(signIn).use(guard);
}
