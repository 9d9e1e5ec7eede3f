import type { APIGatewayProxyEvent } from 'aws-lambda';
import * as v from 'valibot';
import { problem } from '../../http/problem.js';
import type { HttpResponse } from '../../http/response.js';
import { type CaptchaVerifier, createLockout, type Settlement } from '../../index.js';
import { byStatus, lockoutGuard } from '../../middy/index.js';
import type { CheckCredentials } from './credentials.js';
import { type ApiHandler, apiHandler, json, limitGuard, unavailable } from './http.js';
import { boundedText, parseBody, username } from './json-body.js';
import { MAX_PASSWORD_LENGTH } from './passwords.js';
import { loginLockout, routeTable } from './routes.js';
import type { Runtime } from './runtime.js';
import { issueSession, SESSION_SECONDS } from './sessions.js';

type LoginEvent = APIGatewayProxyEvent & { login: { username: string; password: string; captcha?: string } };

const LOGIN_FIELDS = {
  username,
  password: boundedText('password', MAX_PASSWORD_LENGTH),
  captcha: v.optional(v.string('The captcha must be a string.')),
};

export function loginHandler(
  runtime: Runtime,
  checkCredentials: CheckCredentials,
  verifier?: CaptchaVerifier,
): ApiHandler<LoginEvent> {
  const { settings, limiterOptions } = runtime;
  const lockout = createLockout({ ...limiterOptions, ...loginLockout(settings) });
  const guard = lockoutGuard<LoginEvent>(lockout, {
    resource: ({ login }) => login.username,
    guess: ({ login }) => login.password,
    outcome: byStatus({ success: [200], ignored: [403, 503] }),
    address: settings.address,
    captcha: verifier && { verifier, answer: ({ login }) => login.captcha, always: settings.captcha?.always },
  });

  async function signIn(event: LoginEvent): Promise<HttpResponse> {
    // Without the secret no session can be signed, so no password is tested. The limiter has logged the cause.
    const keyring = await runtime.keyring().catch(() => undefined);
    if (!keyring) return unavailable();
    const { username: name, password } = event.login;
    const verdict = await checkCredentials(name, password);
    if (verdict === 'disabled') return problem(403, 'This account is disabled.', { reason: 'disabled' });
    if (verdict === 'unavailable') return unavailable();
    const stamp = typeof verdict === 'object' ? verdict?.stamp : undefined;
    if (verdict !== 'valid' && !stamp) return wrongCredentials(await guard.settle(event, 'failure'));
    const token = await issueSession(keyring, { username: name, stamp }, runtime.now());
    return json({ token, expiresIn: SESSION_SECONDS, username: name });
  }

  return apiHandler(runtime, signIn)
    .use(limitGuard(routeTable(settings).login, runtime))
    .before(({ event }) => {
      event.login = parseBody(event, LOGIN_FIELDS, 'a username and a password');
    })
    .use(guard);
}

function wrongCredentials({ attemptsRemaining, retryAfterSeconds, siteWide }: Settlement): HttpResponse {
  const headers = { 'WWW-Authenticate': 'Bearer realm="login"' };
  return problem(
    401,
    'The username or password is wrong.',
    { attemptsRemaining, retryAfterSeconds, siteWide },
    headers,
  );
}
