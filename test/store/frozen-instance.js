// One Lambda instance: it serves a request to warm up, then the one in its arguments, and is stopped at that reply.
import { writeSync } from 'node:fs';
import { createLockout, createRateLimiter } from 'lambda-limiter';
import { dynamoStore } from 'lambda-limiter/dynamodb';

const { tableName, secret, work } = JSON.parse(process.argv[2]);
const store = dynamoStore({ tableName, timeoutMs: 100_000 });
const shared = { store, secret, onEvent() {} };
const lockout = createLockout({ name: 'login', ...shared });
const limiter = createRateLimiter({ name: 'api', limit: 10_000, window: 'calendar-month', ...shared });

async function signIn(request) {
  const attempt = await lockout.begin(request);
  if (attempt.allowed) await attempt.settle('success');
  return attempt;
}

await signIn({ resource: 'other', ip: '192.0.2.9' });
await limiter.take('other');
store.timeoutMs = 1000;
process.send('warm');

process.once('message', async () => {
  const reply = await (work.signIn ? signIn(work.signIn) : limiter[work.method]('k', work.argument));
  writeSync(1, `${JSON.stringify(reply)}\n`);
  process.kill(process.pid, 'SIGSTOP');
});
