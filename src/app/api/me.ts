import type { APIGatewayProxyEvent } from 'aws-lambda';
import { headerValues } from '../../http/event.js';
import { problem } from '../../http/problem.js';
import type { HttpResponse } from '../../http/response.js';
import { type ApiHandler, apiHandler, json, limitGuard } from './http.js';
import { routeTable } from './routes.js';
import type { Runtime } from './runtime.js';
import { verifySession } from './sessions.js';

type SessionEvent = APIGatewayProxyEvent & { username?: string };

export function meHandler(runtime: Runtime): ApiHandler<SessionEvent> {
  async function whoIsSignedIn(event: SessionEvent): Promise<HttpResponse> {
    if (event.username) return json({ username: event.username });
    const challenge = `Bearer realm="login"${bearerToken(event) ? ', error="invalid_token"' : ''}`;
    return problem(401, 'Send a token from POST /login as a bearer token.', {}, { 'WWW-Authenticate': challenge });
  }

  // Verified before the limit, so that nobody can spend another's quota. Without a session, the address counts.
  return apiHandler(runtime, whoIsSignedIn)
    .before(async ({ event }) => {
      const token = bearerToken(event);
      event.username = token && (await verifySession(await runtime.secret(), token, runtime.now()));
    })
    .use(limitGuard(routeTable(runtime.settings).me, runtime, (event: SessionEvent) => event.username));
}

function bearerToken(event: APIGatewayProxyEvent): string | undefined {
  return /^Bearer +(\S+)$/i.exec(headerValues(event, 'authorization')[0] ?? '')?.[1];
}
