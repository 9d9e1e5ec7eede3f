import { createServer, type IncomingMessage, type Server } from 'node:http';
import type { HttpResponse } from '../../http/response.js';
import { GATEWAY_RESPONSES } from '../api/gateway-responses.js';
import { type HandlerName, type Route, type RouteTable, STAGE_NAME } from '../api/routes.js';
import { readBody } from './loopback.js';
import { toProxyEvent } from './proxy-event.js';
import type { Replicas } from './replicas.js';

export interface GatewayOptions {
  readonly routes: RouteTable;
  readonly replicas: Pick<Replicas, 'invoke'>;
  readonly log: (line: string) => void;
}

/** The one reply of the gateway's own that AWS does not let a stack change. */
const TOO_LARGE: HttpResponse = { statusCode: 413, body: 'HTTP content length exceeded 10485760 bytes.' };

/** Locally, a service's API key and that key's id are both this. */
export function localApiKey(service: string): string {
  return `local-${service}-key`;
}

/** API Gateway's routing and API keys, without its throttles or WAF. It serves at the root and under the stage. */
export function createGateway({ routes, replicas, log }: GatewayOptions): Server {
  const table = Object.entries(routes) as [HandlerName, Route][];

  async function answer(request: IncomingMessage): Promise<{ response: HttpResponse; by: string }> {
    const [target = '', search] = (request.url ?? '').split(/\?(.*)/s);
    const path = target.replace(new RegExp(`^/${STAGE_NAME}(?=/|$)`), '').replace(/\/$/, '') || '/';
    const [name, route] = table.find(([, route]) => route.method === request.method && route.path === path) ?? [];
    const body = await readBody(request);
    if (!name || !route) return { response: GATEWAY_RESPONSES.MISSING_AUTHENTICATION_TOKEN, by: 'gateway' };
    if (body === undefined) return { response: TOO_LARGE, by: 'gateway' };

    const keys = Object.keys(route.services ?? {}).map(localApiKey);
    const apiKeyId = keys.find((key) => key === request.headers['x-api-key']);
    if (route.services && !apiKeyId) return { response: GATEWAY_RESPONSES.INVALID_API_KEY, by: 'gateway' };

    const event = toProxyEvent({ request, route, query: new URLSearchParams(search), body, apiKeyId });
    const { response = GATEWAY_RESPONSES.DEFAULT_5XX, replica } = await replicas.invoke(name, event);
    return { response, by: `replica ${replica}  ${route.method} ${route.path}` };
  }

  return createServer((request, reply) => {
    answer(request).then(
      ({ response, by }) => {
        for (const [name, value] of Object.entries(response.headers ?? {})) reply.appendHeader(name, value);
        for (const [name, values] of Object.entries(response.multiValueHeaders ?? {})) reply.appendHeader(name, values);
        // A deployed REST API renames this header. Here a client gets it under both names.
        const challenge = reply.getHeader('WWW-Authenticate');
        if (challenge) reply.setHeader('x-amzn-Remapped-WWW-Authenticate', challenge);
        reply.writeHead(response.statusCode).end(response.body);
        log(`${response.statusCode}  ${by}`);
      },
      // The client hung up in the middle of its body.
      () => reply.destroy(),
    );
  });
}
