// Both limiters behind one face. An instance says whether a guess reached the check, or a call was admitted.
import { DynamoDB } from '@aws-sdk/client-dynamodb';
import { createConcurrencyLimiter, createLockout, createRateLimiter } from 'lambda-limiter';
import { dynamoStore } from 'lambda-limiter/dynamodb';
import { RateLimiterDynamo } from 'rate-limiter-flexible';
import { attempt, SECRET } from '../support/world.js';

const IP = '203.0.113.7';

export function ours(endpoint, now = Date.now) {
  const store = dynamoStore({ tableName: 'ours', client: new DynamoDB({ endpoint }), timeoutMs: 60_000 });
  const shared = { store, secret: SECRET, now, onEvent() {} };
  const lockout = createLockout({ ...shared, name: 'login' });
  const limiter = createRateLimiter({ ...shared, name: 'api', limit: 100, window: '1m' });
  const tokens = createRateLimiter({ ...shared, name: 'tokens', limit: 1e6, window: 'calendar-month' });
  const inFlight = createConcurrencyLimiter({ ...shared, name: 'work', limit: 3, maxHold: '30s' });
  return {
    signIn: async (resource, isRight) =>
      (await attempt(lockout, isRight ? 'success' : 'failure', { resource, ip: IP })).allowed,
    call: async (key) => (await limiter.take(key)).allowed,
    meter: async (key, cost) => (await tokens.take(key, { cost: 100 })).settle(cost),
    hold: async (key) => (await inFlight.take(key)).release(),
  };
}

/** Five failures, then a block of five minutes that each instance also keeps in memory. */
const FULL_BLOCK = { blockDuration: 300, inMemoryBlockOnConsumed: 6, inMemoryBlockDuration: 300 };

export const peer = (endpoint) => peerWith(endpoint, FULL_BLOCK);

/** Cheaper, and weaker: the block ends with the window that the first failure opened. */
export const peerUntilWindowEnds = (endpoint) => peerWith(endpoint, { inMemoryBlockOnConsumed: 5 });

function peerWith(endpoint, block) {
  const shared = { storeClient: new DynamoDB({ endpoint }), tableName: 'peer', tableCreated: true, ttlSet: true };
  const lockout = new RateLimiterDynamo({ ...shared, keyPrefix: 'login', points: 5, duration: 300, ...block });
  const limiter = new RateLimiterDynamo({ ...shared, points: 100, duration: 60, inMemoryBlockOnConsumed: 100 });
  const admits = (consuming) =>
    consuming.then(
      () => true,
      (refusal) => (refusal instanceof Error ? Promise.reject(refusal) : false),
    );
  return {
    async signIn(resource, isRight) {
      const isAllowed = await admits(lockout.consume(`${resource}_${IP}`));
      if (isAllowed && isRight) await lockout.delete(`${resource}_${IP}`);
      return isAllowed;
    },
    call: (key) => admits(limiter.consume(key)),
  };
}
