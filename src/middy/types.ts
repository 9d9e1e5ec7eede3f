// Structural, so that one build serves middy 6 and 7 and needs neither's types.

export interface MiddyRequest<Event> {
  event: Event;
  context?: unknown;
  response: unknown;
  error: unknown;
}

export interface Middleware<Event> {
  before(request: MiddyRequest<Event>): Promise<void>;
  after(request: MiddyRequest<Event>): Promise<void>;
  onError(request: MiddyRequest<Event>): Promise<void>;
}

/** What a guard's callbacks see until you annotate their event with a type of your own. */
export interface ParsedHttpEvent {
  readonly body: Readonly<Record<string, unknown>>;
  readonly headers: Readonly<Record<string, string | undefined>>;
  readonly pathParameters: Readonly<Record<string, string | undefined>>;
  readonly queryStringParameters: Readonly<Record<string, string | undefined>>;
  readonly requestContext: Readonly<Record<string, unknown>>;
}

/** What a guard adds to the handler's event type: your annotation, and never the stand-in or middy's `any`. */
export type GuardedEvent<Event> = NoInfer<[Event, ParsedHttpEvent] extends [ParsedHttpEvent, Event] ? unknown : Event>;
