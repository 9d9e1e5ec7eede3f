// The page says what the server knows, and no message outlives its cause.
import { Readable } from 'node:stream';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { GATEWAY_RESPONSES } from '../../src/app/api/gateway-responses.js';
import { announceLocalRun } from '../../src/app/local/local-run.js';
import { refusalProblem } from '../../src/http/problem.js';
import { cli } from '../support/cli.js';
import { useFolder } from '../support/processes.js';
import { inTurn } from '../support/world.js';
import { eventually, fulfilling, PHONE, start, useBrowser } from './visitor.js';

const visit = useBrowser();
const folder = useFolder();
const mails = [];
let stack;
let url;
let mailService;

async function operate(args, password = 'right') {
  const result = await cli(`${args} --local`, { folder, stdin: Readable.from([password]) });
  expect(result.stderr).toBe('');
  return result.stdout;
}

beforeAll(async () => {
  const settings = { mailFrom: 'a@example.com', maxFailures: 2 };
  stack = await start({ settings, onMail: (mail) => (mailService ? mailService() : mails.push(mail)) });
  url = stack.outputs.Url;
  announceLocalRun(folder, stack);
  // Every visitor here has one address.
  await operate('policy set allow 127.0.0.0/8');
});
afterAll(() => stack.stop());

let accounts = 0;
async function newAccount() {
  const name = `user${accounts++}@example.com`;
  await operate(`user add ${name}`);
  return name;
}

const lockOut = (page, name) => inTurn(2, (index) => page.signIn(name, `wrong ${index}`));
const mailMessage = (page) => page.locator('#link-message').textContent();

async function lockedVisitor(options) {
  const [name, page] = await Promise.all([newAccount(), visit(url, options)]);
  await lockOut(page, name);
  return { name, page };
}

async function ask(page) {
  await page.getByRole('button', { name: 'Email me a link' }).click();
  await eventually(() => mailMessage(page)).not.toBe('Asking…');
  return mailMessage(page);
}

async function linkFor(page, name) {
  const sent = () => mails.filter(({ to }) => to === name);
  const before = sent().length;
  await ask(page);
  await eventually(() => sent().length).toBe(before + 1);
  return /http\S+/.exec(sent().at(-1).text)[0];
}

const ban = (seconds) => fulfilling(refusalProblem({ reason: 'denied', rule: 'ban', retryAfterSeconds: seconds }));

test('a wave of stuffing is not blamed on the visitor, who is offered a link', async () => {
  const page = await visit(url, PHONE);
  await page.route(
    /\/login$/,
    fulfilling(refusalProblem({ reason: 'locked', retryAfterSeconds: 3000, siteWide: true })),
  );
  await page.signIn('someone@example.com', 'right');
  const banner = await page.locator('#lock').innerText();
  expect(banner).toMatch(/New sign-ins are paused.*not about your account.*signed in from before.*Email me a link/s);
  expect(banner).not.toMatch(/failed attempts/);
});

