import { randomUUID } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import type { APIGatewayEventIdentity, APIGatewayProxyEvent } from 'aws-lambda';
import { type Route, STAGE_NAME } from '../api/routes.js';

export interface Incoming {
  readonly request: IncomingMessage;
  readonly route: Route;
  readonly query: URLSearchParams;
  readonly body: string;
  readonly apiKeyId: string | undefined;
}

/** The event that a REST API's Lambda proxy integration would send. */
export function toProxyEvent({ request, route, query, body, apiKeyId }: Incoming): APIGatewayProxyEvent {
  const sourceIp = request.socket.remoteAddress ?? '';
  const lines = request.rawHeaders.flatMap((name, index, all): [string, string][] =>
    index % 2 === 0 && name.toLowerCase() !== 'x-forwarded-for' ? [[name, all[index + 1] ?? '']] : [],
  );
  lines.push(['X-Forwarded-For', [request.headers['x-forwarded-for'] ?? [], sourceIp].flat().join(', ')]);
  const identity = { sourceIp, apiKeyId: apiKeyId ?? null, userAgent: request.headers['user-agent'] ?? null };
  return {
    resource: route.path,
    path: route.path,
    httpMethod: route.method,
    headers: Object.fromEntries(lines),
    multiValueHeaders: grouped(lines),
    queryStringParameters: query.size > 0 ? Object.fromEntries(query) : null,
    multiValueQueryStringParameters: query.size > 0 ? grouped([...query]) : null,
    pathParameters: null,
    stageVariables: null,
    body: body === '' ? null : body,
    isBase64Encoded: false,
    requestContext: {
      accountId: '000000000000',
      apiId: 'local',
      authorizer: undefined,
      domainName: request.headers.host,
      httpMethod: route.method,
      identity: identity as APIGatewayEventIdentity,
      path: `/${STAGE_NAME}${route.path}`,
      protocol: 'HTTP/1.1',
      requestId: randomUUID(),
      requestTimeEpoch: Date.now(),
      resourceId: 'local',
      resourcePath: route.path,
      stage: STAGE_NAME,
    },
  };
}

function grouped(pairs: readonly (readonly [string, string])[]): Record<string, string[]> {
  const groups = new Map<string, string[]>();
  for (const [name, value] of pairs) groups.set(name, [...(groups.get(name) ?? []), value]);
  return Object.fromEntries(groups);
}
