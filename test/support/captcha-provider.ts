import { createServer } from 'node:http';
import { listen, readBody } from '../../src/app/local/loopback.js';

/** Speaks the siteverify protocol of Turnstile and reCAPTCHA. Answers that start with 'good' pass, once each. */
export async function startCaptchaProvider({ secret, hostname }) {
  const spent = new Set();
  const provider = { requests: [], override: undefined };

  function verdict(form) {
    const refuse = (code) => ({ success: false, 'error-codes': [code] });
    if (form.secret !== secret) return refuse('invalid-input-secret');
    if (!form.response.startsWith('good')) return refuse('invalid-input-response');
    if (spent.has(form.response)) return refuse('timeout-or-duplicate');
    spent.add(form.response);
    return { success: true, hostname, challenge_ts: '2023-11-14T22:13:20Z', 'error-codes': [] };
  }

  const server = createServer(async (request, response) => {
    const form = Object.fromEntries(new URLSearchParams(await readBody(request)));
    provider.requests.push({ method: request.method, type: request.headers['content-type'], form });
    if (provider.override) provider.override(response);
    else response.end(JSON.stringify(verdict(form)));
  });
  return Object.assign(provider, await listen(server));
}