describe('the mailed link', () => {
  test.each(['unlock --revoke-devices', 'user remove'])('says that it no longer works after %s', async (command) => {
    const { name, page } = await lockedVisitor(PHONE);
    const link = await linkFor(page, name);
    await operate(`${command} ${name}`);
    await page.goto(link);
    await eventually(page.message).toMatch(/no longer works.* ask for a new one/);
    expect([await page.isMessageInView(), await page.context().cookies()]).toEqual([true, []]);
  });

  test('that is locked says until when, and then that it works again', async () => {
    const { name, page } = await lockedVisitor(PHONE);
    const link = await linkFor(page, name);
    await page.goto(link);
    await eventually(page.message).toMatch(/now trusted/);
    await lockOut(page, name);
    await page.goto(link);
    await eventually(page.message).toMatch(/link is paused.* again in 5 minutes/);
    await page.clock.fastForward('05:01');
    await eventually(page.message).toMatch(/works again. Reload/);
    expect(page.url()).toBe(link);
  });

  test('that is new gives all its tries to a browser that has used some of an earlier one', async () => {
    const { name, page } = await lockedVisitor();
    for (const link of await inTurn(2, () => linkFor(page, name))) {
      await page.goto(link);
      await eventually(page.message).toMatch(/now trusted/);
      await page.signIn(name, 'wrong');
      expect(await page.message()).toMatch(/1 attempt left/);
    }
  });

  test('that is bad has a next step for someone who is signed in', async () => {
    const page = await visit(url);
    await page.signIn(await newAccount(), 'right');
    await page.goto(`${url}/#unlock=junk`);
    await eventually(page.message).toMatch(/expired or is incomplete. If it was for another account, sign out/);
  });

  test('is promised in view on a phone', async () => {
    const { page } = await lockedVisitor(PHONE);
    await page.evaluate('scrollTo(0, 0)');
    await ask(page);
    const { y, height } = await page.locator('#link-message').boundingBox();
    expect([y >= 0, y + height <= PHONE.viewport.height]).toEqual([true, true]);
  });

  test('that is locked leaves a trusted browser trusted', async () => {
    const { name, page: thief } = await lockedVisitor();
    const [stolen, good] = await inTurn(2, () => linkFor(thief, name));
    const owner = await visit(good);
    await eventually(owner.message).toMatch(/now trusted/);
    await thief.goto(stolen);
    await eventually(thief.message).toMatch(/now trusted/);
    await lockOut(thief, name);
    await owner.goto(stolen);
    await eventually(owner.message).toMatch(/is paused/);
    await owner.signIn(name, 'right');
    expect(await owner.isSignedIn()).toBe(true);
  });

  test('is promised in words that are true a fourth time too, and is sent again after a reset', async () => {
    const { name, page } = await lockedVisitor();
    await inTurn(3, () => linkFor(page, name));
    expect(await ask(page)).toMatch(/^If .* we try to send it a link, at most 3 times in 1 hour.* contact support/);
    expect(await operate(`status ${name}`)).toMatch(/3 unlock mails are used up/);
    await operate(`user add ${name} --replace`);
    await lockOut(page, name);
    await page.goto(await linkFor(page, name));
    await eventually(page.message).toMatch(/now trusted/);
  });

  test.each([
    ['refuses', () => Promise.reject(new Error('no'))],
    ['hangs', () => new Promise(() => {})],
  ])('is not promised when the mail service %s', async (_, service) => {
    const { page } = await lockedVisitor();
    mailService = service;
    const words = await ask(page).finally(() => (mailService = undefined));
    expect(words).toMatch(/we try to send .* If none arrives/);
  });

  test('names its account in a new tab, and ends the countdown in the old one', async () => {
    const { name, page } = await lockedVisitor();
    const tab = await page.newTab(await linkFor(page, name));
    await eventually(tab.message).toContain(`trusted for ${name}`);
    expect(await tab.name.inputValue()).toBe(name);
    await eventually(page.countdowns).toBe(0);
  });

  test("replaces another account's name in the form, and that account's lock stays", async () => {
    const { name, page } = await lockedVisitor();
    const link = await linkFor(page, name);
    await lockOut(page, `other-${name}`);
    await page.goto(link);
    await eventually(() => page.name.inputValue()).toBe(name);
    await page.name.fill(`other-${name}`);
    expect([await page.countdowns(), await page.message()]).toEqual([1, '']);
  });

  test.each(['#unlock=junk', '#unlock=', '#unlock'])(
    '%s gets a message in view, and signs nobody out',
    async (hash) => {
      const { page } = await lockedVisitor(PHONE);
      await page.goto(url + hash);
      await eventually(page.message).toMatch(/expired or is incomplete/);
      expect(await page.isMessageInView()).toBe(true);
      await page.signIn(await newAccount(), 'right');
      const tab = await page.newTab(url + hash);
      await eventually(tab.message).toMatch(/expired or is incomplete/);
      expect([await tab.isSignedIn(), await page.isSignedIn()]).toEqual([true, true]);
    },
  );

  test('leaves a later lock a fresh banner', async () => {
    const { name, page } = await lockedVisitor();
    await page.goto(await linkFor(page, name));
    await eventually(page.message).toMatch(/now trusted/);
    await lockOut(page, name);
    expect([await page.countdowns(), await mailMessage(page), await page.message()]).toEqual([1, '', '']);
  });

  test('says so to a browser that keeps no cookie', async () => {
    const { name, page } = await lockedVisitor();
    const link = await linkFor(page, name);
    await page.route('**/unlock', async (route) => {
      await page.context().clearCookies();
      await route.continue();
    });
    await page.goto(link);
    await eventually(page.message).toMatch(/did not keep the cookie .* Allow cookies/);
    expect([await page.countdowns(), page.url()]).toEqual([1, link]);
  });
});

