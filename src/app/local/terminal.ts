import type { Mail } from '../api/mail.js';
import { DEMO_ACCOUNT, type LocalStack } from './stack.js';

export function welcome({ outputs, apiKeys, replicas }: LocalStack): string {
  const guess = JSON.stringify({ username: DEMO_ACCOUNT.username, password: 'wrong' });
  return `
lambda-limiter is running at ${outputs.Url}

  Account   ${DEMO_ACCOUNT.username}
  Password  ${DEMO_ACCOUNT.password}
  API keys  ${apiKeys.join(', ')} (x-api-key, for /internal/whoami)
  Replicas  pids ${replicas.pids.join(', ')}

Run this six times to meet the lock:

  curl -i ${outputs.Url}/login -H 'content-type: application/json' -d '${guess}'

Lift it with: npm run cli -- unlock ${DEMO_ACCOUNT.username} --local
Unlock links are mailed to this terminal, and nowhere else.
Ctrl-C stops everything.
`;
}

/** A function's JSON log line in brief, or nothing for a line of metrics. */
export function summarize(line: string): string | undefined {
  try {
    const { _aws, level, message, limiter, rule, error, key, client } = JSON.parse(line);
    const source = [limiter, rule].filter(Boolean).join('.');
    const hashes = [key && `key=${key}`, client && `client=${client}`];
    return _aws ? undefined : [level, source, message, error?.message, ...hashes].filter(Boolean).join(' ');
  } catch {
    return line;
  }
}

export function showMail({ to, subject, text }: Mail): string {
  return `\nMail to ${to}: ${subject}\n\n${text.replace(/^(?=.)/gm, '  ')}`;
}
