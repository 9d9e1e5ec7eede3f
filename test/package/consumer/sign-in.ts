// The handler that the README's sample guards.
import type { APIGatewayProxyEvent, APIGatewayProxyResult } from 'aws-lambda';

export async function signIn(event: APIGatewayProxyEvent): Promise<APIGatewayProxyResult> {
  return { statusCode: JSON.stringify(event.body).includes('right-password') ? 200 : 401, body: '' };
}
