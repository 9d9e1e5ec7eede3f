import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { DEMO_ACCOUNT } from '../../src/app/local/stack.js';
import { POLICY_KEY } from '../../src/policy/document.js';
import { dynamoStore } from '../../src/store/dynamodb/index.js';
import { startCaptchaProvider } from '../support/captcha-provider.js';
import { inParallel, inTurn } from '../support/world.js';
import { eventually, start, useBrowser } from './visitor.js';

const visit = useBrowser();

describe('the default stack', () => {
  let stack;
  let url;
  beforeAll(async () => {
    stack = await start();
    url = stack.outputs.Url;
  });
  afterAll(() => stack.stop());

  test('five wrong passwords bring a banner that counts down and lifts by itself', async () => {
    const page = await visit(url);
    await inTurn(4, () => page.signIn('alice@example.com', 'wrong'));
    expect(await page.message()).toBe('Wrong username or password. 1 attempt left.');
    expect(await page.getByRole('alert').count()).toBe(0);

    await page.signIn('alice@example.com', 'wrong');
    expect(await page.getByRole('alert').textContent()).toContain('Too many failed attempts');
    expect(await page.getByRole('button', { name: /link/ }).count()).toBe(0);
    const countdown = () => page.getByRole('timer').textContent();
    const first = await countdown();
    expect(first).toMatch(/^(5:00|4:\d\d)$/);
    await eventually(async () => (await countdown()) < first).toBe(true);

    await page.clock.fastForward('05:00');
    await eventually(page.message).toBe('You can try again now.');
    expect(await page.getByRole('alert').count()).toBe(0);
  });

  test.each(['/', '/prod', '/prod/'])('signs in at %s, and calls the API under the same prefix', async (path) => {
    const page = await visit(url + path);
    const requested = page.waitForRequest(`${url}${path.replace(/\/$/, '')}/login`);
    await page.signIn(DEMO_ACCOUNT.username.toUpperCase(), DEMO_ACCOUNT.password);
    await requested;
    expect(await page.getByText('Signed in as').innerText()).toBe(`Signed in as ${DEMO_ACCOUNT.username}`);
  });

  test.each([
    [429, { reason: 'busy', retryAfterSeconds: 1 }, /Another sign-in is in progress/],
    [503, { reason: 'unavailable' }, /went wrong on our side. Try again/],
    [429, { reason: 'rate', retryAfterSeconds: 100 }, /Too many requests .* in 2 minutes/],
    [429, { reason: 'denied' }, /blocked. Try another network/],
    [400, { status: 400, detail: 'The password must be a string' }, /blank or too long. Check both/],
    [403, { reason: 'disabled' }, /disabled. Contact support/],
    [403, { message: 'Forbidden' }, /went wrong on our side/],
    [401, { message: 'Unauthorized' }, /went wrong on our side/],
  ])('a %i has a message of its own, and no banner', async (status, json, message) => {
    const page = await visit(url);
    await page.route('**/login', (route) => route.fulfill({ status, json }));
    await page.signIn('bob', 'any');
    expect(await page.message()).toMatch(message);
    expect(await page.getByRole('alert').count()).toBe(0);
  });

  test.each(['light', 'dark'])('in %s on a phone, every state fits and passes axe', async (colorScheme) => {
    const page = await visit(url, { colorScheme, viewport: { width: 320, height: 640 } });
    const states = [
      () => page.signIn(colorScheme, 'wrong'),
      () => inTurn(4, () => page.signIn(colorScheme, 'wrong')),
      () => page.signIn(DEMO_ACCOUNT.username, DEMO_ACCOUNT.password),
    ];
    for (const reach of states) {
      await reach();
      expect(await page.accessibilityFaults()).toEqual([]);
      expect(await page.evaluate('document.documentElement.scrollWidth')).toBeLessThanOrEqual(320);
    }
  });

  test('a session outlasts a reload, says when it ends, and leaves the password hidden', async () => {
    const page = await visit(url);
    await page.getByRole('button', { name: 'Show' }).click();
    await page.signIn(DEMO_ACCOUNT.username, DEMO_ACCOUNT.password);
    await page.getByRole('button', { name: 'Sign out' }).click();
    expect(await page.getByLabel('Password').getAttribute('type')).toBe('password');

    await page.signIn(DEMO_ACCOUNT.username, DEMO_ACCOUNT.password);
    await page.route('**/me', (route) => route.abort());
    await page.reload();
    await page.getByText(/could not reach the server/).waitFor();
    expect(await page.getByText('You are signed in').isVisible()).toBe(true);
    await page.clock.fastForward('15:01');
    await eventually(page.message).toBe('Your session has ended. Sign in again.');
  });

  test('a lock belongs to its name, outlasts a reload, and never stops the user from trying', async () => {
    const page = await visit(url);
    await page.route('**/login', (route) =>
      route.fulfill({ status: 429, json: { reason: 'locked', retryAfterSeconds: 300 } }),
    );
    await page.signIn(DEMO_ACCOUNT.username, 'any');
    expect(await page.getByRole('alert').textContent()).not.toMatch(/account|address/i);
    await page.clock.fastForward('02:00');
    await page.reload();
    expect(await page.getByRole('timer').textContent()).toMatch(/^(3:00|2:\d\d)$/);
    const bannersFor = (name) =>
      page
        .getByLabel('Email or username')
        .fill(name)
        .then(() => page.getByRole('timer').count());
    expect([await bannersFor('other'), await bannersFor(DEMO_ACCOUNT.username.toUpperCase())]).toEqual([0, 1]);
    await page.unroute('**/login');
    await page.signIn(DEMO_ACCOUNT.username, DEMO_ACCOUNT.password);
    expect(await page.getByText('You are signed in').isVisible()).toBe(true);
  });

  test('a reply goes with the name that was sent, which stays text', async () => {
    const page = await visit(url);
    await page.route('**/login', async (route) => {
      await page.getByLabel('Email or username').fill('second');
      await route.fulfill({ status: 429, json: { reason: 'locked', retryAfterSeconds: 300 } });
    });
    await page.signIn('<b>first</b>', 'any');
    expect([await page.message(), await page.getByRole('timer').count()]).toEqual([
      expect.stringContaining('for <b>first</b>'),
      0,
    ]);
  });

  test('offline, it says what to do', async () => {
    const page = await visit(url);
    await page.context().setOffline(true);
    await page.getByLabel('Email or username').fill('bob');
    await page.getByLabel('Password').fill('any');
    await page.keyboard.press('Enter');
    await eventually(page.message).toMatch(/could not reach the server. Check your connection/);
  });

  test('a device that has signed in before gets past a lock on its address', async () => {
    const [known, stranger] = await inParallel(2, () => visit(url));
    await known.signIn(DEMO_ACCOUNT.username, DEMO_ACCOUNT.password);
    expect(await known.context().cookies()).toMatchObject([
      { name: '__Host-login-device', httpOnly: true, secure: true, sameSite: 'Strict' },
    ]);
    await inTurn(5, () => stranger.signIn(DEMO_ACCOUNT.username, 'wrong'));
    await known.getByRole('button', { name: 'Sign out' }).click();
    await inParallel(2, (index) => [known, stranger][index].signIn(DEMO_ACCOUNT.username, DEMO_ACCOUNT.password));
    expect(await known.getByText('You are signed in').isVisible()).toBe(true);
    expect(await stranger.getByRole('timer').isVisible()).toBe(true);
  });
});

