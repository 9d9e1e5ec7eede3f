import type { APIGatewayProxyEvent } from 'aws-lambda';
import { problem } from '../../http/problem.js';
import type { HttpResponse } from '../../http/response.js';
import { headersIn } from '../../http/sources/event.js';
import { type Accounts, findAccount } from './accounts.js';
import { type ApiHandler, apiHandler, json, limitGuard } from './http.js';
import { routeTable } from './routes.js';
import type { Runtime } from './runtime.js';
import { stampOf, verifySession } from './sessions.js';

type SessionEvent = APIGatewayProxyEvent & { username?: string };

export function meHandler(runtime: Runtime, accounts: Pick<Accounts, 'find'>): ApiHandler<SessionEvent> {
  /** Returns undefined unless the session holds. */
  async function ownerOf(bearer: string): Promise<string | undefined> {
    const session = await verifySession(await runtime.keyring(), bearer, runtime.now());
    if (!session?.stamp) return session?.username;
    const account = await findAccount(accounts, session.username);
    return account && !account.disabled && stampOf(account) === session.stamp ? session.username : undefined;
  }

  async function whoIsSignedIn(event: SessionEvent): Promise<HttpResponse> {
    if (event.username) return json({ username: event.username });
    const challenge = `Bearer realm="login"${bearerToken(event) ? ', error="invalid_token"' : ''}`;
    return problem(401, 'Send a token from POST /login as a bearer token.', {}, { 'WWW-Authenticate': challenge });
  }

  // Verified before the limit, so that nobody can spend another's quota. Without a session, the address counts.
  return apiHandler(runtime, whoIsSignedIn)
    .before(async ({ event }) => {
      const bearer = bearerToken(event);
      event.username = bearer && (await ownerOf(bearer));
    })
    .use(limitGuard(routeTable(runtime.settings).me, runtime, (event: SessionEvent) => event.username));
}

function bearerToken(event: APIGatewayProxyEvent): string | undefined {
  return /^Bearer +(\S+)$/i.exec(headersIn(event).get('authorization')?.[0] ?? '')?.[1];
}
