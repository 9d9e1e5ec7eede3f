// How to unit-test a guarded handler: give it a memory store and a clock that the test moves.
import type { APIGatewayProxyEvent, Context } from 'aws-lambda';
import { memoryStore } from 'lambda-limiter';
import { expect, test } from 'vitest';
import { linkHandler } from './protected-link.js';

test('five wrong passwords lock a link for five minutes', async () => {
  let nowMs = Date.UTC(2030, 0);
  const options = { store: memoryStore(), secret: 'x'.repeat(32), now: () => nowMs, onEvent: () => {} };
  const handler = linkHandler(options, async (_id, password) => (password === 'right' ? '/target' : undefined));
  const open = async (body: string): Promise<unknown> => {
    const event: unknown = {
      body,
      pathParameters: { id: 'a' },
      requestContext: { identity: { sourceIp: '192.0.2.1' } },
    };
    return handler(event as APIGatewayProxyEvent, {} as Context, () => {});
  };

  for (let guess = 0; guess < 5; guess++) await open('wrong');
  expect(await open('right')).toMatchObject({ statusCode: 429, headers: { 'Retry-After': '300' } });
  nowMs += 300_000;
  expect(await open('right')).toMatchObject({ statusCode: 303 });
});
