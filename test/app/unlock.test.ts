import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { loginHandler } from '../../src/app/api/login.js';
import { toSettings } from '../../src/app/api/settings.js';
import { unlockHandler } from '../../src/app/api/unlock.js';
import { unlockLinkHandler } from '../../src/app/api/unlock-link.js';
import { lambdaContext, received, restEvent } from '../support/events.js';
import { addressNumber, createWorld, inTurn, SECRET } from '../support/world.js';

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
    secret: async () => SECRET,
    limiterOptions,
  };
  const sendMail = vi.fn(send);
  const accounts = { find: async (name) => ACCOUNTS.find(({ username }) => username === name) };
  const route = (handler) => async (body, more) =>
    received(await handler(restEvent({ body, ...more }), lambdaContext(1e7)));
  const askRoute = route(unlockLinkHandler(runtime, { accounts, sendMail, pageUrl: 'https://login.example.org/' }));
  const mails = () => sendMail.mock.calls.map(([mail]) => mail);
  return {
    world,
    logger,
    mails,
    open: route(unlockHandler(runtime)),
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
  expect(failing.logger.error.mock.calls).toEqual([[expect.any(String), { cause: 'MessageRejected' }]]);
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
    400, 400, 400, 400, 204,
  ]);
  world.pass(1);
  expect((await open({ token: token() })).status).toBe(400);
});

test('a link signs nobody in, and opening it many times gives no more guesses than opening it once', async () => {
  const { ask, open, token, login } = app();
  await inTurn(100, (index) => login({ username: ALICE, password: `guess ${index}` }, { ip: addressNumber(index) }));
  await ask(ALICE);
  const replies = await inTurn(12, async () => {
    const { headers, body } = await open({ token: token() });
    expect(body).toBe('');
    return login(
      { username: ALICE, password: 'wrong' },
      { headers: { cookie: headers.get('Set-Cookie').split(';')[0] } },
    );
  });
  expect(replies.filter(({ status }) => status === 401)).toHaveLength(5);
});
