// Reads the Lambda events of REST and HTTP APIs, Function URLs, ALBs, VPC Lattice and authorizers.
import { isRecord } from '../../base/validate.js';
import type { Authorization, Body, ClientRequest, Connection, HeaderLines } from '../request.js';
import { connectionIn, throughBalancer } from './connections.js';
import { linesIn, toHeaderLines } from './headers.js';
import { at, textAt } from './lookup.js';

export function readEvent(event: unknown): ClientRequest {
  const headers = headersIn(event);
  const method = textAt(event, 'httpMethod') ?? textAt(event, 'requestContext', 'http', 'method');
  return {
    method: method ?? textAt(event, 'method') ?? '',
    paths: pathsIn(event),
    query: queryIn(event),
    headers,
    authorization: authorizationIn(event),
    ...connectionOf(event, headers),
  };
}

export function headersIn(event: unknown): HeaderLines {
  const headers = toHeaderLines(at(event, 'headers'));
  for (const [name, lines] of toHeaderLines(at(event, 'multiValueHeaders'))) headers.set(name, lines);
  // Payload 2.0 has the cookies apart.
  const cookies = linesIn(at(event, 'cookies'));
  if (cookies.length > 0) headers.set('cookie', [...cookies, ...(headers.get('cookie') ?? [])]);
  return headers;
}

export function bodyIn(event: unknown): Body {
  const body = at(event, 'body');
  if (typeof body !== 'string') return typeof body === 'object' && body !== null ? body : undefined;
  const isEncoded = at(event, 'isBase64Encoded') === true || at(event, 'is_base64_encoded') === true;
  return isEncoded ? Buffer.from(body, 'base64').toString() : body;
}

function connectionOf(event: unknown, headers: HeaderLines): Connection {
  // VPC Lattice's first version has no context.
  if (at(event, 'raw_path') !== undefined) return throughBalancer('lattice', headers);
  const version = at(event, 'version');
  const connection = connectionIn(at(event, 'requestContext'), headers, version === undefined);
  if (connection.source === 'alb' && isRecord(at(event, 'multiValueHeaders'))) {
    return { ...connection, source: 'alb-multi-value' };
  }
  const isHttp = ['requestContext', 'headers'].some((name) => isRecord(at(event, name))) || textAt(event, 'httpMethod');
  if (!isHttp) return { ...connection, source: 'other' };
  return version === '2.0' && connection.source === 'rest-api' ? { ...connection, source: 'http-api' } : connection;
}

function authorizationIn(event: unknown): Authorization | undefined {
  if (textAt(event, 'methodArn')) return { form: 'policy', arn: textAt(event, 'methodArn') };
  if (textAt(event, 'routeArn')) return { form: 'simple-or-policy', arn: textAt(event, 'routeArn') };
  return textAt(event, 'authorizationToken') ? { form: 'appsync' } : undefined;
}

/** The path as sent, then without a stage, then the gateway's route filled in, which has no base path either. */
function pathsIn(event: unknown): string[] {
  const sent = textAt(event, 'path') ?? textAt(event, 'rawPath') ?? textAt(event, 'raw_path');
  const stage = `/${textAt(event, 'requestContext', 'stage')}/`;
  const template = textAt(event, 'resource') ?? textAt(event, 'routeKey')?.split(' ')[1];
  const filled = template?.replace(/\{([^}+]+)(\+?)\}/g, (_, name: string, isRest: string) => {
    const value = at(event, 'pathParameters', name);
    return isRest ? String(value ?? sent) : '{}';
  });
  const unstaged = textAt(event, 'rawPath')?.startsWith(stage) ? sent?.slice(stage.length - 1) : undefined;
  return [sent, unstaged, filled].filter((path) => path !== undefined).map((path) => path.replace(/\?.*/s, ''));
}

/** An event with one value for each parameter cannot repeat one, so its query is left out. */
function queryIn(event: unknown): string {
  const lists = at(event, 'multiValueQueryStringParameters');
  if (!isRecord(lists)) return textAt(event, 'rawQueryString') ?? '';
  const query = new URLSearchParams();
  for (const [name, values] of Object.entries(lists)) {
    for (const value of [values].flat()) query.append(name, String(value));
  }
  return query.toString();
}
