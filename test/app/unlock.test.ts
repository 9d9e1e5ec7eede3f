import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { loginHandler } from '../../src/app/api/login.js';
import { loginLockout } from '../../src/app/api/routes.js';
import { toSettings } from '../../src/app/api/settings.js';
import { unlockHandler } from '../../src/app/api/unlock.js';
import { unlockLinkHandler } from '../../src/app/api/unlock-link.js';
import { parseSecret } from '../../src/identity/secret-text.js';
import v2 from '../fixtures/format-v2.json' with { type: 'json' };
import { lambdaContext, received, restEvent } from '../support/events.js';
import { expectDocumented } from '../support/openapi.js';
import { addressNumber, createWorld, fail, inTurn, SECRET } from '../support/world.js';

const ACCOUNTS = [
  { username: 'alice@example.org' },
  { username: 'bob\u202e\nbcc: eve', email: 'bob@example.org' },
  { username: 'carol' },
  { username: 'gone@example.org', disabled: true },
];
const ALICE = 'alice@example.org';

beforeEach(() => vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] }));
afterEach(() => vi.useRealTimers());

function app(send = async () => {}) {
  const world = createWorld();
  const logger = { addContext() {}, error: vi.fn(), warn: vi.fn() };
  const limiterOptions = world.options();
  const runtime = {
    settings: toSettings({ mailFrom: 'a@example.org' }),
    logger,
    now: limiterOptions.now,
    keyring: async () => parseSecret(SECRET),
    limiterOptions,
  };
  const sendMail = vi.fn(send);
  const known = [...ACCOUNTS];
  const accounts = { find: async (name) => known.find(({ username }) => username === name) };
  const route = (handler) => async (body, more) =>
    received(await handler(restEvent({ body, ...more }), lambdaContext(1e7)));
  const askRoute = route(unlockLinkHandler(runtime, { accounts, sendMail, pageUrl: 'https://login.example.org/' }));
  const mails = () => sendMail.mock.calls.map(([mail]) => mail);
  return {
    world,
    logger,
    mails,
    known,
    lockout: world.lockout(loginLockout(runtime.settings)),
    open: route(unlockHandler(runtime, accounts)),
    login: route(loginHandler(runtime, async (_, password) => (password === 'right' ? 'valid' : 'invalid'))),
    token: () => /#unlock=(\S+)/.exec(mails().at(-1).text)[1],
    /** Waits for the link to be sealed, which takes real time, before it moves the fake clock. */
    async ask(username, more, expectsMail = true) {
      const [before, startedAt] = [mails().length, performance.now()];
      const asking = askRoute({ username, email: 'eve@example.org' }, more).then((reply) => ({
        ...reply,
        ms: performance.now() - startedAt,
      }));
      do await new Promise(setImmediate);
      while (expectsMail && mails().length === before);
      await vi.advanceTimersByTimeAsync(1500);
      return asking;
    },
  };
}

