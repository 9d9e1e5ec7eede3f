import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import { recaptcha, turnstile } from '../../src/index.js';
import { startCaptchaProvider } from '../support/captcha-provider.js';

const SITE = { secret: 'vendor-key', hostname: 'login.example.com' };

let provider;
beforeEach(async () => {
  provider = await startCaptchaProvider(SITE);
});
afterEach(() => provider.close());

describe.each([
  ['turnstile', turnstile],
  ['recaptcha', recaptcha],
])('%s', (_, create) => {
  const verifier = (options) => create({ ...SITE, endpoint: provider.url, timeoutMs: 60_000, ...options });

  test('posts a form in which the answer stays text, and accepts it once', async () => {
    const verify = verifier({ secret: async () => SITE.secret });
    const answer = 'good&secret=mine';
    expect([await verify(answer, '203.0.113.7:80'), await verify(answer)]).toEqual([true, false]);
    expect(provider.requests[0]).toEqual({
      method: 'POST',
      type: expect.stringContaining('application/x-www-form-urlencoded'),
      form: { secret: SITE.secret, response: answer, remoteip: '203.0.113.7' },
    });
  });

  test("refuses a wrong answer and another site's, and does not forward a huge one", async () => {
    expect(await verifier()('bad')).toBe(false);
    expect(await verifier({ hostname: 'other.example.com' })('good')).toBe(false);
    expect(await verifier()('good'.repeat(9000))).toBe(false);
    expect(provider.requests).toHaveLength(2);
  });

  test('blames a wrong secret key on the deployment', async () => {
    await expect(verifier({ secret: 'stale' })('good')).rejects.toThrow(
      /invalid-input-secret; check the CAPTCHA secret/,
    );
  });

  test.each([
    ['a 500', (response) => response.writeHead(500).end('{"success":false}'), 60_000],
    ['HTML', (response) => response.end('<html>'), 60_000],
    ['a reset', (response) => response.destroy(), 60_000],
    ['a hang', () => {}, 100],
    ['a stalled body', (response) => response.write('{'), 100],
  ])('gives no verdict on %s', async (_, override, timeoutMs) => {
    provider.override = override;
    await expect(verifier({ timeoutMs })('good')).rejects.toMatchObject({ code: 'CAPTCHA_UNAVAILABLE' });
  });

  test('needs a hostname', () => {
    expect(() => create({ secret: 's' })).toThrow(/hostname is missing; give the sign-in page's host/);
  });
});

test.each([
  [0.3, undefined, false],
  [0.5, undefined, true],
  [0.5, 0.7, false],
])('a reCAPTCHA v3 score of %f against minScore %s passes: %s', async (score, minScore, passes) => {
  provider.override = (response) => response.end(JSON.stringify({ success: true, hostname: SITE.hostname, score }));
  expect(await recaptcha({ ...SITE, endpoint: provider.url, minScore })('any')).toBe(passes);
});

test.each(['', ' ', false, 2])('a minScore of %j is refused, and does not pass as no minimum', (minScore) => {
  expect(() => recaptcha({ ...SITE, minScore })).toThrow(/minScore is .*; give a number from 0 to 1/);
});

test.each([{ 'error-codes': ['Over free quota.'] }, { error: 'Over free quota.' }])(
  'a pass with %j is no verdict',
  async (error) => {
    provider.override = (response) =>
      response.end(JSON.stringify({ success: true, hostname: SITE.hostname, score: 0.9, ...error }));
    await expect(recaptcha({ ...SITE, endpoint: provider.url })('any')).rejects.toMatchObject({
      code: 'CAPTCHA_UNAVAILABLE',
    });
  },
);
