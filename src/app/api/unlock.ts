import type { APIGatewayProxyEvent } from 'aws-lambda';
import { deviceCookie } from '../../http/device-cookie.js';
import { problem } from '../../http/problem.js';
import type { HttpResponse } from '../../http/response.js';
import { type ApiHandler, apiHandler, limitGuard } from './http.js';
import { boundedText, parseBody } from './json-body.js';
import { openLink } from './links.js';
import { LOCKOUT_NAME, MAIL_ROUTES } from './routes.js';
import type { Runtime } from './runtime.js';

/** Trades a mailed link's token for the device cookie. It changes nothing, so a mail scanner spoils nothing. */
export function unlockHandler(runtime: Runtime): ApiHandler {
  async function trustBrowser(event: APIGatewayProxyEvent): Promise<HttpResponse> {
    const { token } = parseBody(event, { token: boundedText('token', 2000) }, "the link's token");
    const device = await openLink(await runtime.secret(), token, runtime.now());
    if (!device) return problem(400, 'This link is not valid, or has expired; ask for a new one.');
    const multiValueHeaders = { 'Set-Cookie': [deviceCookie(LOCKOUT_NAME, device, event)] };
    return { statusCode: 204, headers: { 'Cache-Control': 'no-store' }, multiValueHeaders, body: '' };
  }
  return apiHandler(runtime, trustBrowser).use(limitGuard(MAIL_ROUTES.unlock, runtime));
}
