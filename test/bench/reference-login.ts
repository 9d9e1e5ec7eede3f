// The reference stack's /login with all its rules and the live policy, but without the password hash.
import assert from 'node:assert/strict';
import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { loginHandler } from '../../src/app/api/login.js';
import { toSettings } from '../../src/app/api/settings.js';
import { parseSecret } from '../../src/identity/secret-text.js';
import { livePolicy } from '../../src/index.js';
import { dynamoStore } from '../../src/store/dynamodb/index.js';
import { lambdaContext, received, restEvent } from '../support/events.js';
import { addressNumber, createWorld, inTurn, SECRET, times } from '../support/world.js';

/** Assumed list prices in US dollars, for a million of each. */
const PRICES = { write: 0.625, read: 0.125, gateway: 3.5, waf: 0.6, invocation: 0.2, gbSecond: 13.3334, logs: 0.75 };
const [LAMBDA_GB, HASH_MS, COUNT] = [1769 / 1024, 250, 80];

export async function costsOfLogin({ endpoint, measure }) {
  const client = new DynamoDBClient({ endpoint });
  const world = createWorld(() => dynamoStore({ tableName: 'ours', client, timeoutMs: 60_000 }));
  const instances = times(8, () => {
    const limiterOptions = { ...world.options(), policy: livePolicy() };
    const runtime = { settings: toSettings(), logger: { addContext() {} }, limiterOptions };
    return loginHandler({ ...runtime, now: Date.now, keyring: async () => parseSecret(SECRET) }, async (_, password) =>
      password === 'valid' ? 'valid' : 'invalid',
    );
  });
  async function post(n, username, password, more) {
    // The pace that the gateway's throttle lets through.
    world.pass(1 / 50);
    const event = restEvent({ body: { username, password }, ...more });
    return received(await instances[n % 8](event, lambdaContext()));
  }

  async function row(label, answer, send) {
    const { result, writeUnits, readUnits, ms } = await measure(() => inTurn(COUNT, send));
    assert.deepEqual([...new Set(result.map(({ status, body }) => body.reason ?? status))], [answer]);
    const [writesEach, readsEach, msEach] = [writeUnits, readUnits, ms].map((total) => total / COUNT);
    // A request that gets past the limiter also reads its account, and hashes.
    const isChecked = Number(answer === 200 || answer === 401);
    const dynamo = writesEach * PRICES.write + (readsEach + isChecked) * PRICES.read;
    const seconds = (msEach + isChecked * HASH_MS) / 1000;
    const lambda = PRICES.invocation + PRICES.logs + seconds * LAMBDA_GB * PRICES.gbSecond;
    const front = PRICES.gateway + PRICES.waf;
    return { result, cells: [label, writesEach, readsEach, msEach, dynamo, lambda, front, dynamo + lambda + front] };
  }

  const fresh = await row('A sign-in from a new device', 200, (n) =>
    post(n, `u${n}`, 'valid', { ip: addressNumber(n) }),
  );
  const cookieOf = (n) => ({ headers: { cookie: fresh.result[n].headers.get('Set-Cookie') }, ip: addressNumber(n) });
  const known = await row('A sign-in from a known device', 200, (n) => post(n, `u${n}`, 'valid', cookieOf(n)));
  const botnet = await row("A botnet's guess", 401, (n) =>
    post(n, `v${n}`, `wrong ${n}`, { ip: addressNumber(100 + n) }),
  );
  const hammer = (n) => post(n, 'victim', 'invalid');
  await inTurn(5, hammer);
  const locked = await row('A request from a locked client', 'locked', hammer);
  await inTurn(120, hammer);
  const flood = await row("A request over the address's rate limit", 'rate', hammer);
  const blocked = ['A request that WAF blocks', 0, 0, 0, 0, 0, PRICES.waf, PRICES.waf];
  return [...[fresh, known, botnet, locked, flood].map(({ cells }) => cells), blocked];
}
