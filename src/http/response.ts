import { at } from './sources/lookup.js';

/** A reply as API Gateway, a Function URL, an ALB or VPC Lattice takes it from a function. */
export interface HttpResponse {
  statusCode: number;
  headers?: Record<string, string>;
  multiValueHeaders?: Record<string, string[]>;
  cookies?: string[];
  body?: string;
  isBase64Encoded?: boolean;
}

export function isHttpResponse(response: unknown): response is HttpResponse {
  return at(response, 'statusCode') !== undefined;
}

export const EXPOSE_HEADERS = 'Access-Control-Expose-Headers';

/** The value for Access-Control-Expose-Headers that also lets scripts read the limiter's headers among `names`. */
export function exposing(listed: string | null | undefined, names: readonly string[]): string {
  const ours = names.filter((name) => /retry-after|ratelimit/i.test(name));
  return [...new Set([...(listed?.split(/\s*,\s*/) ?? []), ...ours])].join(', ');
}
