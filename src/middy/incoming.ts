// What a guard gets to see of a middy invocation.
import { isRecord } from '../base/validate.js';
import type { Incoming, Reading } from '../http/incoming.js';
import { newSharedState, SHARED_STATE, type SharedState, sharedStateOf } from '../http/shared-state.js';
import { bodyIn, readEvent } from '../http/sources/event.js';
import { at } from '../http/sources/lookup.js';
import type { MiddyRequest } from './types.js';

interface Loan {
  readonly event: unknown;
  readonly state: SharedState;
}

/** The event is kept as the guard saw it, because a later middleware may replace it. */
export function toIncoming<Event>(invocation: MiddyRequest<Event>): Incoming<Event> {
  const { event, context } = invocation;
  const loan: Loan | undefined = Object(context)[SHARED_STATE];
  return {
    request: readEvent(event),
    shared: sharedStateOf(invocation, () => (loan && loan.event === event ? loan.state : newSharedState())),
    original: event,
    input: () => event,
    inReading: (reading, run) => run({ ...event, ...fieldsIn(reading, event) }),
    hasReadBody: () => true,
    body: async () => bodyIn(event),
  };
}

/**
 * A handler may pass its event and context on to another middy handler, whose guards then share this state. Returns the
 * function that ends the loan.
 */
export function lendState({ event, context }: MiddyRequest<unknown>, state: SharedState): () => void {
  if (!isRecord(context) || SHARED_STATE in context) return () => {};
  const loan: Loan = { event, state };
  Reflect.defineProperty(context, SHARED_STATE, { value: loan, configurable: true });
  return () => Reflect.deleteProperty(context, SHARED_STATE);
}

/** The fields of the event that differ in this reading. */
function fieldsIn({ query, body, contentType }: Reading, event: unknown): object {
  return {
    ...(query !== undefined && queryFields(query)),
    ...(body !== undefined && { body, isBase64Encoded: false }),
    ...(contentType && { headers: withContentType(at(event, 'headers'), contentType) }),
  };
}

function queryFields(query: string): object {
  const parameters = [...new URLSearchParams(query)];
  return {
    rawQueryString: query,
    queryStringParameters: Object.fromEntries(parameters),
    multiValueQueryStringParameters: Object.fromEntries(parameters.map(([name, value]) => [name, [value]])),
  };
}

function withContentType(headers: unknown, contentType: string): object {
  const entries = Object.entries(Object(headers));
  return Object.fromEntries(entries.map(([name, value]) => [name, /^content-type$/i.test(name) ? contentType : value]));
}
