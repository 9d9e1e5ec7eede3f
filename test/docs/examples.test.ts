import { AdminInitiateAuthCommand, CognitoIdentityProviderClient } from '@aws-sdk/client-cognito-identity-provider';
import { mockClient } from 'aws-sdk-client-mock';
import { describe, expect, test } from 'vitest';
import { cognitoLogin } from '../../docs/examples/cognito-login.js';
import { codeChecker } from '../../docs/examples/one-time-code.js';
import { linkHandler } from '../../docs/examples/protected-link.js';
import { lambdaContext, restEvent } from '../support/events.js';
import { addressNumber, attempt, createWorld, inTurn } from '../support/world.js';

describe('a one-time code', () => {
  test('locks after 3 wrong guesses, a resend and 2 more', async () => {
    let current = '111111';
    const check = codeChecker(createWorld().options(), async (_, code) => code === current);
    expect(await check('alice', current)).toBe(true);
    await inTurn(3, () => check('alice', '000000'));
    current = '222222';
    await inTurn(2, () => check('alice', '000000'));
    expect(await check('alice', current)).toMatchObject({ reason: 'locked', retryAfterSeconds: 900 });
  });

  test('refuses the sixth guess from six addresses', async () => {
    const world = createWorld();
    const elsewhere = world.lockout({ name: 'one-time-code', rules: { owner: { by: 'resource', mode: 'enforce' } } });
    await inTurn(5, (index) => attempt(elsewhere, 'failure', { resource: 'alice', ip: addressNumber(index) }));
    expect(await codeChecker(world.options(), async () => true)('alice', '000000')).toMatchObject({ reason: 'locked' });
  });
});

test('a protected link keeps ids apart by case', async () => {
  const handler = linkHandler(createWorld().options(), async (id, password) => password === 'open' && `/${id}`);
  const open = async (id, body) =>
    (await handler({ ...restEvent({ body }), pathParameters: { id } }, lambdaContext())).statusCode;
  await inTurn(5, () => open('FOO', 'wrong'));
  expect([await open('FOO', 'open'), await open('foo', 'open')]).toEqual([429, 303]);
});

test("a Cognito login counts wrong passwords, and not the provider's outages", async () => {
  const cognito = mockClient(CognitoIdentityProviderClient);
  const handler = cognitoLogin(createWorld().options(), new CognitoIdentityProviderClient({}), {});
  const body = { username: 'alice', password: 'any' };
  const statuses = (count) =>
    inTurn(count, async () => (await handler(restEvent({ body }), lambdaContext())).statusCode);

  cognito.on(AdminInitiateAuthCommand).rejects({ name: 'TooManyRequestsException' });
  expect(await statuses(6)).toEqual(Array(6).fill(503));
  cognito.on(AdminInitiateAuthCommand).resolves({ AuthenticationResult: { IdToken: 't' } });
  expect(await statuses(1)).toEqual([200]);
  cognito.on(AdminInitiateAuthCommand).rejects({ name: 'NotAuthorizedException' });
  expect(await statuses(6)).toEqual([401, 401, 401, 401, 401, 429]);
  expect(cognito.calls()).toHaveLength(12);
});
