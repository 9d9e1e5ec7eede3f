import { type Problem, problem, refusalProblem } from '../../http/problem.js';

/** API Gateway's own replies, by response type. It knows no exact wait, so its 429s give a fixed one. */
export const GATEWAY_RESPONSES = {
  THROTTLED: refusalProblem({ reason: 'rate', retryAfterSeconds: 1 }),
  QUOTA_EXCEEDED: refusalProblem({ reason: 'rate', retryAfterSeconds: 3600 }),
  INVALID_API_KEY: problem(403, "Send your service's API key in the x-api-key header."),
  // The gateway's name for a route that does not exist.
  MISSING_AUTHENTICATION_TOKEN: problem(404, 'There is no such route.'),
  DEFAULT_5XX: problem(503, 'The service is unavailable for the moment.', {}, { 'Retry-After': '5' }),
} as const satisfies Record<string, Problem>;