test("the mail goes to the account's own address, with a link that nothing in the request chooses", async () => {
  const { ask, mails } = app();
  await ask('Bob\u202e\nBcc: eve', { headers: { Host: 'evil.example', Origin: 'https://evil.example' } });
  expect(mails()).toMatchObject([
    { to: 'bob@example.org', text: expect.stringMatching(/^https:\/\/login\.example\.org\/#unlock=[\w.-]+$/m) },
  ]);
  expect(mails()[0].text).not.toMatch(/evil|\u202e|^bcc/m);
});

test('the reply and its timing are the same for any name, and when sending fails or hangs', async () => {
  const failing = app(() =>
    Promise.reject(Object.assign(new Error(`${ALICE} is not verified`), { name: 'MessageRejected' })),
  );
  const cases = [
    [app(), ALICE, true],
    [failing, ALICE, true],
    [app(() => new Promise(() => {})), ALICE, true],
    ...['nobody@example.org', 'carol', 'gone@example.org'].map((name) => [app(), name, false]),
  ];
  const seen = await inTurn(cases.length, async (index) => {
    const [{ ask, mails }, name, isMailed] = cases[index];
    const reply = await ask(name, {}, isMailed);
    expect(mails()).toHaveLength(Number(isMailed));
    return { ...reply, headers: [...reply.headers] };
  });
  expect(seen).toEqual(cases.map(() => ({ ...seen[0], status: 202, ms: 1500 })));
  expect(failing.world.eventsOf('mail-failed')).toMatchObject([{ level: 'error', cause: 'MessageRejected' }]);
});

test('an account gets three mails an hour, and an address ten requests', async () => {
  const { ask, mails } = app();
  const replies = await inTurn(11, (index) => ask(ALICE, {}, index < 3));
  expect([mails().length, replies.map(({ status }) => status)]).toEqual([3, [...Array(10).fill(202), 429]]);
});

test('a link lasts an hour, and a forged one is a 400', async () => {
  const { world, ask, open, token } = app();
  await ask(ALICE);
  world.pass(3599);
  const forged = [`${token().slice(0, -4)}AAAA`, 'junk', '', 7];
  expect(await inTurn(5, async (index) => (await open({ token: forged[index] ?? token() })).status)).toEqual([
    400, 400, 400, 400, 200,
  ]);
  world.pass(1);
  expect((await open({ token: token() })).status).toBe(400);
});

test('a link signs nobody in, and opening it many times gives no more guesses than opening it once', async () => {
  const { ask, open, token, login } = app();
  await inTurn(100, (index) => login({ username: ALICE, password: `guess ${index}` }, { ip: addressNumber(index) }));
  await ask(ALICE);
  const replies = await inTurn(12, async () => {
    const opened = await open({ token: token() });
    expect(opened.body).not.toHaveProperty('token');
    return login({ username: ALICE, password: 'wrong' }, opened.status === 200 ? cookieOf(opened) : {});
  });
  expect(replies.filter(({ status }) => status === 401)).toHaveLength(5);
});

const cookieOf = ({ headers }) => ({ headers: { cookie: headers.get('Set-Cookie').split(';')[0] } });
const tokensIn = (reply) => cookieOf(reply).headers.cookie.split('=')[1];
const holding = (tokens) => ({ headers: { cookie: `__Host-login-device=${tokens}` } });

test('a link names its account, and a second opening shows that the cookie was kept', async () => {
  const { ask, open, token } = app();
  expectDocumented('POST', '/unlock-link', await ask('Alice@example.org'));
  const first = await open({ token: token() });
  const second = await open({ token: token() }, cookieOf(first));
  expectDocumented('POST', '/unlock', first);
  expect([first.body, second.body]).toEqual([false, true].map((wasTrusted) => ({ username: ALICE, wasTrusted })));
});

test.each([
  ['is revoked', ({ lockout }) => lockout.unlock({ resource: ALICE }, { revokeDevices: true })],
  [
    'is locked for the second time',
    async ({ lockout, world }, device) => {
      await fail(lockout, 5, { resource: ALICE, device });
      world.pass(300);
      await fail(lockout, 5, { resource: ALICE, device });
    },
  ],
  [
    'is used up',
    ({ lockout, world }, device) =>
      inTurn(2, () => fail(lockout, 5, { resource: ALICE, device }).then(() => world.pass(300))),
  ],
  ['has lost its account', ({ known }) => known.shift()],
  ['has a disabled account', ({ known }) => known.unshift({ username: ALICE, disabled: true })],
])('a link that %s no longer works, and sets no cookie', async (_, spoil) => {
  const context = app();
  await context.ask(ALICE);
  await spoil(context, tokensIn(await context.open({ token: context.token() })));
  const reply = await context.open({ token: context.token() });
  expectDocumented('POST', '/unlock', reply);
  expect([reply.status, reply.body.reason, reply.headers.has('Set-Cookie')]).toEqual([400, 'void', false]);
});

test('a link that is locked for the first time says how long it is paused, and then works', async () => {
  const { ask, open, token, lockout, world } = app();
  await ask(ALICE);
  await fail(lockout, 5, { resource: ALICE, device: tokensIn(await open({ token: token() })) });
  const reply = await open({ token: token() });
  expectDocumented('POST', '/unlock', reply);
  expect([reply.status, reply.body.retryAfterSeconds, reply.headers.has('Set-Cookie')]).toEqual([429, 300, false]);
  world.pass(300);
  expect((await open({ token: token() })).status).toBe(200);
});

test("a link keeps a token that works, replaces one that does not, and pushes out no other account's", async () => {
  const { ask, open, token, lockout } = app();
  const others = await inTurn(5, (index) => lockout.trust({ resource: `user${index}` }));
  const own = await lockout.trust({ resource: ALICE });
  await ask(ALICE);
  expect(tokensIn(await open({ token: token() }, holding(own)))).toBe(own);
  await fail(lockout, 5, { resource: ALICE, device: own });
  for (const held of [[own], others]) {
    const device = tokensIn(await open({ token: token() }, holding(held.join('~'))));
    expect(await lockout.isTrusted({ resource: ALICE, device })).toBe(true);
    expect(device.split('~').slice(0, -1)).toEqual(held === others ? others : []);
  }
});

test('a link of format version 2 still gives its token', async () => {
  const { world, open } = app();
  world.nowMs = v2.nowMs;
  expect(tokensIn(await open({ token: v2.link }))).toBe(v2.device);
});

test('a revocation restores the three mails', async () => {
  const { ask, mails, lockout } = app();
  await inTurn(4, (index) => ask(ALICE, {}, index < 3));
  await lockout.unlock({ resource: ALICE }, { revokeDevices: true });
  await inTurn(4, (index) => ask(ALICE, {}, index < 3));
  expect(mails()).toHaveLength(6);
});
