// Keeps a contributor's AWS account, and everything else beyond loopback, out of the tests' reach.
import { Socket } from 'node:net';
import { devNull } from 'node:os';
import { OFFLINE_ENVIRONMENT } from '../../src/app/local/aws.js';

for (const name of Object.keys(process.env)) {
  if (name.startsWith('AWS_')) delete process.env[name];
}
Object.assign(process.env, OFFLINE_ENVIRONMENT, { AWS_CONFIG_FILE: devNull, AWS_SHARED_CREDENTIALS_FILE: devNull });

const { connect } = Socket.prototype;
Socket.prototype.connect = function (...args) {
  const [first, second] = args.flat();
  const host = typeof first === 'object' ? first.host : typeof second === 'string' && second;
  if (host && !/^(127\.[\d.]+|localhost|::1)$/.test(host)) throw new Error(`A test tried to reach ${host}.`);
  return connect.apply(this, args);
};
