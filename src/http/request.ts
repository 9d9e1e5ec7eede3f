import type { WarningCode } from '../base/events.js';

/** Every line of each header, by its name in lower case. */
export type HeaderLines = ReadonlyMap<string, readonly string[]>;

/** What sent the request, which decides the form of the answer. */
export type Source =
  | 'rest-api'
  /** Payload 2.0, which Function URLs send too. */
  | 'http-api'
  | 'alb'
  /** Such a target group ignores `headers` in a response. */
  | 'alb-multi-value'
  | 'lattice'
  | 'server'
  /** A Cognito trigger, an AppSync resolver or a direct call. */
  | 'other';

/** An authorizer's question: may the caller use this? */
export interface Authorization {
  readonly form: 'policy' | 'simple-or-policy' | 'appsync';
  readonly arn?: string;
}

/** Whom AWS has vouched for. */
export interface Callers {
  readonly hasAuthorizer?: boolean;
  readonly user?: string;
  readonly apiKey?: string;
  readonly iamRole?: string;
}

/** Who is at the other end. */
export interface Connection {
  readonly source: Source;
  /** The client's address, unless the guard's `address` option says otherwise. */
  readonly client: string | undefined;
  /** Why `client` is probably not the client's own address. */
  readonly doubt?: readonly [WarningCode, string];
  /** Whoever connected, then the forwarded entries from nearest to farthest. The client can forge the farther ones. */
  hops(): readonly string[];
  readonly callers: Callers;
}

/** All that the guards need to know of a request, wherever it came from. */
export interface ClientRequest extends Connection {
  readonly method: string;
  /** Each path by which a router may know the request. */
  readonly paths: readonly string[];
  readonly query: string;
  readonly headers: HeaderLines;
  /** Present if the function is an authorizer. */
  readonly authorization?: Authorization;
}

/** A body as text or as a form, or as an object if middleware has parsed it. */
export type Body = string | FormData | object | undefined;

/** Not `instanceof`: naming the global loads Node's whole fetch, which would slow a cold start. */
export function isFormData(value: unknown): value is FormData {
  return Object.prototype.toString.call(value) === '[object FormData]';
}

export function expectsHttp({ source, authorization }: ClientRequest): boolean {
  return source !== 'other' && !authorization;
}

/** Whether a reply can have only one value for each header's name. */
export function takesOneCookie({ source }: Connection): boolean {
  return source === 'alb' || source === 'lattice';
}
