// Stands in for the Lambda runtime under `npm start`: loads the bundles named as arguments, and serves the gateway.
import { basename, dirname } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Invocation, ReplicaMessage } from '../../src/app/local/replicas.js';
import type { HttpResponse } from '../../src/http/response.js';

const TIMEOUT_MS = 20_000;

const send = (message: ReplicaMessage): unknown => process.send?.(message);

// Ctrl-C reaches every process, but the gateway stops its replicas itself. If it is killed, they follow.
process.on('SIGINT', () => {});
process.on('disconnect', () => process.exit());

const handlers = new Map<string, (event: unknown, context: object) => Promise<HttpResponse>>();
for (const file of process.argv.slice(2)) {
  handlers.set(basename(dirname(file)), (await import(pathToFileURL(file).href)).handler);
}

process.on('message', async ({ id, handler, event }: Invocation) => {
  const endsAtMs = Date.now() + TIMEOUT_MS;
  const context = {
    functionName: handler,
    awsRequestId: event.requestContext.requestId,
    getRemainingTimeInMillis: (): number => endsAtMs - Date.now(),
  };
  try {
    send({ id, response: await handlers.get(handler)?.(event, context) });
  } catch (error) {
    console.error(error);
    send({ id });
  }
});
send('ready');
