import type { APIGatewayProxyEvent } from 'aws-lambda';
import { type ApiHandler, apiHandler, json, limitGuard } from './http.js';
import { routeTable } from './routes.js';
import type { Runtime } from './runtime.js';

/** The internal route: tells a service who it is, under that service's own quota. */
export function whoamiHandler(runtime: Runtime, keyIdByService: Readonly<Record<string, string>>): ApiHandler {
  const serviceByKeyId = new Map(Object.entries(keyIdByService).map(([service, keyId]) => [keyId, service]));
  const serviceOf = (event: APIGatewayProxyEvent): string | undefined => {
    const keyId = event.requestContext.identity.apiKeyId;
    return keyId ? (serviceByKeyId.get(keyId) ?? `key:${keyId}`) : undefined;
  };
  return apiHandler(runtime, async (event: APIGatewayProxyEvent) => json({ service: serviceOf(event) })).use(
    limitGuard(routeTable(runtime.settings).whoami, runtime, serviceOf),
  );
}
