import { createHash } from 'node:crypto';
import type { HttpResponse } from '../../http/response.js';
import type { Settings } from '../api/settings.js';

export interface PageAssets {
  readonly html: string;
  readonly css: string;
  readonly script: string;
}

const WIDGETS = {
  turnstile: {
    script: 'https://challenges.cloudflare.com/turnstile/v0/api.js',
    global: 'turnstile',
    sources: 'https://challenges.cloudflare.com',
  },
  recaptcha: {
    script: 'https://www.google.com/recaptcha/api.js',
    global: 'grecaptcha',
    sources:
      'https://www.google.com/recaptcha/ https://www.gstatic.com/recaptcha/ https://recaptcha.google.com/recaptcha/',
  },
} as const;

/** One document with everything inline, so that it has no asset URL for a stage prefix to break. */
export function renderPage({ html, css, script }: PageAssets, { captcha, mailFrom }: Settings): HttpResponse {
  const widget = captcha && { ...WIDGETS[captcha.provider], siteKey: captcha.siteKey, always: captcha.always };
  const vendor = widget ? ` ${widget.sources}` : '';
  const hash = (source: string): string => `'sha256-${createHash('sha256').update(source).digest('base64')}'`;
  const policy = [
    "default-src 'none'",
    `script-src ${hash(script)}${vendor}`,
    `style-src ${hash(css)}`,
    `connect-src 'self'${vendor}`,
    `frame-src${vendor || " 'none'"}`,
    'img-src data:',
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
  ];
  const inserts = [
    `<style>${css}</style>`,
    `<script type="application/json" id="settings">${JSON.stringify({ widget, hasMail: !!mailFrom }).replaceAll('<', '\\u003c')}</script>`,
    `<script type="module">${script}</script>`,
  ];
  return {
    statusCode: 200,
    headers: {
      'Content-Type': 'text/html; charset=utf-8',
      'Content-Security-Policy': policy.join('; '),
      'Cache-Control': 'no-store',
      'Referrer-Policy': 'strict-origin',
      'Strict-Transport-Security': 'max-age=15552000',
      'X-Content-Type-Options': 'nosniff',
    },
    body: html.replace('</head>', () => `${inserts.join('\n')}\n</head>`),
  };
}
