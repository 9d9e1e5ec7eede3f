// Events that are not plain HTTP, and results that are not plain responses.
import { Readable } from 'node:stream';
import middy from '@middy/core';
import { describe, expect, test } from 'vitest';
import { byStatus, lockoutGuard, rateLimitGuard } from '../../src/middy/index.js';
import { albEvent, authorizerEvent, httpApiEvent, lambdaContext, latticeEvent } from '../support/events.js';
import { createWorld, inTurn } from '../support/world.js';

const routeArn = 'arn:aws:execute-api:us-east-1:1:api/$default/GET/x';
const httpAuthorizerEvent = () => ({ ...httpApiEvent(), type: 'REQUEST', routeArn });
const POLICY = { principalId: 'alice', policyDocument: { Statement: [{ Effect: 'Allow' }] } };
const DENY = {
  policyDocument: { Statement: [{ Effect: 'Deny' }] },
  context: { retryAfterSeconds: expect.any(Number) },
};

const GUARDS = {
  rateLimitGuard: (options) => rateLimitGuard(createWorld().limiter({ limit: 1 }), { key: () => 'k', ...options }),
  lockoutGuard(options) {
    const lockout = createWorld().lockout({ rules: { one: { by: 'resource', mode: 'enforce', maxFailures: 1 } } });
    return lockoutGuard(lockout, { resource: () => 'k', outcome: () => 'failure', ...options });
  },
};

describe.each(Object.entries(GUARDS))('%s', (_, newGuard) => {
  /** Asserts that the first call's result is untouched, and gives the second, which is refused. */
  async function refusalOf(toEvent, result, options) {
    const handler = middy(async () => result).use(newGuard(options));
    expect(await handler(toEvent(), lambdaContext())).toBe(result);
    return handler(toEvent(), lambdaContext());
  }

  test.each([
    ['a REST authorizer', authorizerEvent, POLICY, DENY],
    ['a token authorizer', () => ({ type: 'TOKEN', authorizationToken: 't', methodArn: routeArn }), POLICY, DENY],
    ['a simple HTTP API authorizer', httpAuthorizerEvent, { isAuthorized: true }, { isAuthorized: false }],
    ['an HTTP API authorizer with policies', httpAuthorizerEvent, POLICY, DENY],
    [
      'an AppSync authorizer',
      () => ({ authorizationToken: 't', requestContext: {} }),
      { isAuthorized: true },
      { isAuthorized: false, ttlOverride: 0 },
    ],
  ])('%s gets its own kind of denial', async (_, toEvent, result, expected) => {
    expect(await refusalOf(toEvent, result)).toMatchObject(expected);
  });

  test.each([
    [
      'a Cognito trigger',
      { version: '1', triggerSource: 'PreAuthentication_Authentication', request: {}, response: {} },
    ],
    ['an AppSync resolver', { arguments: {}, info: { fieldName: 'f' }, request: { headers: {} } }],
    ['a direct call', { orderId: 7 }],
  ])('%s gets an error with the reason and the wait', async (_, event) => {
    await expect(refusalOf(() => event, { statusCode: 200 })).rejects.toMatchObject({
      reason: expect.stringMatching(/rate|locked/),
      retryAfterSeconds: expect.any(Number),
      message: expect.stringMatching(/"reason":"\w+","retryAfterSeconds":\d+/),
    });
    const onRefused = () => Promise.reject(new Error('Try later'));
    await expect(refusalOf(() => event, {}, { onRefused })).rejects.toThrow('Try later');
  });

  test.each([Buffer.from('bytes'), Readable.from(['a']), new ReadableStream()])(
    'leaves result %# alone on payload 2.0',
    async (result) => {
      expect((await refusalOf(httpApiEvent, result)).statusCode).toBe(429);
    },
  );

  test.each([albEvent, latticeEvent, () => ({ raw_path: '/', method: 'GET', headers: {} })])(
    'says that its reply to %o is not base64',
    async (toEvent) => {
      expect(await refusalOf(toEvent, 'bare')).toMatchObject({ statusCode: 429, isBase64Encoded: false });
    },
  );
});

test('byStatus on an authorizer is warned of', async () => {
  const world = createWorld();
  const guard = lockoutGuard(world.lockout(), { resource: () => 'k', outcome: byStatus({ success: [200] }) });
  await inTurn(2, () => middy(async () => POLICY).use(guard)(authorizerEvent(), lambdaContext()));
  expect(world.eventsOf('misconfigured')).toMatchObject([{ code: 'NO_STATUS' }]);
});

test('an event that was replaced by its body is named as the cause of an unknown client', async () => {
  const world = createWorld();
  const guard = lockoutGuard(world.lockout(), { resource: (body) => body.username, outcome: () => 'success' });
  await middy(async () => ({})).use(guard)({ username: 'alice' }, lambdaContext());
  expect(world.eventsOf('unknown-address')[0].message).toMatch(/replaced the event by its body/);
});
