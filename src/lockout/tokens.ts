// A token stands for one attempt: its time in base 36, a dot, and a random part that makes it unique.
import { randomUUID } from 'node:crypto';

// randomUUID() draws on a buffer, and is many times quicker than randomBytes().
export function newToken(nowMs: number): string {
  return [nowMs.toString(36), randomUUID().slice(-10)].join('.');
}

export function timeOf(token: string): number {
  return Number.parseInt(token, 36);
}