test.each(['light', 'dark'])(
  'in %s on a phone, a locked owner asks for a link, opens it and signs in',
  async (colorScheme) => {
    const mails = [];
    const stack = await start({
      settings: { mailFrom: 'a@example.com', maxFailures: 1 },
      onMail: (mail) => mails.push(mail),
    });
    onTestFinished(stack.stop);
    const page = await visit(stack.outputs.Url, { colorScheme, viewport: { width: 320, height: 640 } });
    await page.signIn(DEMO_ACCOUNT.username, 'wrong');
    await page.keyboard.press('Tab');
    await page.keyboard.press('Enter');
    await page.getByText(/we try to send it a link/).waitFor();
    expect([await page.accessibilityFaults(), await page.evaluate('document.documentElement.scrollWidth')]).toEqual([
      [],
      320,
    ]);

    await eventually(() => mails.length).toBe(1);
    const [link] = /http\S+/.exec(mails[0].text);
    await page.goto(link.slice(0, -5));
    await eventually(page.message).toMatch(/expired or is incomplete/);
    await page.goto(link);
    await eventually(page.message).toMatch(/now trusted for demo@example.com. Sign in with your password/);
    expect([page.url(), await page.getByRole('timer').count()]).toEqual([`${stack.outputs.Url}/`, 0]);
    await page.signIn(DEMO_ACCOUNT.username, DEMO_ACCOUNT.password);
    expect(await page.getByText('You are signed in').isVisible()).toBe(true);
  },
);

