import type { APIGatewayProxyEvent } from 'aws-lambda';
import { deviceCookie, devicesIn, redeem } from '../../http/device-cookie.js';
import { problem, refusalProblem } from '../../http/problem.js';
import type { HttpResponse } from '../../http/response.js';
import { headersIn } from '../../http/sources/event.js';
import { createLockout } from '../../index.js';
import { withSpareDevice } from '../../lockout/devices.js';
import { type Accounts, findAccount } from './accounts.js';
import { type ApiHandler, apiHandler, json, limitGuard } from './http.js';
import { boundedText, parseBody } from './json-body.js';
import { openLink } from './links.js';
import { LOCKOUT_NAME, loginLockout, MAIL_ROUTES } from './routes.js';
import type { Runtime } from './runtime.js';

/** Trades a mailed link for the device cookie. It changes nothing, so a mail scanner spoils nothing. */
export function unlockHandler(runtime: Runtime, accounts: Pick<Accounts, 'find'>): ApiHandler {
  const lockout = createLockout({ ...runtime.limiterOptions, ...loginLockout(runtime.settings) });

  async function trustBrowser(event: APIGatewayProxyEvent): Promise<HttpResponse> {
    const body = parseBody(event, { token: boundedText('token', 4000) }, "the link's token");
    const link = await openLink(await runtime.keyring(), body.token, runtime.now());
    if (!link) return problem(400, 'This link is not valid, or has expired; ask for a new one.', { reason: 'invalid' });
    const { username, device } = link;
    const held = devicesIn(LOCKOUT_NAME, headersIn(event));
    // A link of format version 2 names no account, so it cannot be checked. It goes behind the browser's own tokens.
    if (username === undefined) return withCookie(json({}), deviceCookie(LOCKOUT_NAME, withSpareDevice(held, device)));

    const [account, redeemed] = await Promise.all([
      findAccount(accounts, username),
      redeem(lockout, held, { resource: username, device }),
    ]);
    const { cookie, wasTrusted, retryAfterSeconds } = redeemed;
    const isActive = account !== undefined && !account.disabled;
    if (isActive && cookie) return withCookie(json({ username, wasTrusted }), cookie);
    if (isActive && retryAfterSeconds) return refusalProblem({ reason: 'locked', retryAfterSeconds });
    return problem(400, 'This link no longer works; sign in, or ask for a new one.', { reason: 'void' });
  }
  return apiHandler(runtime, trustBrowser).use(limitGuard(MAIL_ROUTES.unlock, runtime));
}

function withCookie(response: HttpResponse, cookie: string): HttpResponse {
  return { ...response, multiValueHeaders: { 'Set-Cookie': [cookie] } };
}
