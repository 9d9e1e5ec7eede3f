import type { Reason, Refusal } from '../base/refusal.js';
import type { HttpResponse } from '../http/response.js';

const TITLES = {
  400: 'Bad Request',
  401: 'Unauthorized',
  403: 'Forbidden',
  404: 'Not Found',
  429: 'Too Many Requests',
  500: 'Internal Server Error',
  503: 'Service Unavailable',
} as const;

export type ProblemStatus = keyof typeof TITLES;

export interface Problem extends HttpResponse {
  readonly statusCode: ProblemStatus;
  readonly headers: Record<string, string>;
  readonly body: string;
}

const DETAILS: Readonly<Record<Reason, string>> = {
  locked: 'Too many failed attempts.',
  busy: 'Other attempts are in progress.',
  rate: 'Too many requests.',
  challenge: 'Solve the CAPTCHA to continue.',
  denied: 'Requests from this network are not accepted.',
  unavailable: 'The service is unavailable for the moment.',
};

const BAN_DETAIL = 'Requests from this network are not accepted until the wait is over.';
const SITE_DETAIL = 'Sign-ins from new devices are paused for everyone.';

/** An RFC 9457 reply. */
export function problem(
  status: ProblemStatus,
  detail: string,
  members: object = {},
  headers: Readonly<Record<string, string>> = {},
): Problem {
  return {
    statusCode: status,
    headers: { 'Content-Type': 'application/problem+json', 'Cache-Control': 'no-store', ...headers },
    body: JSON.stringify({ type: 'about:blank', title: TITLES[status], status, detail, ...members }),
  };
}

/** Every 429 of every layer is built here, so none can lack Retry-After. The rule's name stays private. */
export function refusalProblem(
  {
    reason,
    retryAfterSeconds,
    rule,
    siteWide,
  }: Pick<Refusal, 'reason' | 'retryAfterSeconds' | 'siteWide'> & { readonly rule?: string },
  headers: Readonly<Record<string, string>> = {},
): Problem {
  const status = reason === 'unavailable' ? 503 : 429;
  // A ban ends when the wait does. The deny list has no end, and its wait only says when to ask again.
  const isBan = reason === 'denied' && rule === 'ban';
  const isPause = reason === 'locked' && siteWide;
  const detail = isBan ? BAN_DETAIL : isPause ? SITE_DETAIL : DETAILS[reason];
  const members = { reason, retryAfterSeconds, ...(isBan && { banned: true }), ...(siteWide && { siteWide }) };
  return problem(status, detail, members, { 'Retry-After': String(retryAfterSeconds), ...headers });
}