// Takes the place of the vendor's script, with the part of its API that the page uses.
const widgetScript = (global) => `
  let answers = 0;
  window.${global} = {
    render(container, { callback, size, theme }) {
      window.look = [size, theme];
      const onclick = () => callback((answers === 0 ? 'bad-' : 'good-') + answers++);
      container.append(Object.assign(document.createElement('button'), { type: 'button', textContent: 'Solve', onclick }));
    },
    reset() { window.resets = (window.resets ?? 0) + 1; },
  };
  onCaptchaReady();`;

test.each([
  ['turnstile', 'turnstile'],
  ['recaptcha', 'grecaptcha'],
])('with %s, the widget appears only when asked for, and lets the owner in', async (provider, global) => {
  const vendor = await startCaptchaProvider({ secret: 'vendor-key', hostname: '127.0.0.1' });
  onTestFinished(vendor.close);
  const secretArn = 'arn:aws:secretsmanager:us-east-1:1:secret:captcha-abcdef';
  const captcha = { provider, siteKey: 'site', secretArn, endpoint: vendor.url };
  const stack = await start({ settings: { captcha }, secrets: { [secretArn]: 'vendor-key' } });
  onTestFinished(stack.stop);
  const policy = JSON.stringify({ login: { account: { maxFailures: 2 } } });
  const client = new DynamoDBClient({ endpoint: stack.dynamoEndpoint });
  const store = dynamoStore({ tableName: stack.outputs.LimiterTableName, client });
  await store.write(POLICY_KEY, { kind: 'publish', policy, version: 1 });

  const page = await visit(stack.outputs.Url, { colorScheme: 'dark', viewport: { width: 320, height: 640 } });
  const serveWidget = vi.fn((route) => route.fulfill({ contentType: 'text/javascript', body: widgetScript(global) }));
  // The first request for the script hangs.
  serveWidget.mockImplementationOnce(() => {});
  await page.route(/^https:/, serveWidget);
  await inTurn(2, (index) => page.signIn(DEMO_ACCOUNT.username, `wrong ${index}`));
  expect(serveWidget).not.toHaveBeenCalled();

  await page.signIn(DEMO_ACCOUNT.username, 'wrong');
  expect(await page.message()).toMatch(/Complete the security check/);
  await page.clock.fastForward(10_000);
  await eventually(page.message).toMatch(/security check did not load. Check your connection/);
  await page.reload();
  await page.signIn(DEMO_ACCOUNT.username, 'wrong');
  await page.getByRole('button', { name: 'Solve' }).click();
  await page.signIn(DEMO_ACCOUNT.username, 'wrong');
  expect([await page.message(), await page.evaluate('look')]).toEqual([
    expect.stringMatching(/was not accepted/),
    ['compact', 'dark'],
  ]);
  for (const password of ['wrong', DEMO_ACCOUNT.password]) {
    await page.getByRole('button', { name: 'Solve' }).click();
    await page.signIn(DEMO_ACCOUNT.username, password);
  }
  expect(await page.getByText('You are signed in').isVisible()).toBe(true);
  expect([vendor.requests.length, await page.evaluate('resets')]).toEqual([3, 3]);
});
