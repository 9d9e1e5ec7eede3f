// dynalite and the counting proxy, in a process of their own so that their CPU time is not the limiters'.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { createServer } from 'node:tls';
import { startDynamo } from '../../src/app/local/aws.js';
import { LOOPBACK } from '../../src/app/local/loopback.js';
import { startSecretsManager } from '../../src/app/local/secrets-manager.js';
import { startProxy } from '../support/dynamo-proxy.js';
import { SECRET } from '../support/world.js';
import { createBiller } from './billing.js';

const folder = mkdtempSync(join(tmpdir(), 'lambda-limiter-bench-'));
const [keyFile, certificateFile] = ['key.pem', 'certificate.pem'].map((name) => join(folder, name));
const request = `req -x509 -newkey rsa:2048 -nodes -subj /CN=bench -addext subjectAltName=IP:${LOOPBACK}`;
execFileSync('openssl', [...request.split(' '), '-keyout', keyFile, '-out', certificateFile], { stdio: 'ignore' });

/** Puts TLS in front of a service. */
async function overTls({ url }, delayMs) {
  const server = createServer({ key: readFileSync(keyFile), cert: readFileSync(certificateFile) }, (socket) => {
    const upstream = connect(new URL(url).port, LOOPBACK).on('error', () => {});
    socket.setNoDelay().on('data', (chunk) => setTimeout(delayMs).then(() => upstream.write(chunk)));
    socket.on('error', () => {}).on('close', () => upstream.destroy());
    upstream.setNoDelay().pipe(socket);
  });
  await once(server.listen(0, LOOPBACK), 'listening');
  return `https://${LOOPBACK}:${server.address().port}`;
}

const DELAY_MS = 5;
const proxy = await startProxy((await startDynamo()).url, { delayMs: DELAY_MS });
const tlsEnvironment = {
  NODE_EXTRA_CA_CERTS: certificateFile,
  AWS_ENDPOINT_URL_DYNAMODB: await overTls(proxy, 0),
  AWS_ENDPOINT_URL_SECRETS_MANAGER: await overTls(await startSecretsManager({ key: SECRET }), DELAY_MS),
};
const bill = createBiller();

process.on('disconnect', () => {
  rmSync(folder, { recursive: true });
  process.exit();
});
process.on('message', async () => {
  while (proxy.pending > 0) await setTimeout(DELAY_MS);
  process.send(bill(proxy.calls.splice(0)));
});
process.send({ endpoint: proxy.url, tlsEnvironment });
