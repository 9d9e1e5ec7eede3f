import middy6 from '@middy/core';
import httpCors from '@middy/http-cors';
import httpErrorHandler from '@middy/http-error-handler';
import httpJsonBodyParser from '@middy/http-json-body-parser';
import httpSecurityHeaders from '@middy/http-security-headers';
import middy7 from 'middy7';
import { describe, expect, test, vi } from 'vitest';
import { byStatus, lockoutGuard, rateLimitGuard } from '../../src/middy/index.js';
import { albEvent, functionUrlEvent, httpApiEvent, lambdaContext, received, restEvent } from '../support/events.js';
import { createWorld, inParallel, inTurn } from '../support/world.js';

const ORIGIN = 'https://app.example.com';
const guardOptions = {
  resource: (event) => event.body.username,
  outcome: byStatus({ success: [200], ignored: [400, 403, 503] }),
};
const WRONG = { username: 'alice', status: 401 };
const RIGHT = { username: 'alice', status: 200 };
const httpError = (statusCode) => Object.assign(new Error('no'), { statusCode });

describe.each([
  ['middy 6', middy6],
  ['middy 7', middy7],
])('%s', (_, middy) => {
  function app({ reply, outer, lockoutOptions, newStore, toEvent = restEvent, ...options } = {}) {
    const world = createWorld(newStore);
    const guard = lockoutGuard(world.lockout(lockoutOptions), { ...guardOptions, ...options });
    const signIn = vi.fn(reply ?? (async (event) => ({ statusCode: event.body.status })));
    const handler = middy(signIn)
      .use(outer ?? [httpErrorHandler({ logger: false })])
      .use(httpJsonBodyParser())
      .use(guard);
    const invoke = (body, more) => handler(toEvent({ body, ...more }), lambdaContext());
    const post = async (body, more) => received(await invoke(body, more));
    const statuses = (count, body = WRONG) => inTurn(count, async () => (await post(body)).status);
    return { world, guard, signIn, handler, invoke, post, statuses };
  }

  test('a locked request never reaches the handler, and gets a problem with Retry-After', async () => {
    const { post, statuses, signIn } = app();
    await statuses(5);
    const { status, headers, body } = await post(RIGHT);
    expect([status, signIn.mock.calls.length]).toEqual([429, 5]);
    expect(Object.fromEntries(headers)).toEqual({
      'retry-after': '300',
      'cache-control': 'no-store',
      'content-type': 'application/problem+json',
    });
    expect(body).toMatchObject({ status: 429, title: 'Too Many Requests', reason: 'locked', retryAfterSeconds: 300 });
  });

  test.each([
    ['with', [httpErrorHandler({ logger: false })]],
    ['without', []],
  ])('the 429 keeps CORS and security headers, %s http-error-handler', async (_, errorHandler) => {
    const cors = httpCors({ origin: ORIGIN, exposeHeaders: 'X-Mine' });
    const { post, statuses } = app({ outer: [cors, httpSecurityHeaders(), ...errorHandler] });
    await statuses(5);
    const { status, headers } = await post(WRONG, { headers: { Origin: ORIGIN } });
    expect(status).toBe(429);
    expect(Object.fromEntries(headers)).toMatchObject({
      'access-control-allow-origin': ORIGIN,
      'access-control-expose-headers': 'X-Mine, Retry-After',
      'x-content-type-options': 'nosniff',
    });
  });

  test('an ALB with multi-value headers gets them in its style, CORS included', async () => {
    const toEvent = (options) => {
      const event = albEvent({ ...options, multiValue: true });
      return { ...event, headers: { 'content-type': 'application/json' } };
    };
    const { invoke, statuses } = app({ toEvent, outer: [httpCors({ origin: ORIGIN })] });
    await statuses(5);
    expect(JSON.parse(JSON.stringify(await invoke(WRONG))).multiValueHeaders).toMatchObject({
      'Retry-After': ['300'],
      'Access-Control-Allow-Origin': [ORIGIN],
    });
  });

  test('parallel invocations of one handler keep their attempts apart', async () => {
    const { post, statuses, signIn } = app();
    await inParallel(50, (index) => post(index % 2 ? WRONG : { username: `user${index}`, status: 200 }));
    expect(signIn).toHaveBeenCalledTimes(30);
    expect(await statuses(1)).toEqual([429]);
  });

  test('right passwords refused for another reason leave no lock', async () => {
    expect(await app().statuses(9, { ...WRONG, status: 403 })).not.toContain(429);
    expect(await app({ reply: () => Promise.reject(httpError(503)) }).statuses(9)).not.toContain(429);
  });

  test.each([
    ['an unclassified error', { reply: () => Promise.reject(new Error('NotAuthorized')) }],
    ['a thrown 200', { reply: () => Promise.reject(httpError(200)) }],
    ['a reply with no status', { reply: async () => ({}) }],
    ['an outcome function that throws', { outcome: () => JSON.parse('') }],
  ])('%s counts as a failure', async (_, options) => {
    const { invoke, post } = app(options);
    await inTurn(5, () => invoke(RIGHT));
    expect((await post(RIGHT)).body.reason).toBe('locked');
  });

  test('a handler that times out counts as a failure', async () => {
    const { handler, post } = app({ reply: () => new Promise(() => {}) });
    await inTurn(5, () => handler(restEvent({ body: RIGHT }), lambdaContext(60)));
    expect((await post(RIGHT)).status).toBe(429);
  });

  test('an outer after hook that throws does not undo a success', async () => {
    const outer = [httpErrorHandler({ logger: false }), { after: () => Promise.reject(new Error('late')) }];
    expect(await app({ outer }).statuses(9, RIGHT)).not.toContain(429);
  });

  test('a refusal by a later guard is no failure', async () => {
    const { world, handler, statuses } = app();
    handler.use(rateLimitGuard(world.limiter({ limit: 1 })));
    await statuses(9);
    expect((await world.lockout().inspect({ resource: 'alice' })).counters).toMatchObject([{ failures: 1 }]);
  });

  test('a handler can tell the attempts left and a lock that just began', async () => {
    const reply = async (event) => ({ statusCode: 401, body: await guard.settle(event, 'failure') });
    const { guard, invoke } = app({ reply });
    const bodies = await inTurn(5, async () => (await invoke(WRONG)).body);
    expect(bodies.slice(3)).toEqual([
      { attemptsRemaining: 1 },
      { attemptsRemaining: 0, retryAfterSeconds: 300, rule: 'pair' },
    ]);
    await expect(guard.settle({}, 'failure')).rejects.toThrow(/pass the handler's own event/);
  });

  test.each([{ username: [] }, { username: {} }, {}, 'null', { username: 'x'.repeat(321) }])(
    'a body of %j is a 400 that never reaches the handler',
    async (body) => {
      const { post, signIn } = app({ outer: [] });
      expect((await post(body)).status).toBe(400);
      expect(signIn).not.toHaveBeenCalled();
    },
  );

  test('an async resource can resolve aliases to one counter', async () => {
    const { post } = app({ resource: async (event) => event.body.username.split('@')[0] });
    const replies = await inTurn(6, (index) => post({ ...WRONG, username: ['bob', 'bob@example.com'][index % 2] }));
    expect(replies.at(-1).status).toBe(429);
  });

  test('six different X-Forwarded-For values from one source are one client', async () => {
    const { post } = app();
    const replies = await inTurn(6, (index) => post(WRONG, { headers: { 'X-Forwarded-For': `1.2.3.${index}` } }));
    expect(replies.at(-1).status).toBe(429);
  });

  test("onStoreError 'deny' is a 503 with Retry-After", async () => {
    const newStore = () => ({ write: () => Promise.reject(new Error('down')) });
    const { status, headers } = await app({ newStore, lockoutOptions: { onStoreError: 'deny' } }).post(RIGHT);
    expect([status, headers.get('Retry-After')]).toEqual([503, '5']);
  });

  test('the CAPTCHA verifier gets the answer and the address', async () => {
    const verifier = vi.fn(async (answer) => answer === 'good');
    const { post } = app({ captcha: { verifier, answer: (event) => event.body.captcha, always: true } });
    expect((await post({ ...RIGHT, captcha: {} })).body.reason).toBe('challenge');
    expect((await post({ ...RIGHT, captcha: 'good' })).status).toBe(200);
    expect(verifier.mock.calls).toEqual([['good', '203.0.113.7']]);
  });

  const asHeader = (cookie) => ({ headers: { cookie: `theme=dark; ${cookie}` } });
  const asList = (cookie) => ({ cookies: ['theme=dark', cookie] });
  test.each([
    ['REST', restEvent, { headers: { 'Set-Cookie': 'own=1' } }, asHeader],
    ['REST, multi-value', restEvent, { multiValueHeaders: { 'set-cookie': ['own=1'] } }, asHeader],
    ['HTTP API', httpApiEvent, { cookies: ['own=1'] }, asList],
    ['Function URL', functionUrlEvent, { cookies: ['own=1'] }, asList],
    ['ALB', albEvent, { headers: { 'Set-Cookie': 'own=1' } }, asHeader],
  ])("%s carries the device cookie beside the handler's own", async (_, toEvent, ownCookie, send) => {
    const shared = { statusCode: 200, ...ownCookie };
    const reply = async (event) => (event.body.status === 200 ? shared : { statusCode: 401 });
    const { invoke, post, statuses } = app({ toEvent, reply, lockoutOptions: { trustDevices: true } });
    const response = await invoke(RIGHT);
    const [own, device] = response.cookies ?? received(response).headers.getSetCookie();
    expect(own).toBe('own=1');
    expect(device).toMatch(/^__Host-login-device=\S+; Max-Age=2592000; Path=\/; Secure; HttpOnly; SameSite=Strict$/);
    expect(JSON.stringify(shared)).not.toContain('device');

    expect((await statuses(6)).at(-1)).toBe(429);
    expect((await post(RIGHT, send(device.split(';')[0]))).status).toBe(200);
  });
});

test.each([
  [() => lockoutGuard({}, guardOptions), /lockout is empty; give the result of createLockout/],
  [() => lockoutGuard(createWorld().lockout(), { resource: () => '' }), /outcome is missing; give byStatus/],
  [() => byStatus({ success: ['200'] }), /success is \['200'\]; give a list of status codes/],
  [() => byStatus({ success: [] }), /give at least one status code/],
  [() => byStatus({ success: [200], ignored: [200] }), /200 is in both/],
])('construction refuses case %#', (construct, message) => {
  expect(construct).toThrow(message);
});
