// An `address` function for a proxy that writes only the standard Forwarded header. Use it only if no request can
// go round that proxy.
import type { APIGatewayProxyEvent } from 'aws-lambda';

export function forwardedFor(event: Pick<APIGatewayProxyEvent, 'multiValueHeaders'>): string | undefined {
  const headers = Object.entries(event.multiValueHeaders);
  const lines = headers.flatMap(([name, values]) => (name.toLowerCase() === 'forwarded' ? (values ?? []) : []));
  // The proxy adds its element last. The client may have written any before it.
  const element = lines.at(-1)?.split(',').at(-1) ?? '';
  // The limiter understands brackets and a port, so only the quotes have to go.
  return /(?:^|;)\s*for="?([^";]+)/i.exec(element)?.[1];
}
