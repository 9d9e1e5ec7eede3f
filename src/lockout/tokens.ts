// A token stands for one attempt in one counter: `<time in base 36>.<random>[.<client's hash>][~<spelling>]`.
import { randomUUID } from 'node:crypto';

/** `spelling` is a hash, given only for an unusual spelling of the name. */
export function newToken(nowMs: number, client?: string, spelling?: string): string {
  // randomUUID() draws on a buffer, and is many times quicker than randomBytes().
  const parts = [nowMs.toString(36), '.', randomUUID().slice(-10)];
  if (client) parts.push('.', client);
  if (spelling) parts.push('~', spelling);
  return parts.join('');
}

export function timeOf(token: string): number {
  return Number.parseInt(token, 36);
}

/** Only a pair counter's tokens have it. Nothing else tells an operator which client such a counter is about. */
export function clientOf(token: string): string | undefined {
  return token.split('~')[0]?.split('.')[2];
}

export function spellingOf(token: string): string | undefined {
  return token.split('~')[1];
}
