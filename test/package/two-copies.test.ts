// An app may hold two copies of the package, such as one in a layer and one in its bundle. Here the guards come
// from the built package, and everything else from the source.
import middy from '@middy/core';
import * as built from 'lambda-limiter/middy';
import { expect, test } from 'vitest';
import { byStatus } from '../../src/middy/index.js';
import { authorizerEvent, lambdaContext, restEvent } from '../support/events.js';
import { FRONT_ENDS } from '../support/front-ends.js';
import { createWorld } from '../support/world.js';

const statusUnder = async (guard) => (await FRONT_ENDS.middy.serve([guard], () => 200)(restEvent())).status;

test("a guard answers a bad username with a 400 also for the other copy's lockout", async () => {
  const options = { resource: () => 'x'.repeat(5000), outcome: byStatus({ success: [200] }) };
  expect(await statusUnder(built.lockoutGuard(createWorld().lockout(), options))).toBe(400);
});

test("a guard answers a cost that can never fit with a 400 also for the other copy's limiter", async () => {
  expect(await statusUnder(built.rateLimitGuard(createWorld().limiter(), { cost: () => 101 }))).toBe(400);
});

test("a guard warns of the other copy's byStatus on an authorizer", async () => {
  const world = createWorld();
  const guard = built.lockoutGuard(world.lockout(), { resource: () => 'k', outcome: byStatus({ success: [200] }) });
  await middy(async () => ({ policyDocument: {} })).use(guard)(authorizerEvent(), lambdaContext());
  expect(world.eventsOf('misconfigured')).toMatchObject([{ code: 'NO_STATUS' }]);
});
