import type { APIGatewayProxyEvent } from 'aws-lambda';
import { problem } from '../../http/problem.js';
import type { HttpResponse } from '../../http/response.js';
import { type CaptchaVerifier, createLockout, normalizeResource, type Settlement } from '../../index.js';
import { byStatus, lockoutGuard, rateLimitGuard } from '../../middy/index.js';
import type { CheckCredentials } from './credentials.js';
import { type ApiHandler, apiHandler, json, limitsOf, unavailable } from './http.js';
import { type LoginBody, parseLoginBody } from './login-body.js';
import { LOCKOUT_NAME, loginRules, routeTable } from './routes.js';
import type { Runtime } from './runtime.js';
import { issueSession, SESSION_SECONDS } from './sessions.js';

type LoginEvent = APIGatewayProxyEvent & { login: LoginBody };

export function loginHandler(
  runtime: Runtime,
  checkCredentials: CheckCredentials,
  verifier?: CaptchaVerifier,
): ApiHandler<LoginEvent> {
  const { settings, limiterOptions } = runtime;
  const rules = loginRules(settings);
  const lockout = createLockout({ ...limiterOptions, name: LOCKOUT_NAME, rules, trustDevices: true });
  const guard = lockoutGuard<LoginEvent>(lockout, {
    resource: ({ login }) => login.username,
    outcome: byStatus({ success: [200], ignored: [403, 503] }),
    captcha: verifier && { verifier, answer: ({ login }) => login.captcha, always: settings.captcha?.always },
  });

  async function signIn(event: LoginEvent): Promise<HttpResponse> {
    // Without the secret no session can be signed, so no password is tested. The limiter has logged the cause.
    const secret = await runtime.secret().catch(() => undefined);
    if (secret === undefined) return unavailable();
    const username = normalizeResource(event.login.username);
    switch (await checkCredentials(username, event.login.password)) {
      case 'valid':
        return json({ token: await issueSession(secret, username, runtime.now()), expiresIn: SESSION_SECONDS });
      case 'disabled':
        return problem(403, 'This account is disabled.');
      case 'unavailable':
        return unavailable();
      default:
        return wrongCredentials(await guard.settle(event, 'failure'));
    }
  }

  return apiHandler(runtime, signIn)
    .use(rateLimitGuard(limitsOf(routeTable(settings).login, runtime)))
    .before(({ event }) => {
      event.login = parseLoginBody(event);
    })
    .use(guard);
}

function wrongCredentials({ attemptsRemaining, retryAfterSeconds }: Settlement): HttpResponse {
  const headers = { 'WWW-Authenticate': 'Bearer realm="login"' };
  return problem(401, 'The username or password is wrong.', { attemptsRemaining, retryAfterSeconds }, headers);
}
