import axe from 'axe-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { startLocalStack } from '../../src/app/local/stack.js';
import { launchChromium } from '../support/browser.js';

export const eventually = (read) => expect.poll(read, { timeout: 20_000 });
export const start = (options) => startLocalStack({ port: 0, replicas: 2, log() {}, onOutput() {}, ...options });
export const PHONE = { viewport: { width: 320, height: 568 } };

/** Returns `visit(url, options)`, which gives the first tab of a visitor with no cookies. */
export function useBrowser() {
  let browser;
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(() => browser.close());

  return async (url, options) => {
    const context = await browser.newContext(options);
    const errors = [];
    onTestFinished(async () => {
      await context.close();
      expect(errors).toEqual([]);
    });
    await context.clock.install();
    return openTab(context, url, errors);
  };
}

/** A script error or a breach of the CSP fails the test. */
async function openTab(context, url, errors) {
  const page = await context.newPage();
  page.on('pageerror', (error) => errors.push(error.message));
  page.on('console', (message) => /Content.Security.Policy/i.test(message.text()) && errors.push(message.text()));
  await page.goto(url);
  return Object.assign(page, {
    newTab: (other = url) => openTab(context, other, errors),
    name: page.getByLabel('Email or username'),
    password: page.getByLabel('Password'),
    message: () => page.getByRole('status').textContent(),
    countdowns: () => page.getByRole('timer').count(),
    isSignedIn: () => page.getByText('You are signed in').isVisible(),
    isMessageInView: () =>
      page.getByRole('status').evaluate((element) => {
        const { top, bottom } = element.getBoundingClientRect();
        return top >= 0 && bottom <= innerHeight;
      }),
    /** By keyboard alone. */
    async signIn(username, password) {
      await page.name.fill(username);
      await page.keyboard.press('Tab');
      await page.keyboard.type(password);
      const answered = page.waitForResponse(/\/login$/);
      await page.keyboard.press('Enter');
      await answered;
      await eventually(() => page.locator('#submit').textContent()).toBe('Sign in');
    },
    async accessibilityFaults() {
      await page.evaluate(axe.source);
      return (await page.evaluate('axe.run()')).violations.map(({ id, nodes }) => `${id} ${nodes[0].target}`);
    },
  });
}

/** A reply as the stack configures it, for `route.fulfill`. */
export const fulfilling =
  ({ statusCode, headers, body }) =>
  (route) =>
    route.fulfill({ status: statusCode, headers, body });
