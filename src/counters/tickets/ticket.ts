// A ticket stands for one attempt or one slot: `<time in base 36>.<random>[~<spelling>]`.
import type { Item } from '../../store/contract.js';

/** A concurrency limiter keeps its tickets under this rule. No lockout's rule can begin with a space. */
export const SLOTS_RULE = ' slots';

/** `spelling` is a hash, given only for an unusual spelling of an account's name. */
export function newTicket(timeMs: number, id: string, spelling?: string): string {
  const ticket = `${timeMs.toString(36)}.${id}`;
  return spelling ? `${ticket}~${spelling}` : ticket;
}

export function timeOf(ticket: string): number {
  return Number.parseInt(ticket, 36);
}

export function spellingOf(ticket: string): string | undefined {
  return ticket.split('~')[1];
}

/** The hash of a pair counter's client. Format version 2 has it in each ticket, after a second dot. */
export function clientIn({ client, tokens = [] }: Item): string | undefined {
  return client ?? tokens.map((ticket) => ticket.split('~')[0]?.split('.')[2]).find(Boolean);
}
