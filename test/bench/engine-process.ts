// dynalite and the counting proxy, in a process of their own so that their CPU time is not the limiters'.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setTimeout } from 'node:timers/promises';
import { startDynamo } from '../../src/app/local/aws.js';
import { LOOPBACK } from '../../src/app/local/loopback.js';
import { startSecretsManager } from '../../src/app/local/secrets-manager.js';
import { startProxy } from '../support/dynamo-proxy.js';
import { SECRET } from '../support/world.js';

/** Stands in for what a real service costs a cold instance: 30 ms for a new connection, and 5 ms for a request. */
async function farAway({ url }) {
  const server = createServer(async (socket) => {
    socket.on('error', () => {});
    await setTimeout(30);
    const upstream = connect(new URL(url).port, LOOPBACK).on('error', () => {});
    socket.setNoDelay().on('data', (chunk) => setTimeout(5).then(() => upstream.write(chunk)));
    socket.on('close', () => upstream.destroy());
    upstream.setNoDelay().pipe(socket);
  });
  await once(server.listen(0, LOOPBACK), 'listening');
  return `http://${LOOPBACK}:${server.address().port}`;
}

const engine = await startDynamo();
const proxy = await startProxy(engine.url, { delayMs: 5 });
const farEndpoints = {
  AWS_ENDPOINT_URL_DYNAMODB: await farAway(engine),
  AWS_ENDPOINT_URL_SECRETS_MANAGER: await farAway(await startSecretsManager({ key: SECRET })),
};

process.on('disconnect', () => process.exit());
process.on('message', () => process.send(proxy.calls.splice(0).map(({ action }) => action)));
process.send({ endpoint: proxy.url, farEndpoints });