describe('the page', () => {
  test('says when a ban ends, also past the end of a lock, and not for the deny list', async () => {
    const { name, page } = await lockedVisitor();
    await page.route('**/login', ban(420));
    await page.signIn(name, 'right');
    expect(await page.message()).toMatch(/blocked for now. Try again in 7 minutes/);
    await page.clock.fastForward('05:01');
    await eventually(page.message).toMatch(/was blocked, with 2 minutes to go/);
    await page.clock.fastForward('02:00');
    await eventually(page.message).toBe('You can try again now.');
    await page.route('**/login', fulfilling(refusalProblem({ reason: 'denied', rule: 'deny', retryAfterSeconds: 60 })));
    await page.signIn(name, 'right');
    await page.clock.fastForward('02:00');
    expect(await page.message()).toMatch(/blocked. Try another network, or contact support/);
  });

  test('says of a remembered lock or ban that it may have been lifted, and lets a newer message show', async () => {
    const { name, page } = await lockedVisitor();
    const doubt = page.locator('#lock').getByText(/may have been lifted/);
    expect(await doubt.isVisible()).toBe(false);
    await page.reload();
    expect(await doubt.isVisible()).toBe(true);
    await page.signIn(name, 'right');
    expect(await doubt.isVisible()).toBe(false);

    await page.route('**/login', ban(29 * 86_400));
    await page.signIn(name, 'right');
    await page.reload();
    expect(await page.message()).toMatch(/was blocked, with 29 days to go. That may have been lifted/);
    await page.route('**/login', (route) => route.fulfill({ status: 502 }));
    await page.signIn(name, 'right');
    expect(await page.message()).toMatch(/went wrong on our side/);
  });

  test.each([
    [49 * 3600, 0, /Try again in 2 days and 1 hour,/],
    [7200, 0, /Try again in 2 hours,/],
    [11, 1, /^Your network is blocked for now too.$/],
  ])('gives only the longer wait of a lock and a ban of %i s', async (seconds, countdowns, message) => {
    const { name, page } = await lockedVisitor();
    await page.route('**/login', ban(seconds));
    await page.signIn(name, 'right');
    expect([await page.countdowns(), await page.message()]).toEqual([countdowns, expect.stringMatching(message)]);
    await page.name.fill('other');
    if (seconds < 60) expect(await page.message()).toMatch(/Try again in \d+ seconds/);
  });

  test('notices within a minute that a session in view has ended', async () => {
    const [name, page] = await Promise.all([newAccount(), visit(url)]);
    await page.signIn(name, 'right');
    await operate(`user disable ${name}`);
    await page.clock.fastForward('00:30');
    await eventually(page.message).toBe('Your session has ended. Sign in again.');
  });

  test('does not claim a session that it cannot check', async () => {
    const page = await visit(url);
    await page.signIn(await newAccount(), 'right');
    await page.route('**/me', ban(3600));
    await page.clock.fastForward('00:30');
    await eventually(page.isSignedIn).toBe(false);
    await page.unroute('**/me');
    await page.clock.fastForward('00:30');
    await eventually(page.isSignedIn).toBe(true);
  });

  test('hides the password again after a session from another tab', async () => {
    const page = await visit(url);
    await page.getByRole('button', { name: 'Show' }).click();
    await (await page.newTab()).signIn(await newAccount(), 'right');
    await page.getByRole('button', { name: 'Sign out' }).click();
    expect(await page.password.getAttribute('type')).toBe('password');
  });

  test('shows a lock in a second tab, and ends it there with a sign-in from the first', async () => {
    const { name, page } = await lockedVisitor();
    const tab = await page.newTab();
    await tab.name.fill(name.toUpperCase());
    expect(await tab.countdowns()).toBe(1);
    await operate(`unlock ${name}`);
    await eventually(() => page.signIn(name, 'right').then(page.isSignedIn)).toBe(true);
    await eventually(tab.isSignedIn).toBe(true);
    await page.getByRole('button', { name: 'Sign out' }).click();
    await eventually(tab.isSignedIn).toBe(false);
    await tab.reload();
    await tab.name.fill(name);
    expect([await tab.isSignedIn(), await tab.countdowns()]).toEqual([false, 0]);
  });

  test('shows no countdown beside "disabled"', async () => {
    const { name, page } = await lockedVisitor();
    for (const command of ['unlock', 'user disable']) await operate(`${command} ${name}`);
    // An instance trusts its memory of a lock for two seconds.
    await eventually(() => page.signIn(name, 'right').then(page.message)).toMatch(/disabled/);
    expect(await page.countdowns()).toBe(0);
  });

  test.each([
    ['a ban', ban(120), /blocked for now/],
    ["WAF's limit", fulfilling(refusalProblem({ reason: 'rate', retryAfterSeconds: 60 })), /Too many .* in 1 minute/],
    ["the gateway's throttle", fulfilling(GATEWAY_RESPONSES.THROTTLED), /Too many requests .* in a moment/],
    [
      "the gateway's quota",
      fulfilling(GATEWAY_RESPONSES.QUOTA_EXCEEDED),
      /Too many requests .* in (1 hour|60 minutes)/,
    ],
    ["the gateway's own failure", fulfilling(GATEWAY_RESPONSES.DEFAULT_5XX), /went wrong on our side/],
  ])('gives the true reason for %s, on every route', async (_, reply, words) => {
    const { name, page } = await lockedVisitor();
    const link = await linkFor(page, name);
    await page.route(/\/(login|unlock|unlock-link)$/, reply);
    expect(await ask(page)).toMatch(words);
    await page.signIn(name, 'right');
    expect(await page.message()).toMatch(words);
    await page.goto(link);
    await eventually(page.message).toMatch(/reload this page to use your link/);
    expect(await page.message()).toMatch(words);

    await page.unrouteAll();
    await page.reload();
    await eventually(page.message).toMatch(/now trusted/);
    await page.signIn(name, 'right');
    await page.route('**/me', reply);
    await page.reload();
    await eventually(page.message).toMatch(words);
    // The session is kept. But a blocked network cannot have it checked, so there the page makes no claim.
    const hasSession = await page.getByRole('button', { name: 'Sign out' }).isVisible();
    expect([hasSession, await page.isSignedIn()]).toEqual([true, !/blocked/.test(words.source)]);
  });

  test('answers a submit during a lock', async () => {
    const { name, page } = await lockedVisitor(PHONE);
    await page.signIn(name, 'right');
    expect([await page.message(), await page.isMessageInView()]).toEqual([expect.stringMatching(/still paused/), true]);
  });

  test('drops the attempts left when the name changes, or another tab makes an attempt', async () => {
    const page = await visit(url);
    await page.signIn('first', 'wrong');
    await page.name.fill('second');
    expect(await page.message()).toBe('');
    await page.signIn('second', 'wrong');
    await (await page.newTab()).signIn('second', 'other');
    await eventually(page.message).toBe('');
  });

  test('keeps what is typed during a slow attempt', async () => {
    const page = await visit(url);
    await page.route('**/login', (route) => page.password.fill('retyped').then(() => route.continue()));
    await page.signIn('slow', 'wrong');
    expect(await page.password.inputValue()).toBe('retyped');
  });

  test.each(['user disable', 'user remove', 'user add --replace'])('ends a session after %s', async (command) => {
    const [name, page] = await Promise.all([newAccount(), visit(url)]);
    await page.signIn(name, 'right');
    await operate(`${command} ${name}`);
    await page.reload();
    await eventually(page.message).toBe('Your session has ended. Sign in again.');
  });

  test("puts a month's wait in words, on a phone too", async () => {
    const page = await visit(url, PHONE);
    await page.route('**/login', fulfilling(refusalProblem({ reason: 'locked', retryAfterSeconds: 30 * 86_400 - 60 })));
    await page.signIn('long', 'any');
    expect(await page.getByRole('timer').textContent()).toBe('30 days');
    expect([await page.accessibilityFaults(), await page.evaluate('document.documentElement.scrollWidth')]).toEqual([
      [],
      320,
    ]);
  });
});
