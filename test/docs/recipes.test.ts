// The guide's recipes, run as they are printed.
import { Auth, skipCSRFCheck } from '@auth/core';
import { beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { memoryStore } from '../../src/index.js';
import { importSamples } from '../support/samples.js';
import { ALICE, attempt, inParallel, inTurn } from '../support/world.js';

const shared = () => ({ store: memoryStore(), secret: 'x'.repeat(32) });
const statusesOf = (replies) => replies.map(({ status }) => status);

beforeEach(() => {
  vi.useFakeTimers({ toFake: ['Date'], now: Date.UTC(2027, 1, 27) });
  onTestFinished(() => vi.useRealTimers());
});

describe('a login', () => {
  const start = (name) =>
    importSamples([name], {
      shared: shared(),
      yours: { passwordIsRight: async (_, password) => password === 'right' },
    });

  test('in Fastify locks, and trusts the browser that has signed in', async () => {
    const { app } = await start('fastify-login');
    const submit = (password, headers) =>
      app.inject({ method: 'POST', url: '/login', headers, body: { username: 'alice', password } });
    const [cookie] = String((await submit('right')).headers['set-cookie']).split(';');
    const replies = await inTurn(6, (index) => submit(`wrong-${index}`));
    expect(replies.map(({ statusCode }) => statusCode)).toEqual([401, 401, 401, 401, 401, 429]);
    expect([replies[5].headers['retry-after'], (await submit('right', { cookie })).statusCode]).toEqual(['300', 200]);
  });

  test('in Auth.js locks, though every reply is a 302', async () => {
    const { provider } = await start('auth-js');
    const config = {
      providers: [provider],
      secret: 's',
      trustHost: true,
      skipCSRFCheck,
      logger: { error() {}, warn() {} },
    };
    async function submit(password) {
      const init = {
        method: 'POST',
        headers: { 'x-client-address': ALICE.ip },
        body: new URLSearchParams({ username: 'alice', password }),
      };
      const reply = await Auth(new Request('http://app/auth/callback/credentials', init), {
        ...config,
        basePath: '/auth',
      });
      return `${reply.status} ${new URL(reply.headers.get('Location')).searchParams.get('code')}`;
    }
    expect(await inTurn(6, () => submit('right'))).toEqual(Array(6).fill('302 null'));
    expect(await inTurn(5, (index) => submit(`wrong-${index}`))).toEqual(Array(5).fill('302 credentials'));
    expect(await submit('right')).toBe('302 locked');
  });
});

describe('the paid API', () => {
  async function* complete() {
    for (const text of ['a', 'b', 'c'])
      yield await new Promise((resolve) => setTimeout(resolve, 5, { text, tokens: 200 }));
  }

  async function start(plan, names = []) {
    const customer = { id: 'acme', tokens: plan, subscribedAt: new Date('2026-10-31T00:00:00Z') };
    const authenticate = (c, next) => c.set('customer', customer) ?? next();
    const saveCustomer = async (saved) => Object.assign(customer, saved);
    const { store, secret } = shared();
    const samples = await importSamples(['paid-api', ...names], {
      shared: { store, secret },
      yours: { authenticate, complete, saveCustomer },
    });
    const open = () => samples.app.request('/complete', { method: 'POST' });
    async function call() {
      const reply = await open();
      return { status: reply.status, text: await reply.text() };
    }
    const left = async () =>
      (await samples.tokens.peek('acme', { limit: plan, resetsAt: customer.subscribedAt })).remaining;
    return { ...samples, store, customer, open, call, left };
  }

  test("streams, charges the true cost, and starts afresh on the customer's billing date", async () => {
    const { call, left } = await start(2500);
    const replies = await inTurn(4, call);
    expect([statusesOf(replies), replies[0].text, await left()]).toEqual([[200, 200, 200, 429], 'abc', 700]);
    vi.setSystemTime(Date.UTC(2027, 1, 28));
    expect(await left()).toBe(2500);
  });

  test('has a usage page', async () => {
    const { app, call } = await start(Infinity, ['usage']);
    await inTurn(2, call);
    expect(await (await app.request('/usage')).json()).toEqual({
      used: 1200,
      limit: null,
      renewsAt: '2027-02-28T00:00:00.000Z',
    });
  });

  test('takes top-ups, which add up, leave the use as it is, and end with the period', async () => {
    const { app, call, customer, tokens, topUp, limitOf } = await start(2500, ['top-up', 'usage']);
    await call();
    await inTurn(2, () => topUp(customer, 5000));
    const plan = () => ({ limit: limitOf(customer), resetsAt: customer.subscribedAt });
    expect(await tokens.peek('acme', plan())).toMatchObject({ used: 600, remaining: 11_900 });
    expect(await (await app.request('/usage')).json()).toMatchObject({ used: 600, limit: 12_500 });
    vi.setSystemTime(Date.UTC(2027, 1, 28));
    expect(await tokens.peek('acme', plan())).toMatchObject({ used: 0, remaining: 2500 });
  });

  test("erases a person's items, apart from the revocation", async () => {
    const { call, lockout, erase, store } = await start(2500, ['lockout', 'erase']);
    await call();
    await attempt(lockout, 'success', { ...ALICE, guess: 'right' });
    await attempt(lockout, 'failure', { ...ALICE, ip: '192.0.2.1', guess: 'wrong' });
    await erase(ALICE.resource, 'acme');
    const { items } = await store.scan();
    expect([...new Set(items.map(({ key }) => key.sort.split('#')[0]))].sort()).toEqual(['address', 'revoked', 'site']);
  });

  test('runs three calls of a customer at once', async () => {
    const { call } = await start(50_000);
    expect(statusesOf(await inParallel(5, call)).sort()).toEqual([200, 200, 200, 429, 429]);
  });

  test('charges a client that hangs up for what it used', async () => {
    const { open, left } = await start(2500);
    const reader = (await open()).body.getReader();
    await reader.read();
    await reader.cancel();
    expect(await left()).toBe(2300);
  });
});
