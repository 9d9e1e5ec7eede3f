import type { APIGatewayProxyEvent } from 'aws-lambda';
import { toWaitSeconds } from '../../base/duration.js';
import { printable } from '../../base/text.js';
import type { HttpResponse } from '../../http/response.js';
import { at } from '../../http/sources/lookup.js';
import { createLockout, createRateLimiter } from '../../index.js';
import { internalsOf } from '../../limiter/internals.js';
import type { RateInternals } from '../../rate/pending-take.js';
import { type Accounts, mailAddressOf } from './accounts.js';
import { type ApiHandler, apiHandler, json, limitGuard } from './http.js';
import { parseBody, username } from './json-body.js';
import { sealLink } from './links.js';
import type { Mail, SendMail } from './mail.js';
import { mailKey } from './mail-quota.js';
import { loginLockout, MAIL_QUOTA, MAIL_ROUTES } from './routes.js';
import type { Runtime } from './runtime.js';

/** Every reply takes this long, so its timing does not say whether there was a mail to send. */
const REPLY_AFTER_MS = 1500;

export interface UnlockLinkParts {
  readonly accounts: Pick<Accounts, 'find'>;
  readonly sendMail: SendMail;
  /** Never from the request, whose Host header the client chooses. */
  readonly pageUrl: string;
}

export function unlockLinkHandler(runtime: Runtime, { accounts, sendMail, pageUrl }: UnlockLinkParts): ApiHandler {
  const { settings, limiterOptions, logger } = runtime;
  const lockout = createLockout({ ...limiterOptions, ...loginLockout(settings) });
  // From memory, each instance would send three mails of its own.
  const mails = createRateLimiter({ ...limiterOptions, ...MAIL_QUOTA, onStoreError: 'deny' });

  async function mailLink(name: string): Promise<void> {
    const [account, keyring] = await Promise.all([accounts.find(name), runtime.keyring()]);
    const to = account && !account.disabled && mailAddressOf(account);
    if (!to) return;
    const device = await lockout.trust({ resource: name });
    const key = mailKey(name, device, runtime.now());
    const taken = await mails.take(key);
    if (!taken.allowed) return;
    const sealed = await sealLink(keyring, { device, username: name }, runtime.now());
    await sendMail(linkMail(to, name, `${pageUrl}#unlock=${sealed}`)).catch(async (error: unknown) => {
      // SES answered, so no mail went, and the owner keeps this one of the three.
      if (at(error, '$metadata', 'httpStatusCode')) await taken.settle(0);
      throw error;
    });
  }

  function reportUnsent(error: unknown): void {
    // Only the error's name, because SES quotes the address in its messages.
    const cause = String(at(error, 'code') ?? at(error, 'name'));
    internalsOf(mails).report({ type: 'mail-failed', message: 'The unlock link was not sent', cause });
  }

  async function answer(event: APIGatewayProxyEvent): Promise<HttpResponse> {
    const body = parseBody(event, { username }, 'a username');
    const waited = new Promise((resolve) => setTimeout(resolve, REPLY_AFTER_MS));
    let isDone = false;
    mailLink(body.username)
      .catch(reportUnsent)
      .finally(() => {
        isDone = true;
      });
    await waited;
    if (!isDone) logger.warn('The unlock link was still being sent when the reply was due, and may be late or lost');
    const { limit, windowMs } = internalsOf<Required<RateInternals>>(mails).quota();
    const detail =
      'If that account has an email address and has not reached its limit of mails, we try to send it a link. ' +
      'If none arrives, use the newest that did, or contact support.';
    return { ...json({ detail, limit, windowSeconds: toWaitSeconds(windowMs) }), statusCode: 202 };
  }

  return apiHandler(runtime, answer).use(limitGuard(MAIL_ROUTES.unlockLink, runtime));
}

function linkMail(to: string, name: string, link: string): Mail {
  const lines = [
    `Someone asked for a way to sign in to the account "${printable(name)}".`,
    'Open this link within an hour, in the browser where you want to sign in:',
    link,
    'That browser can then sign in while the account is locked. You still need your password.',
    'If you did not ask for this, someone may be guessing your password. Do not pass the link on.',
  ];
  return { to, subject: 'Your link to sign in', text: `${lines.join('\n\n')}\n` };
}
