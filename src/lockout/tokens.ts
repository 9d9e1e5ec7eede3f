// A token stands for one attempt in one counter: `<time in base 36>.<random>[.<client's hash>][~<spelling>]`.
import { randomUUID } from 'node:crypto';

/** `spelling` is a hash, given only for an unusual spelling of the name. */
export function newToken(nowMs: number, client: string | undefined, spelling: string | undefined): string {
  // join() makes one flat string. A template would keep each of its parts in memory too.
  return [nowMs.toString(36), '.', randomUUID().slice(-10), client && `.${client}`, spelling && `~${spelling}`].join(
    '',
  );
}

export function timeOf(token: string): number {
  return Number.parseInt(token, 36);
}

/** Only a pair counter's tokens have it. Nothing else tells an operator which client such a counter is about. */
export function clientIn(tokens: readonly string[] = []): string | undefined {
  return tokens.map((token) => token.split('~')[0]?.split('.')[2]).find(Boolean);
}

export function spellingOf(token: string): string | undefined {
  return token.includes('~') ? token.split('~')[1] : undefined;
}
