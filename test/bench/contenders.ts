// Both limiters behind one face. An instance says whether a guess reached the check, or a call was admitted.
import { DynamoDB } from '@aws-sdk/client-dynamodb';
import { createConcurrencyLimiter, createLockout, createRateLimiter, recommendedRules, takeAll } from 'lambda-limiter';
import { dynamoStore } from 'lambda-limiter/dynamodb';
import { RateLimiterDynamo } from 'rate-limiter-flexible';
import { attempt, SECRET } from '../support/world.js';

const THREE_LIMITS = [
  [1000, 60],
  [10_000, 3600],
  [100_000, 86_400],
];

export function ours(endpoint, now = Date.now) {
  const store = dynamoStore({ tableName: 'ours', client: new DynamoDB({ endpoint }), timeoutMs: 60_000 });
  const shared = { store, secret: SECRET, now, onEvent() {} };
  const { pair, address, account } = recommendedRules({ account: 'enforce' });
  const oneRule = createLockout({ ...shared, name: 'login' });
  const threeRules = createLockout({ ...shared, name: 'three', rules: { pair, address, account } });
  const limiter = createRateLimiter({ ...shared, name: 'api', limit: 100, window: '1m' });
  const three = THREE_LIMITS.map(([limit, s]) =>
    createRateLimiter({ ...shared, name: `${s}`, limit, window: `${s}s` }),
  );
  const tokens = createRateLimiter({ ...shared, name: 'tokens', limit: 1e6, window: 'calendar-month' });
  const inFlight = createConcurrencyLimiter({ ...shared, name: 'work', limit: 3, maxHold: '30s' });

  const signInTo = (lockout) => async (resource, ip, isRight) =>
    (await attempt(lockout, isRight ? 'success' : 'failure', { resource, ip, guess: `${Math.random()}` })).allowed;
  return {
    oneRule: signInTo(oneRule),
    threeRules: signInTo(threeRules),
    call: async (key) => (await limiter.take(key)).allowed,
    busyCall: async (key) => (await three[0].take(key)).allowed,
    callUnderThree: async (key) => (await takeAll(three.map((one) => ({ limiter: one, key })))).allowed,
    meter: async (key, cost) => (await tokens.take(key, { cost: 100 })).settle(cost),
    hold: async (key) => (await inFlight.take(key)).release(),
  };
}

/** As in our lockout, a guess is counted before it is checked. Each instance also keeps a block in memory. */
export function peer(endpoint) {
  const shared = { storeClient: new DynamoDB({ endpoint }), tableName: 'peer', tableCreated: true, ttlSet: true };
  const blocking = (keyPrefix, points, duration, blockDuration) =>
    new RateLimiterDynamo({
      ...shared,
      ...{ keyPrefix, points, duration, blockDuration },
      ...{ inMemoryBlockOnConsumed: points + 1, inMemoryBlockDuration: blockDuration },
    });
  const counting = (keyPrefix, points, duration) =>
    new RateLimiterDynamo({ ...shared, keyPrefix, points, duration, inMemoryBlockOnConsumed: points });
  const pair = blocking('pair', 5, 300, 300);
  const address = blocking('address', 100, 86_400, 900);
  const account = blocking('account', 100, 20 * 86_400, 20 * 86_400);
  const limiter = counting('api', 100, 60);
  const three = THREE_LIMITS.map(([limit, seconds]) => counting(`${seconds}`, limit, seconds));
  const admits = (...consuming) =>
    Promise.all(consuming).then(
      () => true,
      (refusal) => (refusal instanceof Error ? Promise.reject(refusal) : false),
    );
  return {
    async oneRule(resource, ip, isRight) {
      const isAllowed = await admits(pair.consume(`${resource}_${ip}`));
      if (isAllowed && isRight) await pair.delete(`${resource}_${ip}`);
      return isAllowed;
    },
    // The pair goes first, so that a locked client spends nothing of the other two.
    async threeRules(resource, ip, isRight) {
      const key = `${resource}_${ip}`;
      const isAllowed =
        (await admits(pair.consume(key))) && (await admits(address.consume(ip), account.consume(resource)));
      if (isAllowed && isRight) await Promise.all([pair.delete(key), address.reward(ip), account.reward(resource)]);
      return isAllowed;
    },
    call: (key) => admits(limiter.consume(key)),
    busyCall: (key) => admits(three[0].consume(key)),
    callUnderThree: (key) => admits(...three.map((one) => one.consume(key))),
  };
}
